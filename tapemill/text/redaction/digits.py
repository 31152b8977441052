"""Finds runs of digits in a text, whether they are written as figures or spelled out.

Whisper groups, doubles and drops digits, so nothing here relies on a length or a checksum.
"""

import contextlib
import functools
import itertools
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import regex
from unicode_rbnf import RbnfEngine

from tapemill.text.scripts import UNSPACED
from tapemill.types import Span

# A word, a run of figures, or one character of a script without spaces.
_PIECE = regex.compile(rf"\d+|[{UNSPACED}]|[[\p{{L}}\p{{M}}\xad']--[{UNSPACED}]]+", regex.V1)
_LONGEST_NUMBER = 24  # pieces in a spelled number under 1,000, as in Thai
_LONGEST_WORD = 100  # letters in a word that is taken apart into numbers

# These count as a digit beside a number, as in "four oh double one".
_BESIDE_NUMBERS = {"double": 1, "triple": 2, "treble": 2, "zeros": 2, "zeroes": 2}
_BESIDE_NUMBERS |= dict.fromkeys(["oh", "o", "nought", "naught", "meia"], 1)
# Digits as they are said on the telephone or the radio, which CLDR lacks.
_OTHER_DIGITS = "niner zwo ゼロ レイ イチ ニ サン ヨン ゴ ロク ナナ ハチ キュウ まる".split()  # noqa: SIM905
# Whisper writes these for digits. They count among single digits.
_SOUND_ALIKE = frozenset(["won", "to", "too", "for", "fore", "ate"])
_DICTATED = 5  # so many figures in a row were said one by one, unlike a year
# What people say between the groups of one number, and what a listener says meanwhile.
_BRIDGES = frozenset(
    """
    ah ahh and dash dot eh er erm followed by got hm hmm huh hyphen is it it's like mean mhm mm no
    ok okay point right slash so sorry space that's then uh uhm um umm yeah yep yes
    äh ähm und ja euh et oui puis tiret y e sí sim guion ehm en и да 的 の 嗯 呃 啊
    """.split()  # noqa: SIM905
)
_MOST_BRIDGES = 3  # in a row
_LETTER_NAMES = frozenset(
    """
    alfa alpha bravo charlie charley delta echo foxtrot golf hotel india juliet juliett kilo lima
    mike november oscar papa quebec romeo sierra tango uniform victor whiskey whisky yankee zulu
    """.split()  # noqa: SIM905
)
# The older English and the German alphabets are common names, which count only between digits.
_FIRST_NAMES = frozenset(
    """
    adam baker boy david dog edward frank george henry ida john king lincoln mary nancy nora ocean
    paul peter queen robert sam sugar thomas tom union william young zebra anton berta cäsar dora
    emil friedrich gustav heinrich julius kaufmann ludwig martha nordpol otto paula quelle richard
    samuel siegfried theodor ulrich viktor wilhelm xanthippe ypsilon zacharias
    """.split()  # noqa: SIM905
)
# As in "B as in boy". Whisper may write the letter as a word, such as "be" or "see".
_SPELLED_LETTER = regex.compile(
    r"\b(?:x[- ]?ray|(?:\p{L}|[bdgptvz]ee?|se[ea]|are|you|why|[jk]ay|e[flmnsx]|tea|eye|oh)"
    r"\W+as\W+in\W+\p{L}+(?: (?-i:\p{Lu})\p{L}+(?=,))?"
    r"|(\p{L})\W+(?:like|for|wie|comme|de|di|como|van)\W+(?:in\W+)?\1\p{L}+)",
    regex.IGNORECASE,
)


@dataclass(frozen=True)
class _Item:
    start: int
    end: int
    word: str
    digits: int = 0
    is_letter: bool = False  # it spells one, as on the telephone


def find_digit_runs(text: str, language: str, least: int) -> Iterator[Span]:
    """Yields the start and end of each run of at least `least` digits."""
    items = [*_counted(list(_with_letters(text, _items(text, language)))), _Item(0, 0, "")]
    run, between = list[int](), 0
    for at, item in enumerate(items):
        if item.digits:
            run.append(at)
            between = 0
        elif item.is_letter:
            between = 0
        elif (between := between + 1) > _MOST_BRIDGES or not _is_bridge(text, item):
            if sum(items[each].digits for each in run) >= least:
                yield _with_outer_letters(items, run[0], run[-1])
            run = []


def _with_letters(text: str, items: Iterable[_Item]) -> Iterator[_Item]:
    """Makes one item of each letter that is spelled."""
    spelled, reached = {each.start(): each.end() for each in _SPELLED_LETTER.finditer(text)}, 0
    for item in items:
        if item.start in spelled and not item.digits:
            yield _Item(item.start, reached := spelled[item.start], "", is_letter=True)
        elif item.start >= reached or item.digits:
            yield replace(item, is_letter=item.word in _LETTER_NAMES)


def _with_outer_letters(items: Sequence[_Item], first: int, last: int) -> Span:
    """Adds the letters at a run's ends, except a lone word, as in "November 2024"."""
    start, end = first, last
    while start and items[start - 1].is_letter:
        start -= 1
    while items[end + 1].is_letter:
        end += 1
    letters = [each for each in items[start : end + 1] if each.is_letter]
    if len(letters) == 1 and letters[0].word:
        start, end = first, last
    return items[start].start, items[end].end


def _is_bridge(text: str, item: _Item) -> bool:
    """Letters may stand between the digits of a code, as in AB12CD34 or "1 2 C 3 4"."""
    is_letter = len(item.word) == 1 and item.word.isascii()
    in_code = item.word.isascii() and text[item.start - 1 : item.start].isdigit()
    return (
        item.word in _BRIDGES or is_letter or (in_code and text[item.end : item.end + 1].isdigit())
    )


def _items(text: str, language: str) -> Iterator[_Item]:
    """Yields the words, with each number as one item however many words spell it."""
    found = [_Item(each.start(), each.end(), _folded(each[0])) for each in _PIECE.finditer(text)]
    numbers, beginnings, at = *_number_words(language), 0
    while at < len(found):
        first, spelled, taken, digits = found[at], "", 1, _digits_in(found[at].word, language)
        for count, piece in enumerate(found[at : at + _LONGEST_NUMBER], 1):
            spelled += piece.word
            if spelled not in beginnings or _is_pause(text, found, at + count - 1, count):
                break
            if spelled in numbers:
                taken, digits = count, numbers[spelled]
        at += taken
        yield _Item(first.start, found[at - 1].end, first.word, digits)


def _is_pause(text: str, pieces: Sequence[_Item], index: int, count: int) -> bool:
    """Says whether punctuation ends a number before this piece, as in "twenty, one"."""
    return count > 1 and bool(text[pieces[index - 1].end : pieces[index].start].strip(" -"))


def _counted(items: list[_Item]) -> list[_Item]:
    """Gives digits to the words that are digits only next to others."""
    for order in range(len(items)), range(len(items) - 1, -1, -1):
        for index in order:
            item, around = items[index], items[max(index - 1, 0) : index + 2]
            if not item.digits and item.word in _BESIDE_NUMBERS and any(e.digits for e in around):
                items[index] = replace(item, digits=_BESIDE_NUMBERS[item.word])
            elif item.word in _SOUND_ALIKE and _is_among_digits(items, index):
                items[index] = replace(item, digits=1)
            elif item.word in _FIRST_NAMES and sum(bool(each.digits) for each in around) == 2:
                items[index] = replace(item, is_letter=True)
    return items


def _is_among_digits(items: Sequence[_Item], index: int) -> bool:
    """Says whether single digits stand on both sides of a word, or two of them on one side.

    It is also enough to have a long row of figures beside it, or to follow a spelled letter and
    come before a number.
    """
    if any(
        each.digits >= _DICTATED and each.word.isdigit()
        for each in items[max(index - 1, 0) : index + 2]
    ):
        return True
    if 0 < index < len(items) - 1 and items[index - 1].is_letter and items[index + 1].digits:
        return True
    single = {
        at - index
        for at in range(index - 2, index + 3)
        if 0 <= at < len(items) and items[at].digits == 1
    }
    return any(pair <= single for pair in ({-2, -1}, {-1, 1}, {1, 2}))


@functools.lru_cache(1 << 16)
def _digits_in(word: str, language: str) -> int:
    """Counts the digits of one word, which may join several numbers, as German words do."""
    if word.isnumeric():
        return len(word)
    if len(word) > _LONGEST_WORD:
        return 0
    numbers, most = _number_words(language)[0], {0: 0}
    for end in range(1, len(word) + 1):
        parts = (
            most[start] + numbers[word[start:end]] for start in most if word[start:end] in numbers
        )
        if fewest := min(parts, default=0):
            most[end] = fewest
    return most.get(len(word), 0)


@functools.cache
def _number_words(language: str) -> tuple[Mapping[str, int], frozenset[str]]:
    """Returns the count of digits for each spelled number, and every prefix of a spelling.

    The spellings are CLDR's, in every gender and case. English is spoken amid any language.
    """
    numbers = dict.fromkeys(_OTHER_DIGITS, 1)
    for code in {"en", {"tl": "fil", "zh": "zh_Hant"}.get(language, language), language}:
        with contextlib.suppress(ValueError):  # CLDR lacks this language
            numbers |= _spellings(RbnfEngine.for_language(code))
    numbers.pop("", None)
    return numbers, frozenset(word[:end] for word in numbers for end in range(1, len(word) + 1))


def _spellings(engine: RbnfEngine) -> dict[str, int]:
    def spell(number: int) -> set[str]:
        return set(engine.format_number(number).text_by_ruleset.values())

    found = {}
    for count, scale in itertools.product((1, 2, 5), (100, 1000, 10**6)):
        # The word for the scale by itself, as in "a thousand".
        for whole, first in itertools.product(spell(count * scale), spell(count)):
            found[whole] = found[whole.split()[-1].removeprefix(first)] = len(str(scale))
    found |= {spelled: len(str(number)) for number in range(1000) for spelled in spell(number)}
    return {"".join(map(_folded, _PIECE.findall(text))): digits for text, digits in found.items()}


def _folded(word: str) -> str:
    return unicodedata.normalize("NFKC", word).casefold().replace("\xad", "").strip("'")
