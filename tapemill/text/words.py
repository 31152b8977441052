"""A timed word and a segment, whoever wrote them, and how text splits into words."""

import itertools
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from tapemill.text.scripts import UNSPACED, is_spoken, pieces

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ufffe\uffff]")
_UNSPACED = re.compile(f"[{UNSPACED}]")
_OPENING = "¿¡"  # besides Unicode's opening brackets
_CLOSING = "?!:;.,%‰°»…"  # French puts a space before these
# These separate two words even without a space. Other marks, as in f**k, do not.
_SEPARATOR = re.compile(
    r"\s|--|\.\.|[\u2014\u2026\u3000-\u303f\u30fb\uff01\uff08-\uff0c\uff1a-\uff1f]"
)
# Matches a Thai or Lao consonant that ends the syllable before it, as no vowel follows it.
_FINAL_CONSONANT = re.compile(
    "(?<=[\u0e01-\u0e4e\u0e81-\u0ece])[\u0e01-\u0e2e\u0e81-\u0eae]"
    "(?![\u0e01-\u0e3a\u0e47-\u0e4e\u0e81-\u0ebd\u0ec8-\u0ece])"
)
_SENTENCE_END = re.compile(r"[.?!…。？！؟।]['\"”’»」』)]*\s*$")  # noqa: RUF001
_ABBREVIATION = re.compile(r"\W*(Mr|Mrs|Ms|Dr|Prof|St|Sr|Sra|Jr|Mme|Nr|vs|[A-HJ-Z]|(\w\.)+\w)\.")


@dataclass(frozen=True, slots=True)
class Word:
    text: str  # with its punctuation, and the space before it, if any
    start: int  # samples
    end: int
    probability: float = 1.0
    speaker: str | None = None


@dataclass(frozen=True, slots=True)
class Scores:
    """What a model says of a segment. It has tokens for each word as the model wrote it."""

    tokens: tuple[tuple[int, ...], ...] = ()
    logprobs: tuple[tuple[float, ...], ...] = ()
    no_speech_prob: float = 0.0
    compression_ratio: float = 1.0
    temperature: float = 0.0
    model: str | None = None


@dataclass(frozen=True, slots=True)
class Segment:
    """A sentence, or as much of one as a speaker says without a long pause."""

    words: tuple[Word, ...]
    language: str
    flags: tuple[str, ...] = ()
    scores: Scores | None = None  # None for a person's text

    @property
    def text(self) -> str:
        return "".join(word.text for word in self.words).strip()

    @property
    def speaker(self) -> str | None:
        return self.words[0].speaker

    @property
    def tokens(self) -> tuple[int, ...]:
        return tuple(itertools.chain(*self.scores.tokens)) if self.scores else ()

    @property
    def logprobs(self) -> tuple[float, ...]:
        return tuple(itertools.chain(*self.scores.logprobs)) if self.scores else ()

    def spoken_by(self, speaker: str | None) -> "Segment":
        return replace(self, words=tuple(replace(word, speaker=speaker) for word in self.words))

    def cut(self, words: slice) -> "Segment":
        """Returns some of its words with their tokens, so it must not have been respelled."""
        own = self.scores
        scores = own and replace(own, tokens=own.tokens[words], logprobs=own.logprobs[words])
        return replace(self, words=self.words[words], scores=scores)


def split_text(text: str) -> list[str]:
    """Splits text into words, each with the space before it and with its punctuation."""
    cuts = [0, *(best for _, best, _ in word_gaps(text)), len(text)]
    return [text[start:end] for start, end in itertools.pairwise(cuts)]


def join_texts(texts: Iterable[str]) -> str:
    """Joins texts with spaces, except between two that are in a script without spaces."""
    parts: list[str] = []
    for text in texts:
        touching = not parts or (is_unspaced(text) and is_unspaced(term(parts[-1])[-1:]))
        parts += [text] if touching else [" ", text]
    return "".join(parts)


def is_unspaced(text: str) -> bool:
    """Says whether the text starts in a script that is written without spaces."""
    return not text.isascii() and bool(_UNSPACED.match(term(text)))


def ends_sentence(word: str, following: str) -> bool:
    if not _SENTENCE_END.search(word):
        return False
    return not (_ABBREVIATION.fullmatch(word) or following.lstrip()[:1].islower())


def term(word: str) -> str:
    """Returns the form of a word that is used for searching: case-folded, without punctuation."""
    folded = unicodedata.normalize("NFKC", word).casefold()
    return "".join(char for char in folded if unicodedata.category(char)[0] not in "PZC")


def word_gaps(text: str) -> Iterator[tuple[int, int, int]]:
    """Yields offsets for each two words: the first's end, the best cut, and the second's start."""
    spoken = [(start, end) for start, end in pieces(text) if is_spoken(text[start])]
    for (before, end), (start, _) in itertools.pairwise(spoken):
        apart = _UNSPACED.match(text, before) or _UNSPACED.match(text, start)
        if (apart and not _FINAL_CONSONANT.match(text, start)) or _SEPARATOR.search(
            text, end, start
        ):
            yield (
                end,
                next(
                    (i for i in range(end, start) if _belongs_to_next_word(text, i, start)), start
                ),
                start,
            )


def _belongs_to_next_word(text: str, place: int, word: int) -> bool:
    """Says whether the character at `place` belongs to the word that starts at `word`."""
    mark, touches = text[place], not any(map(str.isspace, text[place + 1 : word]))
    kind = unicodedata.category(mark)
    if mark.isspace():
        following = text[place + 1]
        unit = text[place - 1].isdigit() and unicodedata.category(following) == "Sc"  # 5 €
        return touches or not (following in _CLOSING or unit)
    if mark in _OPENING or kind == "Ps":
        return True
    if mark == '"':
        return touches and text.count('"', 0, place) % 2 == 0
    return touches and (kind == "Pi" or (kind == "Sc" and text[word].isdigit()))


def without_controls(text: str) -> str:
    """Puts a space for each character that would break a line, or that XML does not allow."""
    return _CONTROL.sub(" ", text)
