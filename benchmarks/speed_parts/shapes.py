"""Times the largest models' encoder and decoder step against CTranslate2 in int8.

Both sides have random weights, every core, and the same number of windows in flight.
"""

import json
import sys
import tempfile
from dataclasses import astuple
from pathlib import Path

from benchmarks import harness
from benchmarks.random_models import SHAPES
from benchmarks.speed_parts.bench import Bench, Figures
from tapemill.threads import available_cores


def run(bench: Bench) -> Figures:
    print(f"{'seconds':<28}{'CTranslate2':>12}{'tapemill':>10}{'speed':>7}")
    figures = {}
    models = ["tiny"] if bench.quick else ["turbo", "large-v3"]
    for model in models:
        encoder = model == models[0]  # both models have the same encoder
        options = ["--threads", available_cores(), *["--encoder"] * encoder]
        script = [harness.PEERS / "time_ctranslate2.py", "--shapes", *astuple(SHAPES[model])]
        peer = timed([*script, *options], harness.PEER_MALLOC)
        ours = timed(["-m", "benchmarks.speed_parts.time_engine", "--model", model, *options], {})
        for work in peer:
            name, speed = f"{model} {work}", peer[work] / ours[work]
            print(f"{name:<28}{peer[work]:>12.4f}{ours[work]:>10.4f}{speed:>7.2f}")
            figures[name] = {"ctranslate2": peer[work], "tapemill": ours[work], "speed": speed}
    for name, each in figures.items():
        bench.check(f"{name}: 2.0 times as fast", each["speed"] >= 2)
    return figures


def timed(words: list[object], environment: dict[str, str]) -> dict[str, float]:
    """Runs a timing script, and returns the seconds that it reports.

    The script writes gigabytes of weights, so its folder is made here and removed even if the
    script is killed.
    """
    with tempfile.TemporaryDirectory() as folder:
        harness.measure([sys.executable, *words, "--folder", folder], environment)
        return json.loads(Path(folder, "seconds.json").read_bytes())
