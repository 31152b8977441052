"""How well `search --about` finds answers, how fast passages are added, and how search scales."""

import json
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa

from benchmarks import harness
from benchmarks.transcripts import ENGLISH
from tapemill.store.tables import commits, parts
from tapemill.store.tables.folder import PART_SECONDS

HOURS, COPIES = 5000, 8
# Model-labelled: each question shares no content word with its answer, which the pattern finds.
QUESTIONS = {
    "contact sport collision": "rugby",
    "stimulant abuse": "crystal meth",
    "bereaved of a parent": "he passed away|father died",
    "profession in public transport": "drive a bus",
    "dined at an Asian eatery": "Chinese restaurant",
    "nicotine addiction": "cigarettes|smoking",
    "safe intercourse and contraception": "condoms",
    "sciatica": "into (my|your) right leg",
    "university degree": "studying engineering",
    "acid reflux remedies": "antacids",
}


def about(out: Path, text: str, *flags: object) -> list[str]:
    words = [sys.executable, "-m", "tapemill", "search", out, "--about", text, "--json", *flags]
    found = subprocess.run(list(map(str, words)), capture_output=True, check=True)
    return [hit["context"] for hit in json.loads(found.stdout)]


def answers(out: Path) -> bool:
    missed = [
        question
        for question, answer in QUESTIONS.items()
        if not re.search(answer, " ".join(about(out, question, "--top", 3)), re.I)
    ]
    print(f"{len(QUESTIONS) - len(missed)} of {len(QUESTIONS)} questions answered; not {missed}")
    return harness.check("a right passage among the first three for eight", len(missed) <= 2)


def multiply(out: Path) -> None:
    """Fills 5,000 hours with the real passages' texts, under random vectors."""
    tables = {name: parts.read(out, name, 0) for name in ("recordings", "segments", "passages")}
    state, random = parts.derivation(out, "passages", 0), np.random.default_rng(0)
    times = round(PART_SECONDS / sum(tables["recordings"]["duration"].to_pylist()))
    tables = {name: pa.concat_tables([rows] * times) for name, rows in tables.items()}
    count, width = len(tables["passages"]), len(tables["passages"]["embedding"][0])
    for part in range(1, HOURS * 3600 // PART_SECONDS):
        vectors = random.standard_normal(count * width, np.float32) / np.float32(width**0.5)
        column = pa.ListArray.from_arrays(np.arange(count + 1) * width, vectors)
        rows = tables["passages"].drop_columns("embedding").append_column("embedding", column)
        own = tables | {"passages": state.stamp(rows)}
        commits.commit(out, [(name, part, rows) for name, rows in own.items()])


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.add_argument("--cache", type=Path, help="a stage cache to keep the features in")
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        archive, out, cache = (
            Path(name, "in"),
            Path(name, "out"),
            given.cache or Path(name, "cache"),
        )

        def run(*flags: object) -> harness.ProcessResult:
            flags = "--model", given.model, *ENGLISH, *flags
            return harness.run_tapemill([archive], *flags, cache=cache, out=out)

        shutil.copytree(given.data / "interviews", archive / "0")
        run("--passages")
        met = [answers(out)]
        for copy in range(1, COPIES):
            shutil.copytree(archive / "0", archive / str(copy))
        run("--reset", "passages")
        idle, adding = run().cost.seconds, run("--passages")
        audio, seconds = (
            sum(r["duration"] for r in adding.tables["recordings"]),
            adding.cost.seconds,
        )
        print(f"{audio / 3600:.1f} hours in {seconds:.1f} s; a run with no work takes {idle:.1f} s")
        met.append(
            harness.check(f"500 times real time ({audio / seconds:.0f})", audio >= 500 * seconds)
        )
        multiply(out)
        times = []
        for question in list(QUESTIONS)[:3]:
            started = time.perf_counter()
            about(out, question)
            times.append(time.perf_counter() - started)
        median = statistics.median(times)
        met.append(harness.check(f"{HOURS} hours in 5 s ({median:.1f})", median <= 5))
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
