"""Proposes a glossary's terms for words that sound like them, and keeps those that were said.

The model scores each proposal against its own text. A term wins if the model finds it nearly as
likely, as a rare word loses most of that comparison by being rare, and not by its sound.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from tapemill.model.whisper.token_words import Vocabulary, split_words
from tapemill.text.frequencies import zipf
from tapemill.text.glossary import Glossary, sound_of
from tapemill.text.words import split_text

REPEATED = 3  # times the allowance; see `choose`

_LEAST_LIKENESS, _CLOSE = 0.7, 0.8
_SURE = math.log(0.97)
_MOST_PROPOSALS = 16  # in a window; each costs a pass of the decoder
_PHRASE = re.compile(r"( ?)([^.?!。？！]+?)(['’]s)?")  # noqa: RUF001
_LONGEST_ACRONYM, _LONGEST_ENDING = 5, 2  # letters
_USUAL_TERMS = 2000
_RAREST = 1.5  # on the Zipf scale; below it, counts are too small to tell terms apart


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


class _Phrase(NamedTuple):
    span: range
    space: str
    text: str
    possessive: str
    logprob: float


def propose(
    glossary: Glossary,
    language: str,
    encoder: Encoder,
    tokens: Sequence[int],
    logprobs: Sequence[float],
) -> list[Respelling]:
    """Returns the most promising proposals, from the end of the text to its start."""
    phrases = list(_phrases(glossary, encoder, tokens, logprobs))
    pairs = glossary.similar([phrase.text for phrase in phrases], _LEAST_LIKENESS)
    by_size = math.log(max(glossary.size / _USUAL_TERMS, 1))  # each of more terms is less likely
    found, seen = [], defaultdict[str, list[range]](list)
    for index, term, likeness in sorted(pairs, key=lambda p: (-p[2], len(phrases[p[0]].span))):
        span, space, written, possessive, logprob = phrase = phrases[index]
        # A term must not swallow a word beside the ones that it is most like.
        if any(each[0] in span and each[-1] in span for each in seen[term]):
            continue
        seen[term].append(span)
        if logprob >= _SURE or _is_settled(glossary, term, written):
            continue
        allowance = _allowance(term, phrase, likeness, language) - by_size
        least_loss = logprob - math.log(-math.expm1(logprob))  # if the term had all the rest
        if allowance > max(least_loss, 0):
            text = f"{space}{_cased(term, written)}{possessive}"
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


def _phrases(
    glossary: Glossary, encoder: Encoder, tokens: Sequence[int], logprobs: Sequence[float]
) -> Iterator[_Phrase]:
    words = [word.spoken for word in split_words(encoder, tokens)]
    pieces = [encoder.bytes_of([token]) for token in tokens]
    for number, first in enumerate(words):
        start = first.start - (pieces[first.start - 1 : first.start] == [b" "])
        for last in words[number : number + glossary.most_words]:
            own, logprob = pieces[start : last.stop], math.fsum(logprobs[start : last.stop])
            match = _PHRASE.fullmatch(b"".join(own).decode(errors="ignore"))
            if match and all(own):
                yield _Phrase(range(start, last.stop), match[1], match[2], match[3] or "", logprob)


def _allowance(term: str, phrase: _Phrase, likeness: float, language: str) -> float:
    """Allows more for a long, close match, and less for what is a common word already.

    A list raises a term's chance from its frequency in the language, so a term that is ten times
    rarer gets ln 10 more. The other weights were fitted on English, for small and Parakeet.
    """
    is_name = phrase.text[0].isupper() and len(phrase.span) > len(split_text(phrase.text))
    by_sound = 25 * (likeness - 1) + min(len(sound_of(term)), 10)
    common = zipf(phrase.text, language) + math.log(10) * max(zipf(term, language), _RAREST)
    return max(6 + by_sound + 4 * is_name - common, 1 if likeness >= _CLOSE else 0)


def _is_settled(glossary: Glossary, term: str, written: str) -> bool:
    """Says whether the model has written this term already, perhaps inflected, or another one.

    The model is the better judge of a plural or a tense, and the words beside a term were said.
    """
    term, written = term.casefold(), written.casefold()
    if term in written or (
        term.startswith(written) and len(term) - len(written) <= _LONGEST_ENDING
    ):
        return True
    words = (word.strip(" ,") for word in split_text(written))
    return written in glossary or any(word in glossary and word not in term for word in words)


def _cased(term: str, written: str) -> str:
    """Returns a term as it would stand in the text, if its list does not show that."""
    if term.isupper() and len(term) > _LONGEST_ACRONYM:
        term = term.lower()
    return term[0].upper() + term[1:] if term.islower() and written[0].isupper() else term
