"""Groups text tokens into written words."""

import bisect
import codecs
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

from tapemill.text.scripts import is_spoken
from tapemill.text.words import word_gaps


class Vocabulary(Protocol):
    def bytes_of(self, tokens: Sequence[int], /) -> bytes: ...


@dataclass(frozen=True)
class WordTokens:
    text: str  # includes its leading space and punctuation, so words concatenate to the text
    tokens: range  # indices of all its tokens
    spoken: range  # the same without leading and trailing punctuation, which absorbs pauses


def split_words(tokenizer: Vocabulary, tokens: Sequence[int]) -> list[WordTokens]:
    """Groups tokens into words. Only tokens have times, so words that share one stay together."""
    units = list(_units(tokenizer, tokens))
    text = "".join(unit.text for unit in units)
    if not is_spoken(text):
        return []
    edges = [0, *itertools.accumulate(len(unit.text) for unit in units)]
    cuts = [0]
    for earliest, best, latest in word_gaps(text):
        between = range(bisect.bisect_left(edges, earliest), bisect.bisect_right(edges, latest))
        if between:
            cuts.append(min((abs(edges[index] - best), index) for index in between)[1])
    return [_join(units[first:last]) for first, last in itertools.pairwise([*cuts, len(units)])]


def split_compound(
    tokenizer: Vocabulary,
    tokens: Sequence[int],
    word: WordTokens,
    are_apart: Callable[[int, int], bool],
) -> list[WordTokens]:
    """Splits a number or a hyphenated word between each two of its tokens that `are_apart`."""
    units = list(_units(tokenizer, tokens[word.tokens.start : word.tokens.stop], word.tokens.start))
    spoken, cuts = [index for index, unit in enumerate(units) if unit.spoken], [0]
    for one, other in itertools.pairwise(spoken):
        seam = units[one].text[-1] + "".join(each.text for each in units[one + 1 : other])
        is_seam = any(char.isdigit() or char == "-" for char in seam + units[other].text[0])
        if is_seam and are_apart(units[one].tokens[-1], units[other].tokens[0]):
            cuts.append(other)
    parts = [_join(units[first:last]) for first, last in itertools.pairwise([*cuts, len(units)])]
    if len(parts) == 1:
        return [word]
    later = (replace(part, text=f" {part.text.strip('- ')}") for part in parts[1:])
    return [replace(parts[0], text=parts[0].text.rstrip("-")), *later]


def _units(tokenizer: Vocabulary, tokens: Sequence[int], offset: int = 0) -> Iterator[WordTokens]:
    """Yields the shortest runs of tokens that form whole characters. Stray bytes are dropped."""
    decoder = codecs.getincrementaldecoder("utf-8")("ignore")
    text, first = "", 0
    for index, token in enumerate(tokens):
        text += decoder.decode(tokenizer.bytes_of([token]), final=index == len(tokens) - 1)
        if not decoder.getstate()[0]:
            span = range(offset + first, offset + index + 1)
            yield WordTokens(text, span, span if is_spoken(text) else range(0))
            text, first = "", index + 1


def _join(units: Sequence[WordTokens]) -> WordTokens:
    spoken = [unit.spoken for unit in units if unit.spoken]
    tokens = range(units[0].tokens.start, units[-1].tokens.stop)
    return WordTokens(
        "".join(unit.text for unit in units), tokens, range(spoken[0].start, spoken[-1].stop)
    )
