"""Times `tapemill search` over 48 million words, as a whole process."""

import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa

from benchmarks import harness
from tapemill.store.tables import commits, parts
from tapemill.text.words import term

VOCABULARY = 300_000
SECONDS = 3


def of_copies(out: Path) -> bool:
    """Each recording is a copy, so a word that is said once has 30,000 hits."""
    terms = parts.read(out, "words", 0, ["term"])["term"].to_pylist()
    rare = next(each for each in terms if len(each) > 6 and terms.count(each) <= 150)
    at = terms.index(rare)
    return time_phrases(out, [rare, f"{rare[:5]}*", " ".join(terms[at - 2 : at + 1]), "lobster"])


def of_varied_words(out: Path) -> bool:
    """Replaces the words by made-up ones with Zipf's frequencies, and varies their times.

    Copies compress far better than real talk, and have few distinct words. Here a part has about
    40,000, and a tenth of them have an accent.
    """
    random = np.random.default_rng(0)
    letters = np.array(list("etaoinshrdlcumwfgypbvk" * 3 + "é"))
    lengths = np.minimum(2 + np.log1p(np.arange(VOCABULARY)).astype(int), 9)
    spelled = ["".join(random.choice(letters, length)) for length in lengths]
    forms = [form for word in spelled for form in (word, word, word.title(), f"{word},")]
    words, terms = pa.array(forms), pa.array(map(term, forms))
    shares = np.cumsum(1 / np.arange(1, VOCABULARY + 1) ** 1.1)
    for part in parts.numbers(out, "words"):
        rows = parts.read(out, "words", part)
        ranks = shares.searchsorted(random.random(len(rows)) * shares[-1])
        drawn, shift = (
            4 * ranks + random.integers(4, size=len(rows)),
            random.integers(160, size=len(rows)),
        )
        new = {"word": words.take(drawn), "term": terms.take(drawn)}
        new |= {
            name: [rows[name].to_numpy() + shift / 16_000] for name in ("start_time", "end_time")
        }
        for name, column in new.items():
            rows = rows.set_column(rows.column_names.index(name), name, column)
        parts.locate(out, "words", part).unlink()
        commits.commit(out, [("words", part, rows)])
    phrases = [
        spelled[200],
        spelled[20_000],
        f"{spelled[2000][:5]}*",
        f"{spelled[0]} {spelled[30]}",
    ]
    return time_phrases(out, [*phrases, "lobster"])


def time_phrases(out: Path, phrases: list[str]) -> bool:
    slowest = 0.0
    for phrase in phrases:
        command, times = [sys.executable, "-m", "tapemill", "search", out, phrase], []
        for _ in range(3):
            started = time.perf_counter()
            hits = subprocess.run(command, capture_output=True, check=True).stdout.count(b"\n")
            times.append(time.perf_counter() - started)
        print(f"search {phrase!r}: {hits:,} hits in {statistics.median(times):.2f} s")
        slowest = max(slowest, statistics.median(times))
    return harness.check(f"a search takes at most {SECONDS} s", slowest <= SECONDS)
