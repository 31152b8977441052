"""Scores the places where a line or a cue could break, and measures the width of text."""

import functools
import re
from typing import NamedTuple

import regex
from rich.cells import cell_len

from tapemill.text.words import ends_sentence, is_unspaced, term

_CLAUSE_END = re.compile(r"[,;:—–，、；：،]\W*$")  # noqa: RUF001

# A conjunction opens a clause. Both kinds of word belong with the word after them.
_CONJUNCTION_LISTS = {
    "de": "aber als dass denn oder sondern und weil wenn",
    "en": "after although and because before but if or since so that until when where "
    "which while who",
    "es": "aunque cuando donde o pero porque que si y",
    "fr": "car comme et mais ou où parce quand que qui si",
    "it": "che e ma o perché quando se",
    "nl": "als dat en maar of omdat want",
    "pt": "e mas onde ou porque quando que se",
}
_FUNCTION_WORD_LISTS = {
    "de": "am an auf aus bei das dem den der des die ein eine einem einen einer für im in mit von "
    "zu zum zur",
    "en": "a an at between by dr during for from he her his i in into is its mr mrs ms my of on "
    "our she the their they through to very was we with your",
    "es": "a al con de del el en la las lo los mi para por se su un una",
    "fr": "à au aux ce dans de des du elle en il je la le les ne par pour sur un une",
    "it": "a con da del della di gli i il in la le lo per un una",
    "nl": "aan de een het in met op te van voor",
    "pt": "a ao as com da de do em na no o os para por um uma",
}
_PARTICLE = re.compile("[はがをにでとものへ的了]$")
_SPACING_MARK = regex.compile(r"\p{Mc}")
_SCRIPTS = re.compile("([\u3040-\u309f])|([\u30a0-\u30ff])|.", re.DOTALL)


def _word_sets(lists: dict[str, str]) -> dict[str | None, frozenset[str]]:
    return {language: frozenset(words.split()) for language, words in lists.items()}


_CONJUNCTIONS, _FUNCTION_WORDS = _word_sets(_CONJUNCTION_LISTS), _word_sets(_FUNCTION_WORD_LISTS)


class _Traits(NamedTuple):
    punctuated: bool
    ends_unspaced: bool
    conjunction: bool
    function_word: bool
    name: bool


@functools.lru_cache(1 << 14)
def _traits(word: str, language: str | None) -> _Traits:
    plain = term(word)
    return _Traits(
        punctuated=not word[-1:].isalnum(),
        ends_unspaced=is_unspaced(plain[-1:]),
        conjunction=plain in _CONJUNCTIONS.get(language, ()),
        function_word=plain in _FUNCTION_WORDS.get(language, ()),
        name=word.strip()[:1].isupper() and language != "de",
    )


def break_cost(before: str, after: str, pause: float, language: str | None) -> float:
    """Returns the cost of a break between two words, which a `pause` in seconds lowers.

    It is 0 after a sentence, about 5 between ordinary words, and 10 between two that belong
    together.
    """
    first, second = _traits(before, language), _traits(after, language)
    if first.punctuated and ends_sentence(before, after):
        return 0
    if first.punctuated and _CLAUSE_END.search(before):
        cost = 1.5
    elif first.ends_unspaced and is_unspaced(after):
        cost = 2 if after[:1].isspace() else _unspaced_break_cost(before, after)
    elif first.conjunction or first.function_word:
        cost = 10
    elif second.conjunction:
        cost = 3
    elif first.name and second.name:
        cost = 8
    else:
        cost = 4 if second.function_word else 6
    return cost / (1 + 3 * pause)


def _unspaced_break_cost(before: str, after: str) -> float:
    """Returns the cost of a break in text without spaces, using no dictionary.

    A Japanese phrase ends in hiragana and a loan word is all katakana, so a break before hiragana
    or inside katakana costs the most.
    """
    scripts = [match.lastindex for match in _SCRIPTS.finditer(before[-1] + after[0])]
    if scripts[1] == 1 or scripts == [2, 2]:
        return 10
    return 3 if _PARTICLE.search(before) else 5 if scripts[0] == 1 else 7


def width(text: str) -> int:
    """Returns the width in Latin letters. A Chinese character takes two, and an accent none."""
    if text.isascii():
        return len(text)
    # A terminal gives no cell to the vowel signs of Hindi or Tamil, but they take room in a cue.
    return cell_len(text) + len(_SPACING_MARK.findall(text))
