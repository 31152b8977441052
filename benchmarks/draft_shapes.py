"""Estimates the speed-up from a draft, for models too large to benchmark on real speech.

Each part of a round is timed with random weights, on every core at once. The parts are then added
up to a window's time, using the tokens per pass that benchmarks.drafts measures on real models.
"""

import argparse
import os
import tempfile
import time
from collections.abc import Callable

import numpy as np

from benchmarks.random_models import random_checkpoint
from tapemill.configs.settings import DecodeSettings
from tapemill.model.cpu.engine import CpuEngine, choose_tile
from tapemill.model.decoding.logit_filter import LogitFilter
from tapemill.model.threads import available_cores

PAIRS = {
    "small": "tiny",
    "medium": "tiny",
    "large-v2": "tiny",
    "large-v3": "distil-large-v3",
    "turbo": "distil-large-v3",
}
BATCHES = (1, 2, 4, 8)
TOKENS = 85  # in a full window of read speech


def fastest(engine: CpuEngine, work: Callable[[int], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        engine.map(work, range(engine.lanes))
        times.append(time.perf_counter() - started)
    return min(times)


class ModelTimer:
    def __init__(self, name: str) -> None:
        self.engine = engine = CpuEngine(
            random_checkpoint(name), choose_tile("int8", "auto"), available_cores()
        )
        self.logit_filter = LogitFilter(np, engine.checkpoint.tokenizer, timestamps=False)
        self.decoders = [engine.decoder(max(BATCHES)) for _ in range(engine.lanes)]
        features = np.random.default_rng(0).standard_normal((1500, engine.checkpoint.shapes.width))
        self.project_seconds = min(
            fastest(
                engine,
                lambda lane, slot=slot: self.decoders[lane].set_audio_features(slot, features),
                1,
            )
            for slot in range(max(BATCHES))
        )

    def encode(self) -> float:
        mel = np.zeros((3000, self.engine.checkpoint.shapes.n_mels), np.float32)
        return fastest(self.engine, lambda _: self.engine.encode(mel), 4)

    def step(self, batch: int, columns: int) -> float:
        rows = np.arange(max(BATCHES))
        arguments = (
            np.ones((len(rows), columns), int),
            0 * rows + TOKENS // 2,
            (rows < batch) * columns,
        )

        def work(lane: int) -> None:
            logits = self.decoders[lane].step(*arguments).reshape(batch * columns, -1)
            self.logit_filter.apply(logits, self.logit_filter.state_of([[1]] * len(logits))).argmax(
                axis=-1
            )

        return fastest(self.engine, work, 5)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens-per-pass", type=float, required=True)
    parser.add_argument("--draft-tokens", type=int, default=DecodeSettings().draft_tokens)
    args = parser.parse_args()
    rounds, drafted = TOKENS / args.tokens_per_pass, args.draft_tokens
    tile = choose_tile("int8", "auto")
    print(f"Seconds per window on one core, without and with a draft; {tile.name}")
    print(f"{'':<28}" + "".join(f"{f'batch {batch}':>16}" for batch in BATCHES))
    for name, draft_name in PAIRS.items():
        with tempfile.TemporaryDirectory() as folder:
            os.environ["TAPEMILL_HOME"] = folder  # for the packed weights
            target, draft = ModelTimer(name), ModelTimer(draft_name)
            extra = draft.project_seconds + (
                0 if draft_name.startswith("distil") else draft.encode()
            )
        cells = []
        for batch in BATCHES:
            without_draft = TOKENS * target.step(batch, 1) / batch
            with_draft = (
                extra
                + rounds
                * (target.step(batch, drafted + 1) + drafted * draft.step(batch, 1))
                / batch
            )
            cells.append(f"{without_draft:.2f} / {with_draft:.2f}")
        print(
            f"{name + ', ' + draft_name:<28}" + "".join(f"{cell:>16}" for cell in cells), flush=True
        )


if __name__ == "__main__":
    main()
