"""Gathers the edits that a person made in different copies of one text.

JSON has a text in whole and in segments, and highlighted subtitles repeat a cue for each word.
"""

import itertools
from collections.abc import Iterable, Sequence

import regex
from rapidfuzz.distance import Levenshtein

from tapemill.text.scripts import UNSPACED

_WORD = regex.compile(rf"\s*(?:[^\s{UNSPACED}]+|\S)")


class ConflictError(Exception):
    """Two copies change the same word in different ways. Its argument is that word."""


def merge_edits(parts: Sequence[str], copies: Iterable[str]) -> list[str]:
    """Returns the parts of a text with every edit that a copy of the whole has."""
    split = [_WORD.findall(part) for part in parts]
    base = list(itertools.chain(*split))
    merged = list(base)
    for copy in copies:
        for index, edited in enumerate(_edited(base, _WORD.findall(copy))):
            if edited.split() != base[index].split():
                if merged[index].split() not in (base[index].split(), edited.split()):
                    raise ConflictError(base[index].strip())
                merged[index] = edited
    edges = itertools.accumulate(map(len, split), initial=0)
    return ["".join(merged[first:last]) for first, last in itertools.pairwise(edges)]


def is_same(first: str, second: str) -> bool:
    """Says whether two texts differ only in their spaces."""
    return without_spaces(first) == without_spaces(second)


def without_spaces(text: str) -> str:
    return "".join(text.split())


def _edited(base: Sequence[str], copy: Sequence[str]) -> list[str]:
    """Returns what each word has become. An inserted word goes with the one before it."""
    found = [""] * len(base)
    for edit in Levenshtein.opcodes(*([word.strip() for word in each] for each in (base, copy))):
        for offset, word in enumerate(copy[edit.dest_start : edit.dest_end] if base else ()):
            found[max(min(edit.src_start + offset, edit.src_end - 1), 0)] += word
    return found
