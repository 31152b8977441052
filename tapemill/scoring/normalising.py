"""Writes the same speech in the same way, so that only real errors are left to count.

Whisper's normalisers do most of it. The rules around them cover what those leave apart.
"""

import functools
import re
import unicodedata
from collections.abc import Callable

import regex
from whisper_normalizer.basic import BasicTextNormalizer
from whisper_normalizer.english import EnglishTextNormalizer

from tapemill.text.chinese import CHINESE, simplified
from tapemill.text.scripts import APOSTROPHES, UNSPACED

_Rules = list[tuple[re.Pattern[str], str | Callable[[re.Match[str]], str]]]

_DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
_FORMATTING = regex.compile(r"[\p{Cf}--\u200b]", regex.V1)
_WORD = regex.compile(rf"[{UNSPACED}]\p{{M}}*|[^\s\u200b{UNSPACED}]+")
_POINT = "\u0298"  # a letter that stands in for a decimal point, which would be dropped
_TURKISH_CAPITALS = str.maketrans("I\u0130", "\u0131i")


def _rules(*pairs: tuple[str, str | Callable[[re.Match[str]], str]]) -> _Rules:
    return [(re.compile(pattern, re.IGNORECASE), new) for pattern, new in pairs]


_BEFORE = _rules(
    (r"\((\d{2,4})\)(?= ?\d)", r"\1"),  # an area code is no note
    ("[\uff08\u3010][^\uff09\u3011]{0,200}[\uff09\u3011]", " "),
    # A normaliser drops all that lies between brackets, so a stray one would take pages with it.
    (r"[<\[][^<>\[\]]{0,200}[>\]]|\([^()]{0,200}\)|[<>\[\]()]", " "),
    (f"[{APOSTROPHES}]", "'"),
    # The optional vowel marks of Arabic and Hebrew, and the stroke that only stretches a word.
    ("[\u0591-\u05bd\u05bf\u05c1\u05c2\u05c4\u05c5\u05c7\u0640\u064b-\u065f\u0670]", ""),
    (r"\d", lambda digit: str(int(digit[0]))),  # in any script
    (r"(?<![\d:])(\d\d?):00(?![\d:])", r"\1"),
    (
        r"(?<![\d/.])\d\d?([/.])\d\d?\1\d{2,4}\b|\b\d\d?/\d\d?\b",
        lambda d: re.sub(r"\b0\B", "", d[0]),
    ),
)
_BEFORE_OTHERS = _rules(
    (r"(?<![\d.,])(\d+)[.,]00?(?![.,]?\d)", r"\1"),
    (r"(?<![\d.,])(0(?=[.,]\d)|[\d.,]*\d(?=[.,](\d\d?|\d{4,})(?![.,]?\d)))[.,]", rf"\1{_POINT}"),
)
_BEFORE_ENGLISH = _rules(
    (r"\b\d+(\.\d+){2,}\b", lambda number: number[0].replace(".", " ")),
    (r"(?<![\d.,])(\d\d?)\.(\d\d)(?= ?[ap]\.?m\b)", lambda t: f"{t[1]}:{t[2]}".removesuffix(":00")),
    (r"\b(ok|okey|o\.k)\b", "okay"),
    (r"\balright\b", "all right"),
    (r"\b(uh?m+|erm|hm+|m+-?hm+|uhh+)\b", " "),  # it knows only some spellings of fillers
    (r"(?<=\d)([ap]\.?m)\b", r" \1"),
    (r"\bo'? ?clock\b", " "),
    # It would drop the zero from a group such as 0142.
    (r"(?<![\d,.])\b0\d+\b", lambda group: " ".join(_DIGITS[int(each)] for each in group[0])),
)
_AFTER_ENGLISH = _rules(
    (r"(?<=\d )one\b|\bone(?= \d)", "1"),
    (r"(?<!\S)(?=\.\d)", "0"),
    (r"(?<!\S)(?<!\d )0*1(?!\S| \d)", "one"),  # as it writes a lone 1
    (r"(?<=\d|e) ([ap]) m\b", r" \1m"),
)
_AFTER = _rules(
    ("\u0451", "\u0435"),  # Russian is mostly written without the dots of yo
    ("(?<=i)\u0307", ""),  # which is what a Turkish dotted capital leaves in lower case
    (_POINT, "."),
    (r"(?<![\d.])\d+( \d+)*", lambda number: number[0].replace(" ", "").lstrip("0") or "0"),
)


def normalise(text: str, language: str | None) -> list[str]:
    """Returns the words that count. In a script without spaces, each character is a word."""
    text = _FORMATTING.sub("", unicodedata.normalize("NFC", text))
    if language in ("az", "tr"):
        text = text.translate(_TURKISH_CAPITALS)
    elif language in CHINESE:
        text = simplified(text)
    is_english = language == "en"
    text = _normaliser(is_english)(
        _applied(_BEFORE + (_BEFORE_ENGLISH if is_english else _BEFORE_OTHERS), text)
    )
    words: list[str] = _WORD.findall(_applied([*_AFTER_ENGLISH * is_english, *_AFTER], text))
    return words


def _applied(rules: _Rules, text: str) -> str:
    for pattern, new in rules:
        text = pattern.sub(new, text)
    return text


@functools.cache
def _normaliser(english: bool) -> Callable[[str], str]:
    """Marks are preserved, as in many scripts they are the vowels."""
    normaliser: Callable[[str], str] = (
        EnglishTextNormalizer() if english else BasicTextNormalizer(preserve_marks=True)
    )
    return normaliser
