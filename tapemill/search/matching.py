"""Finds a phrase in the words of one part.

Parquet stores each distinct term once, so the phrase is first looked for among those. Only the few
rows around the terms that it meets are then matched as text.
"""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tapemill.model.words import join_texts
from tapemill.search.accents import without_accents
from tapemill.search.phrase import Phrase, word_key

_CONTEXT = 8  # words on each side
_FRAGMENTS = 4  # that narrow the search; more would gain little

Rows = NDArray[np.intp]
ReadColumn = Callable[[str], pa.Array]  # text comes dictionary-encoded


@dataclass(frozen=True)
class Hit:
    path: str
    channel: int
    speaker: str | None
    start_time: float
    end_time: float
    match: str
    context: str


class _Texts:
    """A dictionary-encoded column, whose values become Python strings only where they are used."""

    def __init__(self, column: pa.DictionaryArray) -> None:
        self.codes: NDArray[np.int32] = _numbers(column.indices)
        self._column = column

    def __getitem__(self, rows: Rows) -> list[Any]:
        found: list[Any] = self._column.take(_indices(rows)).dictionary_decode().to_pylist()
        return found


def find_hits(read: ReadColumn, phrase: Phrase, letters: Mapping[str, str]) -> list[Hit]:
    """`letters` has the paths to search, each with the letters whose accents count there."""
    near = _candidates(read("term"), phrase)
    if not len(near):
        return []
    words, paths, speakers = (_Texts(read(name)) for name in ("word", "path", "speaker"))
    channels, own = _numbers(read("channel")), [letters.get(path) for path in paths[near]]
    new_stream = (np.diff(paths.codes) != 0) | (np.diff(channels) != 0)
    spans: list[tuple[int, int]] = []
    for kept in set(own) - {None}:
        rows = near[np.array([each == kept for each in own])]
        goes_on = (np.diff(rows) == 1) & ~new_stream[rows[:-1]]
        spans += _matches(phrase, str(kept), words[rows], rows, goes_on)
    if not spans:
        return []
    firsts, lasts = np.array(sorted(spans)).T
    turns = np.flatnonzero(np.r_[True, new_stream | (np.diff(speakers.codes) != 0), True])
    lows = np.maximum(firsts - _CONTEXT, turns[turns.searchsorted(firsts, "right") - 1])
    highs = np.minimum(lasts + _CONTEXT + 1, turns[turns.searchsorted(lasts, "right")])
    return list(
        map(
            Hit,
            paths[firsts],
            channels[firsts].tolist(),
            speakers[firsts],
            _numbers(read("start_time"))[firsts].tolist(),
            _numbers(read("end_time"))[lasts].tolist(),
            _joined(words, firsts, lasts + 1),
            _joined(words, lows, highs),
        )
    )


def _candidates(terms: pa.DictionaryArray, phrase: Phrase) -> Rows:
    """Returns the rows that may be in a match: those near each of the phrase's longest pieces."""
    vocabulary, reach = terms.dictionary, len(phrase.pieces) - 1
    if (accented := pc.invert(pc.string_is_ascii(vocabulary))).true_count:
        plain = without_accents("\n".join(vocabulary.filter(accented).to_pylist())).split("\n")
        vocabulary = pc.replace_with_mask(vocabulary, accented, pa.array(plain, vocabulary.type))
    found = None
    for fragment in phrase.fragments()[:_FRAGMENTS]:
        has = pc.match_substring(vocabulary, fragment)
        rows = _numbers(pc.indices_nonzero(has.take(terms.indices)) if has.true_count else None)
        if found is not None:
            rows = found[
                rows.searchsorted(found + reach, "right") > rows.searchsorted(found - reach)
            ]
        if not len(found := rows.astype(np.intp)):
            break
    assert found is not None
    # Where a range of rows begins this counts up, and after it down.
    edges = np.bincount(np.maximum(found - reach, 0), minlength=len(terms) + 1)
    edges -= np.bincount(np.minimum(found + reach + 1, len(terms)), minlength=len(terms) + 1)
    return np.flatnonzero(edges.cumsum())


def _matches(
    phrase: Phrase, kept: str, words: Sequence[str], rows: Rows, goes_on: NDArray[np.bool_]
) -> Iterator[tuple[int, int]]:
    """Yields the first and the last row of each match."""
    joints = [*np.where(goes_on, " ", "\n").tolist(), "\n"]
    keys = [word_key(word, kept) + joint for word, joint in zip(words, joints, strict=True)]
    ends = np.cumsum(list(map(len, keys)))
    spans = [
        (each.start(), each.end() - 1) for each in phrase.pattern(kept).finditer("".join(keys))
    ]
    found = rows[ends.searchsorted(np.array(spans, np.intp), "right")].tolist()
    return iter(dict.fromkeys(map(tuple, found)))  # a word such as bye-bye is one hit


def _joined(words: _Texts, starts: Rows, ends: Rows) -> list[str]:
    """Returns the text of each range of rows."""
    lengths = ends - starts
    edges = np.r_[0, lengths.cumsum()]
    texts = words[np.repeat(starts - edges[:-1], lengths) + np.arange(edges[-1])]
    return [join_texts(texts[a:b]) for a, b in itertools.pairwise(edges.tolist())]


def _numbers(column: pa.Array | None) -> NDArray[Any]:
    """Returns a view of the column. A null becomes -1."""
    if column is None:
        return np.empty(0, np.intp)
    numbers: NDArray[Any] = (column.fill_null(-1) if column.null_count else column).to_numpy()
    return numbers


def _indices(rows: Rows) -> pa.Array:
    return pa.array(rows)
