"""Measures the time that compiling and packing add to a machine's first run."""

import tempfile

from benchmarks import harness
from benchmarks.speed_parts.bench import Bench, Figures


def run(bench: Bench) -> Figures:
    flags = bench.warmed()  # the download stays in the Hub's cache
    with tempfile.TemporaryDirectory() as home:
        environment = {"TAPEMILL_HOME": home}
        first, warm = (
            harness.run_tapemill([harness.EXAMPLE], *flags, environment=environment).cost.seconds
            for _ in range(2)
        )
    print(f"first {first:.1f} s, warm {warm:.1f} s: {first - warm:.1f} s more")
    bench.check("first run: under 60 s of compiling and packing", first - warm < 60)
    return {"first_seconds": first, "warm_seconds": warm}
