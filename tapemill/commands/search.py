"""Finds a phrase in the transcripts, whatever its case and punctuation."""

import itertools
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tapemill.configs.errors import UsageError
from tapemill.model.words import is_unspaced, join_texts, term
from tapemill.tables import parts

_CONTEXT = 8  # words on each side
_LONGEST = 1000  # characters


@dataclass(frozen=True)
class Hit:
    path: str
    channel: int
    speaker: str | None
    start_time: float
    context: str


def search(out: Path, phrase: str) -> Iterator[Hit]:
    pattern = _pattern(phrase)
    parts.check_output(out)
    for part in parts.numbers(out, "words"):
        yield from _hits(_words(out, part), pattern)


def _pattern(phrase: str) -> re.Pattern[str]:
    """Returns a pattern for terms joined by spaces. Spaces and hyphens in it are optional."""
    terms = [found for word in re.split(r"[\s\-\u2010-\u2015]+", phrase) if (found := term(word))]
    if not terms or len(phrase) > _LONGEST:
        raise UsageError(
            f"The phrase {phrase!r:.80} cannot be searched for. "
            f"Give 1 to {_LONGEST} characters of words."
        )
    spelled = (
        "".join(f" ?{char} ?" if is_unspaced(char) else re.escape(char) for char in each)
        for each in terms
    )
    body = " ?".join(spelled).removeprefix(" ?").removesuffix(" ?")
    opening = "" if is_unspaced(terms[0]) else r"(?<!\S)"
    return re.compile(opening + body + ("" if is_unspaced(terms[-1][-1]) else r"(?!\S)"))


def _words(out: Path, part: int) -> pa.Table:
    """Returns a part's words. Without word times, each word gets the start of its segment."""
    columns = ["path", "channel", "speaker", "start_time"]
    words = parts.read(out, "words", part, [*columns, "word", "term"])
    segments = parts.read(out, "segments", part, [*columns, "text"])
    untimed = segments.filter(pc.invert(pc.is_in(segments["path"], words["path"].unique())))
    rows = [
        row | {"word": word, "term": term(word)}
        for row in untimed.to_pylist()
        for word in row["text"].split()
    ]
    return pa.concat_tables([words, pa.Table.from_pylist(rows, words.schema)])


def _hits(words: pa.Table, pattern: re.Pattern[str]) -> Iterator[Hit]:
    ends = np.cumsum(pc.utf8_length(words["term"]).to_numpy() + 1)
    for match in pattern.finditer(" ".join(words["term"].to_pylist())):
        first, last = np.searchsorted(ends, [match.start(), match.end() - 1], side="right").tolist()
        offset = max(first - _CONTEXT, 0)
        around = words[offset : last + _CONTEXT + 1].to_pylist()
        start, end = around[first - offset], around[last - offset]
        if (start["path"], start["channel"]) == (end["path"], end["channel"]):
            before = itertools.takewhile(
                partial(_same_turn, start), reversed(around[: first - offset])
            )
            after = itertools.takewhile(partial(_same_turn, end), around[last - offset + 1 :])
            shown = [*list(before)[::-1], *around[first - offset : last - offset + 1], *after]
            context = join_texts(word["word"] for word in shown)
            yield Hit(
                start["path"], start["channel"], start["speaker"], start["start_time"], context
            )


def _same_turn(word: Mapping[str, object], other: Mapping[str, object]) -> bool:
    return all(word[column] == other[column] for column in ("path", "channel", "speaker"))
