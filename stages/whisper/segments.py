"""Groups one window's words into segments, and moves their times into the recording's."""

import itertools
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from tapemill.model.whisper.decoding.fallback import DecodingResult
from tapemill.stages.whisper.postprocess.aligned_words import AlignedWord
from tapemill.stages.whisper.second_pass import WindowWords
from tapemill.text.words import ends_sentence
from tapemill.types import SAMPLE_RATE, Span

_SHORTEST_WORD = SAMPLE_RATE // 100
_LONGEST_PAUSE = 2 * SAMPLE_RATE  # within a segment


@dataclass(frozen=True)
class TimedWord:
    text: str  # with the space before it, if any
    start: int
    end: int
    probability: float
    speaker: str | None = None


@dataclass(frozen=True)
class Segment:
    words: tuple[TimedWord, ...]
    tokens: tuple[int, ...]
    avg_logprob: float
    language: str
    decoded: DecodingResult | None  # of its window; None for a person's text
    flags: tuple[str, ...] = ()  # of a person's text

    @property
    def text(self) -> str:
        return "".join(word.text for word in self.words).strip()

    @property
    def speaker(self) -> str | None:
        return self.words[0].speaker

    def spoken_by(self, speaker: str | None) -> "Segment":
        return replace(self, words=tuple(replace(word, speaker=speaker) for word in self.words))


def make_segments(
    found: WindowWords,
    spans: Sequence[Span],
    attribute: Callable[[Sequence[Span]], Sequence[str | None]] | None = None,
) -> list[Segment]:
    """Ends a segment at a timestamp, a splice or a long pause, and with a sentence or a pass.

    `attribute` gives the speakers of a sentence's words. A segment ends where they change too.
    """
    if not (words := found.words):
        return []
    places = to_recording_time([(word.start, word.end) for word in words], spans)
    breaks = [
        index
        for index in range(1, len(words))
        if places[index - 1][0] != places[index][0] or _are_apart(words[index - 1], words[index])
    ]
    times, speakers = [when for _, when in places], list[str | None]()
    for first, last in itertools.pairwise([0, *breaks, len(words)]):
        speakers += attribute(times[first:last]) if attribute else [None] * (last - first)
    changes = (index for index in range(1, len(words)) if speakers[index - 1] != speakers[index])
    breaks = sorted({*breaks, *changes})
    timed = [
        TimedWord(word.text, *when, word.probability, speaker)
        for word, when, speaker in zip(words, times, speakers, strict=True)
    ]
    return [
        Segment(
            words=tuple(timed[first:last]),
            tokens=tuple(token for word in words[first:last] for token in word.tokens),
            avg_logprob=statistics.fmean(each for w in words[first:last] for each in w.logprobs),
            language=found.passes[words[first].pass_index].text.language,
            decoded=found.passes[words[first].pass_index].result,
        )
        for first, last in itertools.pairwise([0, *breaks, len(words)])
    ]


def _are_apart(word: AlignedWord, after: AlignedWord) -> bool:
    if word.pass_index != after.pass_index or word.phrase != after.phrase:
        return True
    aligned = word.focus is not None  # or there is no telling when a sentence ends
    paused = after.start - word.end > _LONGEST_PAUSE
    return aligned and (paused or ends_sentence(word.text, after.text))


def to_recording_time(times: Sequence[Span], spans: Sequence[Span]) -> list[tuple[int, Span]]:
    """Maps each time in the window to the span that holds most of it, and to the recording.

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
