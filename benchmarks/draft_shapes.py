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
from tapemill.model.cpu.tiles import Tile, choose_tile
from tapemill.model.whisper.checkpoint import Checkpoint
from tapemill.model.whisper.cpu.engine import CpuEngine
from tapemill.model.whisper.decoding.logit_filter import LogitFilter
from tapemill.model.whisper.loading import DRAFT_SHARE
from tapemill.model.whisper.merge_plan import choose_merging
from tapemill.model.whisper.shapes import FRAMES, MEL_FRAMES
from tapemill.threads import available_cores

PAIRS = {
    "small": "tiny",
    "medium": "tiny",
    "large-v2": "tiny",
    "large-v3": "distil-large-v3",
    "turbo": "distil-large-v3",
}
BATCHES = (1, 2, 4, 6)
USUALLY_KEPT = 0.64  # of the frames, by `engine.merge_frames=auto`
TOKENS = 85  # in a full window of read speech


def fastest(engine: CpuEngine, work: Callable[[int], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        engine.map(work, range(engine.lanes))
        times.append(time.perf_counter() - started)
    return min(times)


class ModelTimer:
    def __init__(self, checkpoint: Checkpoint, tile: Tile, crude: bool = False) -> None:
        merging = choose_merging(checkpoint.shapes, DRAFT_SHARE if crude else "auto")
        self.engine = engine = CpuEngine(checkpoint, tile, available_cores(), merging=merging)
        self.logit_filter = LogitFilter(np, engine.checkpoint.tokenizer, timestamps=False)
        self.decoders = [engine.decoder(max(BATCHES)) for _ in range(engine.lanes)]
        kept = round(FRAMES * (DRAFT_SHARE if crude else USUALLY_KEPT if merging else 1))
        rows = np.random.default_rng(0).standard_normal((kept, checkpoint.shapes.width))
        features = rows[np.arange(FRAMES) * kept // FRAMES]
        self.project_seconds = min(
            fastest(
                engine,
                lambda lane, slot=slot: self.decoders[lane].set_audio_features(slot, features),
                1,
            )
            for slot in range(max(BATCHES))
        )

    def encode(self) -> float:
        size = MEL_FRAMES, self.engine.checkpoint.shapes.n_mels
        mel = np.random.default_rng(0).standard_normal(size, np.float32)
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


def seconds(target: ModelTimer, draft: ModelTimer, shared: bool, args: argparse.Namespace) -> str:
    """Returns a table's cells for one pair. With `shared`, the draft has the target's encoder."""
    rounds, drafted, cells = TOKENS / args.tokens_per_pass, args.draft_tokens, []
    extra = draft.project_seconds + (0 if shared else draft.encode())
    for batch in BATCHES:
        without_draft = TOKENS * target.step(batch, 1) / batch
        a_round = target.step(batch, drafted + 1) + drafted * draft.step(batch, 1)
        cells.append(f"{without_draft:.2f} / {extra + rounds * a_round / batch:.2f}")
    return "".join(f"{cell:>16}" for cell in cells)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tokens-per-pass", type=float, required=True)
    parser.add_argument("--draft-tokens", type=int, default=DecodeSettings().draft_tokens)
    parser.add_argument("--tiles", nargs="+", default=["auto"])
    args = parser.parse_args()
    print("Seconds per window on one core, without and with a draft")
    print(f"{'':<36}" + "".join(f"{f'batch {batch}':>16}" for batch in BATCHES))
    for pair in PAIRS.items():
        target, draft = map(random_checkpoint, pair)
        shared = pair[1].startswith("distil")
        with tempfile.TemporaryDirectory() as folder:
            os.environ["TAPEMILL_HOME"] = folder  # for the packed weights
            for tile in (choose_tile("int8", name) for name in args.tiles):
                timers = ModelTimer(target, tile), ModelTimer(draft, tile, crude=not shared)
                label = ", ".join([*pair, tile.name])
                print(f"{label:<36}{seconds(*timers, shared, args)}", flush=True)


if __name__ == "__main__":
    main()
