"""Finds a phrase in the words of one part.

Parquet stores each distinct word once, so the phrase is first looked for among those. Only the few
rows around the words that it meets are then matched as text.
"""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tapemill.text.scripts import UNSPACED
from tapemill.text.search.letters import LetterSets
from tapemill.text.search.phrase import Phrase, word_key
from tapemill.text.words import join_texts

_CONTEXT = 8  # words on each side
_FRAGMENTS = 4  # that narrow the search; more would gain little

_UNSPACED = re.compile(f"[{UNSPACED}]")

Rows = NDArray[np.intp]
ReadColumn = Callable[[str], pa.Array]  # text comes dictionary-encoded


@dataclass
class Hit:
    path: str
    channel: int
    speaker: str | None
    start_time: float
    end_time: float | None  # None unless it was asked for, as it is one more column to read
    match: str
    context: str


def find_hits(
    read: ReadColumn, phrase: Phrase, letters: Mapping[str, str], with_ends: bool
) -> list[Hit]:
    """`letters` has the paths to search, each with the letters whose accents count there."""
    if not len(words := read("word")) or not len(near := _candidates(words, phrase)):
        return []
    paths, channels, speakers = read("path"), read("channel"), read("speaker")
    by_code, spans = list(map(letters.get, paths.dictionary.to_pylist())), list[tuple[int, int]]()
    for kept in {each for each in by_code if each is not None}:
        rows = near[np.array([each == kept for each in by_code])[paths.indices.to_numpy()[near]]]
        goes_on = (np.diff(rows) == 1) & ~_changes(rows, paths.indices, channels)
        spans += _matches(phrase, kept, _values(words, rows), rows, goes_on) if len(rows) else ()
    if not spans:
        return []
    firsts, lasts = np.array(sorted(spans)).T
    around = _within(_CONTEXT, np.union1d(firsts, lasts), len(words))
    changes = _changes(around, paths.indices, channels, speakers.indices)
    turns = np.r_[0, around[1:][changes], len(words)]
    lows = np.maximum(firsts - _CONTEXT, turns[turns.searchsorted(firsts, "right") - 1])
    highs = np.minimum(lasts + _CONTEXT + 1, turns[turns.searchsorted(lasts, "right")])
    return list(
        map(
            Hit,
            *(
                _values(column, firsts)
                for column in (paths, channels, speakers, read("start_time"))
            ),
            _values(read("end_time"), lasts) if with_ends else [None] * len(lasts),
            _joined(words, firsts, lasts + 1),
            _joined(words, lows, highs),
        )
    )


def _candidates(words: pa.DictionaryArray, phrase: Phrase) -> Rows:
    """Returns the rows that may be in a match: those near each of the phrase's longest pieces."""
    sets, codes = LetterSets(words.dictionary), words.indices.to_numpy()
    longest, *others = phrase.fragments()[:_FRAGMENTS]
    passing = np.flatnonzero(has := sets.may_contain(longest))
    keys = (word_key(word, "") for word in _values(words.dictionary, passing))
    has[passing] = [longest in key.replace("-", "") for key in keys]
    found, reach = np.flatnonzero(has.take(codes)), len(phrase.pieces) - 1
    for fragment in others if len(found) else ():
        near = _within(reach, found, len(codes))
        rows = near[sets.may_contain(fragment)[codes[near]]]
        found = found[rows.searchsorted(found + reach, "right") > rows.searchsorted(found - reach)]
    return _within(reach, found, len(codes))


def _within(reach: int, rows: Rows, count: int) -> Rows:
    """Returns each of `count` rows that is within reach of one of these, which are in order."""
    ends = np.minimum(rows + reach + 1, count)
    return _ranges(np.maximum(rows - reach, np.r_[0, ends][:-1]), ends)


def _matches(
    phrase: Phrase, kept: str, words: Sequence[str], rows: Rows, goes_on: NDArray[np.bool_]
) -> Iterator[tuple[int, int]]:
    """Yields the first and the last row of each match."""
    joints = [*np.where(goes_on, " ", "\n").tolist(), "\n"]
    keys = [word_key(word, kept) + joint for word, joint in zip(words, joints, strict=True)]
    ends, matches = np.cumsum(list(map(len, keys))), phrase.pattern(kept).finditer("".join(keys))
    spans = np.array([(each.start(), each.end() - 1) for each in matches], np.intp)
    found = rows[ends.searchsorted(spans, "right")].tolist()
    return iter(dict.fromkeys(map(tuple, found)))  # a word such as bye-bye is one hit


def _joined(words: pa.DictionaryArray, starts: Rows, ends: Rows) -> list[str]:
    """Returns the text of each range of rows."""
    texts = words.take(_ranges(starts, ends)).dictionary_decode()
    listed = pa.ListArray.from_arrays(np.r_[0, (ends - starts).cumsum()], texts)
    return [
        text if text.isascii() or not _UNSPACED.search(text) else join_texts(text.split(" "))
        for text in pc.binary_join(listed, " ").to_pylist()
    ]


def _ranges(starts: Rows, ends: Rows) -> Rows:
    lengths = ends - starts
    rows: Rows = np.repeat(ends - lengths.cumsum(), lengths) + np.arange(lengths.sum())
    return rows


def _changes(rows: Rows, *columns: pa.Array) -> NDArray[np.bool_]:
    """Says of each of these rows but the last whether the next differs in any of the columns."""
    numbers = np.array([column.take(rows).fill_null(-1).to_numpy() for column in columns])
    changes: NDArray[np.bool_] = (numbers[:, 1:] != numbers[:, :-1]).any(axis=0)
    return changes


def _values(column: pa.Array, rows: Rows) -> list[Any]:
    taken = column.take(rows)
    plain = taken.dictionary_decode() if pa.types.is_dictionary(taken.type) else taken
    return list(plain.to_pylist())
