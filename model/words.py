"""Groups text tokens into written words."""

import codecs
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from tapemill.model.tokenizer import Tokenizer

# Thai, Lao, Tibetan, Burmese, Khmer, kana and Han: scripts written without spaces.
_UNSPACED = re.compile(
    "[\u0e00-\u0fff\u1000-\u109f\u1780-\u17ff\u3005-\u3007\u3040-\u30ff\u3400-\u9fff"
    "\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff]"
)
_OPENING = "¿¡"  # besides Unicode's opening brackets and quotation marks


@dataclass(frozen=True)
class Word:
    text: str  # with the space before it and its punctuation, so that words join into the text
    tokens: range  # indices of all its tokens
    spoken: range  # those without the punctuation around it, which tends to take the pauses


def split_words(tokenizer: Tokenizer, tokens: Sequence[int]) -> list[Word]:
    words: list[Word] = []
    held: Word | None = None  # marks that wait for the word that they open
    for unit in _units(tokenizer, tokens):
        if not _is_spoken(unit.text):
            if held or not words or _opens(unit.text):
                held = _join(held, unit) if held else unit
            else:
                words[-1] = _join(words[-1], unit)
            continue
        if held:
            unit, held = _join(held, unit), None
        if words and not _starts_word(words[-1].text, unit.text):
            words[-1] = _join(words[-1], unit)
        else:
            words.append(unit)
    if held and words:
        words[-1] = _join(words[-1], held)
    return words


def join_texts(texts: Iterable[str]) -> str:
    """With a space between each two, unless both are in a script that has none."""
    parts: list[str] = []
    for text in texts:
        touching = not parts or (is_unspaced(term(parts[-1])[-1:]) and is_unspaced(text))
        parts += [text] if touching else [" ", text]
    return "".join(parts)


def is_unspaced(text: str) -> bool:
    """Whether it starts in a script that is written without spaces."""
    return bool(_UNSPACED.match(term(text)))


def term(word: str) -> str:
    """The form to search by: case-folded, without punctuation."""
    folded = unicodedata.normalize("NFKC", word).casefold()
    return "".join(char for char in folded if unicodedata.category(char)[0] not in "PZC")


def _units(tokenizer: Tokenizer, tokens: Sequence[int]) -> Iterator[Word]:
    """The shortest runs of tokens that are whole characters. Stray bytes are dropped."""
    decoder = codecs.getincrementaldecoder("utf-8")("ignore")
    text, first = "", 0
    for index, token in enumerate(tokens):
        text += decoder.decode(tokenizer.bytes_of([token]), final=index == len(tokens) - 1)
        if not decoder.getstate()[0]:
            span = range(first, index + 1)
            yield Word(text, span, span if _is_spoken(text) else range(0))
            text, first = "", index + 1


def _is_spoken(text: str) -> bool:
    return any(unicodedata.category(char)[0] in "LNM" for char in text)


def _opens(marks: str) -> bool:
    """A mark after a space opens a word, unless it is one that French closes with there."""
    mark = marks.strip()[:1]
    if not mark:
        return bool(marks)
    if mark in _OPENING or unicodedata.category(mark) == "Ps":
        return True
    return marks[0].isspace() and mark not in "?!:;.,%»…"


def _starts_word(before: str, text: str) -> bool:
    if text[0].isspace() or before[-1].isspace():
        return True
    if unicodedata.category(text[0])[0] == "M":
        return False
    return is_unspaced(term(before)[-1:]) or is_unspaced(text)


def _join(first: Word, second: Word) -> Word:
    spans = [span for span in (first.spoken, second.spoken) if span] or [range(0)]
    tokens = range(first.tokens.start, second.tokens.stop)
    return Word(first.text + second.text, tokens, range(spans[0].start, spans[-1].stop))
