"""Finds listed names and phrases as whole words, whatever their case, accents and punctuation."""

import functools
import itertools
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import regex

from tapemill.text.chinese import other_scripts
from tapemill.text.readers.patterns import Redaction
from tapemill.text.scripts import APOSTROPHES, UNSPACED
from tapemill.text.search.accents import own_letters, without_accents
from tapemill.text.words import term
from tapemill.types import Span

# An apostrophe parts a name from its possessive or its article, but Don is not in "don't".
_PIECE = regex.compile(
    rf"[{UNSPACED}][\p{{M}}\uff9e\uff9f]*|\p{{S}}"
    rf"|[[\p{{L}}\p{{M}}\p{{N}}\p{{Cf}}]--[{UNSPACED}{APOSTROPHES}]]+"
    rf"(?:(?<=[nN])[{APOSTROPHES}][tT]\b)?",
    regex.V1,
)
_BARE_POSSESSIVE = ("da", "de", "nl", "nn", "no", "sv")  # as in Annas


class _Piece(NamedTuple):
    key: str
    start: int
    end: int


class _Name(NamedTuple):
    place: str
    breaks: frozenset[int]  # the offsets in its key at which a text may have a space


def find_names(text: str, language: str, redaction: Redaction) -> Iterator[tuple[str, Span]]:
    """Yields each match with its line's place. Anne Marie matches Anne-Marie and Annemarie too."""
    names, beginnings = _index(redaction, kept := own_letters(language))
    pieces = _pieces(text, kept) if names else []
    for first, piece in enumerate(pieces):
        key, spaces = "", set[int]()
        for at in range(first, len(pieces)):
            if key and regex.search(r"\s", text, pos=pieces[at - 1].end, endpos=pieces[at].start):
                spaces.add(len(key))
            key += pieces[at].key
            owner = key.removesuffix("s") if language in _BARE_POSSESSIVE else key
            for name in names.get(key) or names.get(owner, ()):
                if spaces <= name.breaks:
                    yield name.place, (piece.start, pieces[at].end)
            if key not in beginnings:
                break


@functools.lru_cache(maxsize=16)
def _index(redaction: Redaction, kept: str) -> tuple[Mapping[str, Sequence[_Name]], frozenset[str]]:
    """Returns the names by their pieces' keys, joined, and every beginning of those."""
    names = defaultdict[str, list[_Name]](list)
    for pattern in (each for each in redaction.patterns if each.compiled is None):
        for form in (pattern.text, *other_scripts(pattern.text)):
            keys = [piece.key for piece in _pieces(form, kept)]
            breaks = frozenset(itertools.accumulate(map(len, keys)))
            names["".join(keys)].append(_Name(pattern.place, breaks))
    return dict(names), frozenset(key[:end] for key in names for end in range(1, len(key)))


def _pieces(text: str, kept: str) -> list[_Piece]:
    found = (_Piece(_key(each[0], kept), *each.span()) for each in _PIECE.finditer(text))
    return [piece for piece in found if piece.key]


@functools.lru_cache(maxsize=100_000)
def _key(piece: str, kept: str) -> str:
    return without_accents(unicodedata.normalize("NFC", term(piece)), kept)
