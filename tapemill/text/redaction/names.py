"""Finds listed names and phrases as whole words, whatever their case, accents and punctuation."""

import functools
import itertools
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping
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
_SHORTEST_OWNER = 4  # letters, so that Al is not in "als"
_PREFIXES = {"ar": "وفبلك", "he": "והבלמשכ"}  # and, to, in and the like
_HYPHENS = "-\u2010\u2011"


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
            gap = text[pieces[at - 1].end : pieces[at].start] if key else ""
            if gap and gap not in _HYPHENS and key not in ("d", "o"):  # as in O'Brien
                spaces.add(len(key))
            key += pieces[at].key
            for name in (each for form in _forms(key, language) for each in names.get(form, ())):
                if spaces <= name.breaks:
                    yield name.place, (piece.start, pieces[at].end)
            if beginnings.isdisjoint(_forms(key, language)):
                break


def _forms(key: str, language: str) -> Iterator[str]:
    """Yields a word's key, and that of any name to which its language has joined something."""
    yield key
    if language in _BARE_POSSESSIVE and key.endswith("s") and len(key) > _SHORTEST_OWNER:
        yield key[:-1]
    for count in (1, 2) if language in _PREFIXES else ():
        if len(key) - count > 2 and not key[:count].strip(_PREFIXES[language]):
            yield key[count:]


@functools.lru_cache(maxsize=16)
def _index(redaction: Redaction, kept: str) -> tuple[Mapping[str, set[_Name]], frozenset[str]]:
    """Returns the names by their pieces' keys, joined, and every beginning of those."""
    names = defaultdict[str, set[_Name]](set)
    for pattern in (each for each in redaction.patterns if each.compiled is None):
        for form in (f for each in _readings(pattern.text) for f in (each, *other_scripts(each))):
            keys = [piece.key for piece in _pieces(form, kept)]
            breaks = frozenset(itertools.accumulate(map(len, keys)))
            names["".join(keys)].add(_Name(pattern.place, breaks))
    return dict(names), frozenset(key[:end] for key in names for end in range(1, len(key)))


def _readings(line: str) -> Iterator[str]:
    """Yields what a line may mean: also without a remark, "Smith, John" reversed, or a list."""
    yield line
    yield (plain := regex.sub(r"\s#\s.*|\s\(\D*\)", "", line))
    parts = [each.strip() for each in regex.split("[,;]", plain) if each.strip()]
    if all(each[0].isupper() for each in parts):
        yield from parts if len(parts) > 2 else [" ".join(reversed(parts))]


def _pieces(text: str, kept: str) -> list[_Piece]:
    found = (_Piece(_key(each[0], kept), *each.span()) for each in _PIECE.finditer(text))
    return [piece for piece in found if piece.key]


@functools.lru_cache(maxsize=100_000)
def _key(piece: str, kept: str) -> str:
    return without_accents(unicodedata.normalize("NFC", term(piece)), kept)
