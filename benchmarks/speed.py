"""Checks every speed target, each as a ratio between timings from this run."""

import argparse
import json
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from pathlib import Path

from benchmarks import harness
from benchmarks.speed_parts import (
    clip,
    conversation,
    first,
    long,
    longform,
    parakeet,
    peers,
    reruns,
    shapes,
    threads,
)
from benchmarks.speed_parts.bench import Bench, Figures, quick_data

PARTS: dict[str, Callable[[Bench], Figures]] = {
    "longform": longform.main_model,
    "smaller": longform.smaller_models,
    "conversation": conversation.run,
    "turbo_talk": conversation.turbo,
    "clip": clip.run,
    "shapes": shapes.run,
    "reruns": reruns.run,
    "threads": threads.run,
    "long": long.run,
    "first": first.run,
    "peers": peers.run,
    "turbo": longform.turbo,
    "parakeet": parakeet.run,
}


def part_names(text: str) -> list[str]:
    names = text.split(",")
    if unknown := [name for name in names if name not in PARTS]:
        raise argparse.ArgumentTypeError(f"{unknown[0]} is not one of {', '.join(PARTS)}")
    return names


def arguments() -> argparse.Namespace:
    parser = harness.arguments(__doc__)
    add = parser.add_argument
    add(
        "--only",
        type=part_names,
        default=list(PARTS),
        help=f"parts to run: {','.join(PARTS)}",
    )
    add("--quick", action="store_true", help="try the parts on tiny and a little audio")
    add("--verbose", action="store_true", help="list the functions that run serially")
    add("--whisper-cpp", type=Path, metavar="DIR", help="where whisper.cpp is, if not on PATH")
    add("--save", type=Path, metavar="FILE", help="merge the figures into this JSON file")
    return parser.parse_args()


def run_part(name: str, bench: Bench) -> Figures | None:
    print(f"\n== {name}")
    started = time.perf_counter()
    try:
        figures = PARTS[name](bench)
    except (Exception, SystemExit):  # the harness exits when a process fails
        traceback.print_exc(file=sys.stdout)
        bench.check(f"{name} runs to its end", False)
        return None
    print(f"({time.perf_counter() - started:.0f} s)")
    return {"machine": harness.describe_machine(), **figures}


def main() -> None:
    args = arguments()
    sys.stdout.reconfigure(line_buffering=True)
    figures = json.loads(args.save.read_bytes()) if args.save and args.save.exists() else {}
    print(harness.describe_machine())
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        bench = Bench(
            data=quick_data(args.data, scratch / "data") if args.quick else args.data,
            model="tiny" if args.quick else args.model,
            scratch=scratch,
            quick=args.quick,
            verbose=args.verbose,
            whisper_cpp=args.whisper_cpp,
        )
        for name in args.only:
            if (found := run_part(name, bench)) is not None:
                figures[name] = found
                if args.save:
                    args.save.write_text(json.dumps(figures, indent=2) + "\n")
    if bench.missed:
        print("\nMissed:", *bench.missed, sep="\n  ")
    sys.exit(bool(bench.missed))


if __name__ == "__main__":
    main()
