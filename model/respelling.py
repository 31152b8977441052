"""Proposes a glossary's terms for words that sound like them, and keeps those that were said.

The model scores each proposal against its own text. A term wins if the model finds it nearly as
likely, as a rare word loses most of that comparison by being rare, and not by its sound.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from tapemill.model.whisper.token_words import Vocabulary, split_words
from tapemill.text.glossary import Glossary, sound_of
from tapemill.text.words import split_text

REPEATED = 3  # times the allowance; see `choose`

_LEAST_LIKENESS = 0.8
_SURE = math.log(0.97)
_LEAST_ALLOWANCE, _MOST_PROPOSALS = 2, 16  # in a window; each costs a pass of the decoder
_PHRASE = re.compile(r"( ?)([^.?!。？！]+?)(['’]s)?")  # noqa: RUF001
_LONGEST_ACRONYM, _LONGEST_ENDING = 5, 2  # letters
_USUAL_TERMS = 2000


class Encoder(Vocabulary, Protocol):
    def encode(self, text: str, /) -> list[int]: ...


@dataclass(frozen=True)
class Respelling:
    """Has `tokens` take the place of the model's own, from `start` to `stop`."""

    start: int
    stop: int
    tokens: tuple[int, ...]
    replaced: tuple[int, ...]
    allowance: float  # how many nats less likely the model may find them

    @property
    def growth(self) -> int:
        """How many tokens longer the text becomes."""
        return len(self.tokens) - len(self.replaced)

    def overlaps(self, other: "Respelling") -> bool:
        return self.start < other.stop and other.start < self.stop


def propose(
    glossary: Glossary, encoder: Encoder, tokens: Sequence[int], logprobs: Sequence[float]
) -> list[Respelling]:
    """Returns the most promising proposals, from the end of the text to its start."""
    phrases = list(_doubtful_phrases(glossary, encoder, tokens, logprobs))
    pairs = glossary.similar([match[2] for _, match in phrases], _LEAST_LIKENESS)
    by_size = max(math.log(max(glossary.size, 1) / _USUAL_TERMS), 0) / 2  # more match by chance
    found, seen = [], defaultdict[str, list[range]](list)
    for index, term, likeness in sorted(pairs, key=lambda p: (-p[2], len(phrases[p[0]][0]))):
        span, match = phrases[index]
        # A term must not swallow a word beside the ones that it is most like.
        if any(each[0] in span and each[-1] in span for each in seen[term]):
            continue
        seen[term].append(span)
        allowance = _allowance(term, match[2], len(span), likeness) - by_size
        if allowance >= _LEAST_ALLOWANCE and not _drops_a_term(glossary, term, match[2]):
            text = f"{match[1]}{_cased(term, match[2])}{match[3] or ''}"
            new = tuple(encoder.encode(text))
            if encoder.bytes_of(new) == text.encode():  # its vocabulary has every letter
                old = tuple(tokens[span.start : span.stop])
                found.append(Respelling(span.start, span.stop, new, old, allowance))
    found.sort(key=lambda each: -each.allowance)
    return sorted(found[:_MOST_PROPOSALS], key=lambda each: -each.start)


def choose(proposals: Sequence[Respelling], losses: Sequence[float]) -> list[int]:
    """Returns the winners' indices, given how many nats less likely each is than the own text.

    A model repeats its own misspelling with confidence, so a change that wins once gets more
    allowance wherever else it is proposed.
    """
    pairs = list(zip(proposals, losses, strict=True))
    won = {(each.replaced, each.tokens) for each, loss in pairs if loss < each.allowance}
    margins = [
        each.allowance * (REPEATED if (each.replaced, each.tokens) in won else 1) - loss
        for each, loss in pairs
    ]
    chosen: list[int] = []
    for index in sorted(range(len(margins)), key=lambda index: -margins[index]):
        if margins[index] > 0 and not any(proposals[index].overlaps(proposals[n]) for n in chosen):
            chosen.append(index)
    return sorted(chosen)


def _doubtful_phrases(
    glossary: Glossary, encoder: Encoder, tokens: Sequence[int], logprobs: Sequence[float]
) -> Iterator[tuple[range, re.Match[str]]]:
    words = [word.spoken for word in split_words(encoder, tokens)]
    for number, first in enumerate(words):
        start = first.start - (encoder.bytes_of(tokens[first.start - 1 : first.start]) == b" ")
        for last in words[number : number + glossary.most_words]:
            pieces = [encoder.bytes_of([token]) for token in tokens[start : last.stop]]
            match = _PHRASE.fullmatch(b"".join(pieces).decode(errors="ignore"))
            is_doubtful = math.fsum(logprobs[start : last.stop]) < _SURE
            if match and all(pieces) and is_doubtful and match[2] not in glossary:
                yield range(start, last.stop), match


def _allowance(term: str, written: str, tokens: int, likeness: float) -> float:
    """Allows more for a long, close match to a word that the model had to piece together.

    The weights were fitted on English, for small and Parakeet together.
    """
    shorter, longer = sorted([term.casefold(), written.casefold()], key=len)
    if longer.startswith(shorter) and len(longer) - len(shorter) <= _LONGEST_ENDING:
        return 0  # the model knows the word, and is the better judge of a plural or a tense
    pieces = min(max(tokens - len(split_text(written)), 0), 2)
    is_name = pieces > 0 and written[0].isupper()
    letters = min(len(sound_of(term)), 10)
    return 25 * (likeness - 1) + 0.75 * letters + pieces - 1 + 4 * is_name


def _drops_a_term(glossary: Glossary, term: str, written: str) -> bool:
    words = (word.strip(" ,").casefold() for word in split_text(written))
    return any(word in glossary and word not in term.casefold().split() for word in words)


def _cased(term: str, written: str) -> str:
    """Returns a term as it would stand in the text, if its list does not show that."""
    if term.isupper() and len(term) > _LONGEST_ACRONYM:
        term = term.lower()
    return term[0].upper() + term[1:] if term.islower() and written[0].isupper() else term
