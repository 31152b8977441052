"""Times one long recording per window, and checks that batching and threads change no row."""

import itertools
import random
from pathlib import Path

import soundfile

from benchmarks import harness
from benchmarks.harness import ProcessResult
from benchmarks.speed_parts.bench import RATE, Bench, Figures, digest, last_run, working_seconds
from tapemill.threads import available_cores

MINUTES = 71


def run(bench: Bench) -> Figures:
    file, cache = bench.scratch / "long.flac", bench.scratch / "long-cache"
    join(bench.recordings, file, 1 if bench.quick else MINUTES)
    flags = bench.warmed()
    cold = harness.run_tapemill([file], *flags, cache=cache)
    each, short = seconds_per_window(cold), seconds_per_window(bench.cold())
    print(f"{windows(cold)} windows, {cold.cost.seconds:.1f} s, peak {cold.cost.peak_gb:.2f} GB")
    print(f"{each:.3f} s per window, {each / short:.2f} times longform's {short:.3f} s")
    bench.check("long: a window takes at most 10% longer", each <= 1.1 * short)

    digests = {"defaults": digest(cold)}
    print(digests["defaults"], "defaults")
    for variant in (
        "--batch-size 3 --draft tiny",
        f"--batch-size 16 --draft none --threads {available_cores() + 1}",
    ):
        result = harness.run_tapemill(
            [file], *flags, "--from", "decode", *variant.split(), cache=cache
        )
        digests[variant], decoding = digest(result), last_run(result)["decode"]
        work = f"{decoding['computed']} windows, {decoding['drafted_tokens']} drafted tokens"
        print(digests[variant], f"{variant} ({work})")
    bench.check("long: identical rows in every variant", len(set(digests.values())) == 1)
    return {
        "seconds": cold.cost.seconds,
        "peak_gb": cold.cost.peak_gb,
        "windows": windows(cold),
        "seconds_a_window": each,
        "against_longform": each / short,
        "digests": digests,
    }


def windows(result: ProcessResult) -> int:
    return last_run(result)["encode"]["computed"]


def seconds_per_window(result: ProcessResult) -> float:
    return working_seconds(result) / windows(result)


def join(recordings: list[Path], file: Path, minutes: int) -> None:
    """Writes the recordings repeatedly to one file, in a new order and at a new level each time.

    No window therefore repeats another.
    """
    left = minutes * 60 * RATE
    with soundfile.SoundFile(file, "w", RATE, 1) as joined:
        for number in itertools.count():
            for recording in random.Random(number).sample(recordings, len(recordings)):
                samples, _ = soundfile.read(recording)
                joined.write(samples[:left] * 0.9**number)
                if (left := left - len(samples)) <= 0:
                    return
