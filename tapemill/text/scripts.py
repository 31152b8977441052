"""Splits text into words, or into character clusters in scripts written without spaces."""

import unicodedata
from collections.abc import Iterator

import regex

# Thai, Lao, Tibetan, Burmese, Khmer, kana and Han: scripts written without spaces.
UNSPACED = (
    "\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u31f0-\u31ff\u3400-\u9fff"
    "\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff"
)
APOSTROPHES = "'\u2019\u02bc"
_HYPHENS = "\u2010\u2011"

# A cluster is what a reader sees as one character or syllable. It must not be split.
_CLUSTER = rf"""
    [\u0e40-\u0e44\u0ec0-\u0ec4]*  # Thai and Lao vowels that are written before their consonant
    [[{UNSPACED}]&&\p{{L}}]
    (?:
        [\u17d2\u1039]\p{{L}}  # a Khmer or Burmese consonant stacked under the one before
      | \u0e31\p{{M}}*[\u0e01-\u0e2e] | [\u0eb1\u0ebb]\p{{M}}*[\u0e81-\u0eae]  # vowel, then final
      | \u0e37\p{{M}}*\u0e2d | (?<=[\u0e40]\p{{L}}{{1,2}})\u0e35\p{{M}}*\u0e22  # two-part vowels
      | [\p{{M}}\u200c\u200d]
      | [\u0e2f\u0e30\u0e32\u0e33\u0e45\u0e46\u0eb0\u0eb2\u0eb3\u0ebd\u0ec6\u17d7]  # trailing
      | \p{{L}}\u1039\p{{L}}  # the upper one of a Burmese stack closes the syllable before it
      | \p{{L}}[\u0e34\u0e38\u1037]?[\u0e4c\u0ecc\u103a\u17cb\u17cd]  # silent or final
      | [ぁぃぅぇぉっゃゅょゎゕゖァィゥェォッャュョヮヵヶ\u31f0-\u31ff\uff67-\uff70\uff9e\uff9f]
      | [\u30fc\u3005\u309d\u309e\u30fd\u30fe]  # the marks of length and repetition
      | (?<=[\u0f00-\u0fff])[\u0f40-\u0f6c]  # a Tibetan syllable runs to its dot
    )*
"""
_LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}]--[[{UNSPACED}]&&\p{{L}}]]"
_WORD = rf"""
    (?: \d{{1,3}} (?: [\ \u00a0\u202f] \d{{3}} (?!{_LETTER}) )+ | {_LETTER}+ )  # 10 000 is one
    (?:
        (?: [{APOSTROPHES}{_HYPHENS}\-./@&_\u00b7\u200c\u200d] | (?<=\d)[,:\u2013\uff1a](?=\d) )
        {_LETTER}+
    )*
    (?: \+\+ | \#(?!\w) )?
"""
_PIECE = regex.compile(rf"{_CLUSTER} | {_WORD} | \S", regex.VERBOSE | regex.V1)
_ELISION = regex.compile(
    r"(?:[cdjlmnst]|(?:jus|lors|puis)?qu|(?:de|ne|da|su|a)ll|un)'(?=\p{L}{2})", regex.IGNORECASE
)
_CONTRACTED = {"he", "here", "how", "it", "let", "she", "that", "there", "what", "where", "who"}
_PLAIN = str.maketrans(dict.fromkeys(APOSTROPHES, "'") | dict.fromkeys(_HYPHENS, "-"))


def pieces(text: str) -> Iterator[tuple[int, int]]:
    """Yields the start and end of each word, cluster and punctuation mark."""
    return (match.span() for match in _PIECE.finditer(text))


def atoms(text: str) -> Iterator[tuple[int, int, str]]:
    """Yields the units that replacement rules match: start, end and normalised text.

    They are the `pieces`, except that an elision such as `l'` and a possessive `'s` are units of
    their own.
    """
    plain = text.translate(_PLAIN)
    for start, end in pieces(plain):
        cuts = [end]
        if "'" in (word := plain[start:end].lower()):
            if word.endswith("'s") and word[:-2] not in _CONTRACTED and len(word) > 2:
                cuts.insert(0, end - 2)
            if elision := _ELISION.match(plain, start, cuts[0]):
                cuts.insert(0, elision.end())
        for cut in cuts:
            yield start, cut, unicodedata.normalize("NFKC", plain[start:cut]).casefold()
            start = cut


def is_unspaced_char(char: str) -> bool:
    """Says whether it is a letter or a punctuation mark of a script without spaces."""
    return bool(regex.match(f"[{UNSPACED}\u3000-\u303f\uff01-\uff1f]", char))


def is_spoken(text: str) -> bool:
    """Returns whether the text has a letter, digit or combining mark."""
    return any(unicodedata.category(char)[0] in "LNM" for char in text)
