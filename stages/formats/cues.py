"""Cuts timed words into subtitle cues. Times here count milliseconds."""

import bisect
import itertools
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from tapemill.configs.settings import Subtitles
from tapemill.model.words import split_text
from tapemill.stages.formats.breaks import break_cost, width
from tapemill.stages.formats.result import Segment, Transcription

# Prices, against those of breaks.py.
_CUE = 2.5  # one more
_END = 1.5  # times that of the break where a cue ends
_HURRY = 15  # a cue with no time to be read
_ASTRIDE = 3  # a sentence's end inside a cue
_SCRAP = 3  # a cue with a few letters of a sentence
_UNEVEN = 24  # times the square of a line's share of the room over or under an even one

_LINGER = 1500  # the longest that a cue outlasts its words, for the sake of reading
_FLASH = 100  # the least that a cue gets, when two speakers leave no time for both
_LATEST = 1500  # a cue waits no longer than this for another speaker's to be read


@dataclass(frozen=True)
class Piece:
    """A word."""

    text: str  # with the space before it, if any
    start: int
    end: int


@dataclass(frozen=True)
class Cue:
    start: int
    end: int
    lines: tuple[Sequence[Piece], ...]
    speaker: str | None

    @property
    def size(self) -> int:
        return sum(width(word.text) for line in self.lines for word in line)


def make_cues(result: Transcription, seconds: float, limits: Subtitles, named: bool) -> list[Cue]:
    """In order and never overlapping. If `named`, a first line has room for `Speaker: `."""
    channels: dict[tuple[int | None, str | None], list[Piece]] = defaultdict(list)
    for segment in result["segments"]:
        channels[segment.get("channel"), segment.get("speaker")] += _pieces(segment)
    pause, cues = round(1000 * limits.max_pause), list[Cue]()
    runs = [(key[1], run) for key, words in channels.items() for run in _runs(words, pause)]
    entries = sorted(run[0].start for _, run in runs)
    for speaker, run in runs:
        indent = width(f"{speaker}: ") if speaker and named else 0
        cut = _Run(run, limits, result["language"], indent).cut(entries)
        cues += (Cue(each[0][0].start, each[-1][-1].end, each, speaker) for each in cut)
    return _scheduled(sorted(cues, key=lambda cue: cue.start), int(1000 * seconds), limits)


def _pieces(segment: Segment) -> list[Piece]:
    """A segment without word times shares its time among its words, by their length."""
    if words := segment.get("words"):
        return [Piece(w["word"], round(1000 * w["start"]), round(1000 * w["end"])) for w in words]
    texts, length = split_text(segment["text"]), segment["end"] - segment["start"]
    edges = [
        round(1000 * (segment["start"] + length * done / max(len(segment["text"]), 1)))
        for done in itertools.accumulate(map(len, texts), initial=0)
    ]
    return [Piece(text, *span) for text, span in zip(texts, itertools.pairwise(edges), strict=True)]


def _runs(words: Sequence[Piece], pause: int) -> Iterator[Sequence[Piece]]:
    cuts = [i for i in range(1, len(words)) if words[i].start - words[i - 1].end > pause]
    return (words[first:last] for first, last in itertools.pairwise([0, *cuts, len(words)]))


class _Run:
    """Words without a long pause among them. A stretch of them goes from one index to another."""

    def __init__(
        self, words: Sequence[Piece], limits: Subtitles, language: str | None, indent: int
    ) -> None:
        self._words, self._limits, self._indent = words, limits, indent
        self._offsets = [0, *itertools.accumulate(width(word.text) for word in words)]
        self._spaces = [len(word.text) - len(word.text.lstrip()) for word in words]
        between = (
            break_cost(word.text, after.text, (after.start - word.end) / 1000, language)
            for word, after in itertools.pairwise(words)
        )
        self._breaks = [0.0, *between, 0.0]  # before each word

    def cut(self, entries: Sequence[int]) -> list[tuple[Sequence[Piece], ...]]:
        """The cues, each as its lines, that cost the least together.

        `entries` are the times when someone begins to speak. No cue outlasts the wait for one.
        """
        words, longest = self._words, 1000 * self._limits.max_duration
        following = [bisect.bisect_right(entries, word.start) for word in words]
        latest = [
            min([word.start + longest, *(entry + _LATEST for entry in entries[at : at + 1])])
            for word, at in zip(words, following, strict=True)
        ]
        best: list[tuple[float, tuple[int, ...]]] = [(0.0, ())]
        for last in range(1, len(words) + 1):
            options = []
            for first in reversed(range(last)):
                layout = self._layout(first, last, self._limits.lines, self._indent)
                slow = first < last - 1 and words[last - 1].end > latest[first]
                if layout is None or slow:
                    break
                options.append((best[first][0] + layout[0] + self._cost(first, last), layout[1]))
            best.append(min(options))
        cues, last = [], len(words)
        while last:
            edges = best[last][1]
            cues.append(tuple(words[start:end] for start, end in itertools.pairwise(edges)))
            last = edges[0]
        return cues[::-1]

    def _cost(self, first: int, last: int) -> float:
        """Its end should be a good break, with no better one inside, and time to read before it."""
        words, inner = self._words, self._breaks[first + 1 : last]
        spare = words[last].start - words[first].start if last < len(words) else math.inf
        hurry = max(1 - spare / (1000 * self._limits.min_duration + 1), 0)
        whole_sentences = self._breaks[first] == self._breaks[last] == 0
        astride = inner.count(0) * (_ASTRIDE / 2 if whole_sentences else _ASTRIDE)
        scrap = not whole_sentences and self._width(first, last) < self._limits.line_length / 4
        return _CUE + _END * self._breaks[last] + _HURRY * hurry + astride + _SCRAP * scrap

    def _layout(
        self, first: int, last: int, lines: int, indent: int
    ) -> tuple[float, tuple[int, ...]] | None:
        """The cost and the edges of its best lines. A word too long for any has one to itself."""
        room, whole = self._limits.line_length, self._width(first, last) + indent
        most = self._limits.line_words or last
        if (whole <= room and last - first <= most) or last - first == 1:
            return 0.0, (first, last)
        if lines == 1 or whole > lines * (room + 1):
            return None
        options, even = [], whole / max(math.ceil(whole / room), 2)
        for cut in range(first + 1, min(last, first + most + 1)):
            if (top := self._width(first, cut) + indent) > room and cut > first + 1:
                break
            # Three lines or more are filled nearly evenly, or the search would take too long.
            full = self._width(first, cut + 1) + indent > room or cut - first == most
            worth = lines == 2 or full or abs(top - even) < room / 6
            if worth and (rest := self._layout(cut, last, lines - 1, 0)):
                cost = self._breaks[cut] + _UNEVEN * ((top - even) / room) ** 2 + rest[0]
                options.append((cost, (first, *rest[1])))
        return min(options, default=None)

    def _width(self, first: int, last: int) -> int:
        return self._offsets[last] - self._offsets[first] - self._spaces[first]


def _scheduled(cues: Sequence[Cue], length: int, limits: Subtitles) -> list[Cue]:
    """Each stays to be read, as far as the next allows. Over another's speech, it waits."""
    placed, free = list[Cue](), 0
    for cue, after in itertools.zip_longest(cues, cues[1:]):
        start = max(cue.start, free)
        reading = round(1000 * max(limits.min_duration, cue.size / limits.reading_speed))
        end = max(cue.end, min(start + reading, max(cue.end, start) + _LINGER))
        if after and after.start < end:
            waits = after.start < cue.end or start > cue.start
            end = min(end, max(after.start, min(start + reading, after.start + _LATEST) * waits))
        free = max(min(end, start + round(1000 * limits.max_duration)), start + 1)
        if after and after.speaker != cue.speaker:
            free = max(free, start + _FLASH)
        placed.append(replace(cue, start=start, end=free))
    limit = max(length, len(placed))
    for index, cue in reversed(list(enumerate(placed))):  # none may outlast the recording
        end = min(cue.end, limit)
        limit = min(cue.start, end - 1)
        placed[index] = replace(cue, start=limit, end=end)
    return placed
