"""Turns one window's tokens into segments and words, and moves their times into the recording's."""

import itertools
import re
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tapemill.model.alignment import Alignment
from tapemill.model.decoding.attempts import Decoded
from tapemill.model.shapes import FRAME_SAMPLES, SAMPLE_RATE
from tapemill.model.tokenizer import Tokenizer
from tapemill.model.words import split_words
from tapemill.stages.nouns import Span

_SHORTEST_WORD = SAMPLE_RATE // 100
_SENTENCE_END = re.compile(r"[.?!…。？！؟।]['\"”’»」』)]*\s*$")  # noqa: RUF001
_ABBREVIATION = re.compile(r"\W*(Mr|Mrs|Ms|Dr|Prof|St|Sr|Sra|Jr|Mme|Nr|vs|[A-HJ-Z]|(\w\.)+\w)\.")


@dataclass(frozen=True)
class TimedWord:
    text: str  # with the space before it, if any
    start: int
    end: int
    probability: float


@dataclass(frozen=True)
class Segment:
    words: tuple[TimedWord, ...]
    tokens: tuple[int, ...]
    avg_logprob: float

    @property
    def text(self) -> str:
        return "".join(word.text for word in self.words).strip()


def make_segments(
    tokenizer: Tokenizer, decoded: Decoded, alignment: Alignment | None, spans: Sequence[Span]
) -> list[Segment]:
    """A segment ends at a timestamp, at a splice, and with a sentence.

    Without an alignment, tokens are spread evenly between the timestamps, and sentences stay
    together as there is no telling when they end.
    """
    kept = [index for index, token in enumerate(decoded.tokens) if token < tokenizer.end]
    tokens = [decoded.tokens[index] for index in kept]
    logprobs = [decoded.logprobs[index] for index in kept]
    words = split_words(tokenizer, tokens)
    if not words:
        return []
    if alignment:
        starts, ends = alignment.starts[:-1], alignment.starts[1:]
        times = [
            (start * FRAME_SAMPLES, end * FRAME_SAMPLES)
            for start, end in zip(starts, ends, strict=True)
        ]
    else:
        times = _spread(tokenizer, decoded.tokens, sum(end - start for start, end in spans))
    probabilities = alignment.probabilities if alignment else np.exp(logprobs).tolist()
    places = place([(times[w.spoken[0]][0], times[w.spoken[-1]][1]) for w in words], spans)

    # Timestamps before a word: its index among all tokens, less its index among text tokens.
    phrases = [kept[word.spoken[0]] - word.spoken[0] for word in words]
    breaks = [
        index
        for index in range(1, len(words))
        if (phrases[index], places[index][0]) != (phrases[index - 1], places[index - 1][0])
        or (alignment and _ends_sentence(words[index - 1].text, words[index].text))
    ]
    timed = [
        TimedWord(word.text, *when, statistics.fmean(probabilities[i] for i in word.spoken))
        for word, (_, when) in zip(words, places, strict=True)
    ]
    segments = []
    for first, last in itertools.pairwise([0, *breaks, len(words)]):
        own = slice(words[first].tokens.start, words[last - 1].tokens.stop)
        segments.append(
            Segment(tuple(timed[first:last]), tuple(tokens[own]), statistics.fmean(logprobs[own]))
        )
    return segments


def place(times: Sequence[Span], spans: Sequence[Span]) -> list[tuple[int, Span]]:
    """For each time in the window, the span that holds most of it and its time in the recording.

    The results have a length, are in order, do not overlap, and never cross a splice.
    """
    edges = np.cumsum([0, *(end - start for start, end in spans)])
    starts, ends = np.array(times).T[:, :, None]
    overlaps = np.minimum(ends + 1, edges[1:]) - np.maximum(starts, edges[:-1])
    homes = np.maximum.accumulate(overlaps.argmax(axis=1))
    placed = []
    for home, (first, last) in enumerate(spans):
        shift = first - int(edges[home])
        own = [times[index] for index in np.flatnonzero(homes == home).tolist()]
        least, reached = min(_SHORTEST_WORD, (last - first) // max(len(own), 1)), first
        for number, (start, end) in enumerate(own):
            latest = last - (len(own) - 1 - number) * least  # leaves room for the words after it
            start = min(max(start + shift, reached), latest - least)
            reached = min(max(end + shift, start + least), latest)
            placed.append((home, (start, reached)))
    return placed


def _spread(tokenizer: Tokenizer, tokens: Sequence[int], length: int) -> list[Span]:
    runs = [list(run) for _, run in itertools.groupby(tokens, lambda token: token < tokenizer.end)]
    times: list[Span] = []
    for number, run in enumerate(runs):
        if run[0] < tokenizer.end:
            start = (
                (runs[number - 1][-1] - tokenizer.first_timestamp) * FRAME_SAMPLES if number else 0
            )
            end = length
            if number + 1 < len(runs):
                end = min((runs[number + 1][0] - tokenizer.first_timestamp) * FRAME_SAMPLES, length)
            times += itertools.pairwise(
                np.linspace(min(start, end), end, len(run) + 1, dtype=int).tolist()
            )
    return times


def _ends_sentence(word: str, following: str) -> bool:
    if _ABBREVIATION.fullmatch(word) or following.lstrip()[:1].islower():
        return False
    return bool(_SENTENCE_END.search(word))
