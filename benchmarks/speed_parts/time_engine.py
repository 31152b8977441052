"""Times tapemill's encoder and decoder step with random weights, as time_ctranslate2.py does."""

import argparse
import json
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np

from benchmarks.random_models import random_checkpoint
from tapemill.model.cpu.tiles import choose_tile
from tapemill.model.whisper.cpu.engine import CpuEngine
from tapemill.model.whisper.decoding.logit_filter import LogitFilter
from tapemill.model.whisper.shapes import FRAMES, MEL_FRAMES

BATCHES = (1, 8)
POSITIONS = range(8, 48)  # those between the peer's two lengths

noise = np.random.default_rng(0)


def clock(engine: CpuEngine, work: Callable, items: Sequence) -> float:
    started = time.perf_counter()
    engine.map(work, items)
    return time.perf_counter() - started


def encoder_seconds(engine: CpuEngine) -> float:
    """Returns the seconds per window, with one window on each thread.

    The first of the two rounds also packs the weights.
    """
    mels = noise.standard_normal((engine.lanes, MEL_FRAMES, engine.checkpoint.shapes.n_mels), "f4")
    return min(clock(engine, engine.encode, mels) for _ in range(2)) / len(mels)


def step_seconds(engine: CpuEngine, batch: int) -> float:
    """Returns the seconds for one token in each of `batch` windows, split among the threads."""
    logit_filter = LogitFilter(np, engine.checkpoint.tokenizer, timestamps=False)
    features = noise.standard_normal((FRAMES, engine.checkpoint.shapes.width), "f4")

    def loaded_decoder(slots: int) -> tuple:
        decoder = engine.decoder(slots)
        for slot in range(slots):
            decoder.set_audio_features(slot, features)
        return decoder, np.ones(slots, int)

    def decode(lane: tuple, positions: range = POSITIONS) -> None:
        decoder, ones = lane
        for position in positions:
            logits = decoder.step(ones[:, None], position * ones, ones).reshape(len(ones), -1)
            logit_filter.apply(logits, logit_filter.state_of([[1]] * len(ones))).argmax(axis=-1)

    batches = np.array_split(range(batch), min(batch, engine.lanes))
    lanes = engine.map(loaded_decoder, [len(windows) for windows in batches])
    engine.map(lambda lane: decode(lane, range(POSITIONS.start)), lanes)
    return clock(engine, decode, lanes) / len(POSITIONS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--encoder", action="store_true")
    parser.add_argument("--folder", type=Path, required=True, help="for weights and seconds.json")
    args = parser.parse_args()
    checkpoint = random_checkpoint(args.model)
    os.environ["TAPEMILL_HOME"] = str(args.folder)  # the kernels' folder is chosen already
    engine = CpuEngine(checkpoint, choose_tile("int8", "auto"), args.threads)
    seconds = {"encoder": encoder_seconds(engine)} if args.encoder else {}
    seconds |= {f"step, batch {batch}": step_seconds(engine, batch) for batch in BATCHES}
    (args.folder / "seconds.json").write_text(json.dumps(seconds))


if __name__ == "__main__":
    main()
