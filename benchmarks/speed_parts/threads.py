"""Two threads against one, and the share of one thread's time that more cores cannot shorten."""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from benchmarks import harness
from benchmarks.speed_parts.bench import Bench, Figures, digest, working_seconds


def run(bench: Bench) -> Figures:
    files, folder = bench.recordings, bench.scratch / "threads"
    folder.mkdir(exist_ok=True)
    flags = *bench.warmed(), "--threads"
    two = harness.run_tapemill(files, *flags, 2)
    # The samplers never pause the process, and run on the core that it leaves idle.
    sampled = [sys.executable, "-m", "benchmarks.speed_parts.sampled_run", folder]
    words = ["run", *files, "-o", folder / "out", "--cache", folder / "cache", *flags, 1]
    one = harness.read_result(harness.measure([*sampled, *words]), folder / "out")
    seconds = working_seconds(one), working_seconds(two)
    speed = seconds[0] / seconds[1]
    print(f"one thread {seconds[0]:.1f} s, two {seconds[1]:.1f} s: speed {speed:.2f}")
    bench.check("two threads: 1.85 times as fast", speed >= 1.85)
    bench.check("two threads: the same rows", digest(one) == digest(two))

    serial, total = serial_samples(folder)
    share = serial.total() / total
    print(f"serial or holding the GIL: {share:.1%} of {total} samples")
    if bench.verbose:
        for place, count in serial.most_common(25):
            print(f"{count / total:>8.2%} {place}")
    bench.check("serial or holding the GIL: under 3%", share < 0.03)
    return {"seconds": seconds, "speed": speed, "serial_share": share, "samples": total}


def serial_samples(folder: Path) -> tuple[Counter[str], int]:
    """By function, and the number of all samples. Both samplers ran for as long, at one rate."""
    serial, total = Counter(), 0
    for frames, count in stacks(folder / "all.txt"):
        total += count * in_pipeline(frames)
        if outside_pool(frames):
            serial[f"serial {place(frames)}"] += count
    for frames, count in stacks(folder / "gil.txt"):
        if not outside_pool(frames):  # those are counted already
            serial[f"GIL    {place(frames)}"] += count
    return serial, total


def stacks(file: Path) -> Iterator[tuple[list[str], int]]:
    """A frame reads `function (file)`, and the innermost is last."""
    for line in file.read_text().splitlines():
        stack, _, count = line.rpartition(" ")
        yield stack.split(";"), int(count)


def in_pipeline(frames: list[str]) -> bool:
    return any(f.startswith("process (") and "runtime/coordinator.py" in f for f in frames)


def outside_pool(frames: list[str]) -> bool:
    """Says whether the run's own thread is working, or waiting for anything but the pool."""
    return in_pipeline(frames) and not any("tapemill/threads.py" in frame for frame in frames)


def place(frames: list[str]) -> str:
    """Names the innermost function. A library's comes after the nearest of tapemill's own."""
    ours = [f for f in frames if "site-packages/tapemill/" in f or not is_library(f)]
    shown = dict.fromkeys([*ours[-1:], frames[-1]])
    return " > ".join(re.sub(r"\(.*/(?=[^/]+/)", "(", frame) for frame in shown)


def is_library(frame: str) -> bool:
    return "/lib/python" in frame or "/" not in frame
