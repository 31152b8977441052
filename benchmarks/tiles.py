"""Times the encoder and a decoder step with every tile that this CPU runs, on random weights."""

import os
import statistics
import tempfile

from benchmarks import harness
from benchmarks.random_models import random_checkpoint
from benchmarks.speed_parts.time_engine import encoder_seconds, step_seconds
from tapemill.model.cpu.tiles import INTEGER_TILES
from tapemill.model.whisper.cpu.engine import CpuEngine
from tapemill.threads import available_cores

ROUNDS = 5  # each has every tile, so that the machine's drift falls on all alike
BATCH = 12


def main() -> None:
    checkpoint = random_checkpoint(harness.arguments(__doc__).parse_args().model)
    tiles = [tile for tile in INTEGER_TILES if tile.runs_here and tile.name != "portable"]
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TAPEMILL_HOME"] = folder  # for the packed weights
        engines = [CpuEngine(checkpoint, tile, available_cores()) for tile in tiles]
        rounds = [
            [(encoder_seconds(engine), step_seconds(engine, BATCH)) for engine in engines]
            for _ in range(ROUNDS)
        ]
    print(f"{'':<10}{'encoder, s a window':>22}{f'step of {BATCH} windows, ms':>26}")
    for tile, timings in zip(tiles, zip(*rounds, strict=True), strict=True):
        encoder, step = map(statistics.median, zip(*timings, strict=True))
        print(f"{tile.name:<10}{encoder:>22.2f}{1000 * step:>26.0f}")


if __name__ == "__main__":
    main()
