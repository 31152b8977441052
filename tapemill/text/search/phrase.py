"""Turns a phrase as it was typed into a pattern, and words into the keys that it matches.

A word's key is its pieces, joined by hyphens: `l-avant`, `etats-unis`, `$-89`. A match starts and
ends with a piece. It may cross from one word to the next only where the phrase has a break too.
"""

import functools
import re
import unicodedata
from dataclasses import dataclass

import regex

from tapemill.configs.errors import UsageError
from tapemill.text.scripts import APOSTROPHES, UNSPACED
from tapemill.text.search.accents import without_accents
from tapemill.text.words import term

_LONGEST = 1000  # characters
# These marks do not end a piece, so 5 does not find 3.5, and can does not find can't.
_WITHIN = regex.compile(rf"(?<=\d)[., ](?=\d)|(?<=[nN])[{APOSTROPHES}](?=[tT]\b)|\p{{Cf}}")
_PIECE = regex.compile(
    rf"[{UNSPACED}]|\p{{S}}|[[\p{{L}}\p{{M}}\p{{N}}]--[{UNSPACED}{APOSTROPHES}]]+", regex.V1
)
_PREFIX = regex.compile(r"[\p{L}\p{M}\p{N}]\*\p{P}*(?<!\*\*)$")


@dataclass(frozen=True)
class Phrase:
    pieces: tuple[tuple[str, bool], ...]  # each with whether it is a prefix

    @classmethod
    def parse(cls, text: str) -> "Phrase":
        pieces = []
        for word in text[:_LONGEST].split():
            own = _pieces(word)
            prefixes = [False] * (len(own) - 1) + [bool(_PREFIX.search(word))]
            pieces += list(zip(own, prefixes, strict=False))
        if not pieces or len(text) > _LONGEST:
            raise UsageError(
                f"The phrase {text!r:.80} cannot be searched for. "
                f"Give 1 to {_LONGEST} characters of words."
            )
        if re.search(r"(?<!\S)\*\w[^*]*$", text):
            raise UsageError(
                f"{text!r:.80} cannot be searched for: a * works only at a word's end."
            )
        return cls(tuple(pieces))

    def fragments(self) -> list[str]:
        """Returns texts that the words of any match contain, without accents, the longest first."""
        return sorted({without_accents(piece) for piece, _ in self.pieces}, key=len, reverse=True)

    def pattern(self, kept: str) -> re.Pattern[str]:
        """Returns a pattern for keys that are joined by spaces, or by line feeds across a gap."""
        spelled = (
            "-?".join(map(re.escape, without_accents(piece, kept))) + r"\S*?(?![^\s-])" * is_prefix
            for piece, is_prefix in self.pieces
        )
        return re.compile(rf"(?<![^\s-]){'[ -]?'.join(spelled)}(?![^\s-])")


@functools.lru_cache(maxsize=100_000)
def word_key(word: str, kept: str) -> str:
    return "-".join(without_accents(piece, kept) for piece in _pieces(word))


def _pieces(word: str) -> list[str]:
    found = _PIECE.findall(_WITHIN.sub("", unicodedata.normalize("NFKC", word)))
    return [piece for piece in map(term, found) if without_accents(piece)]
