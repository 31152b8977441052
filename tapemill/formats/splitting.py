"""Cuts one speaker's words into the cues and lines that read best."""

import bisect
import itertools
import math
from collections.abc import Sequence

from tapemill.configs.settings import SubtitleSettings
from tapemill.formats.breaks import break_cost, width
from tapemill.formats.types import LATEST, Line, Piece

# Prices, against those of breaks.py.
_CUE = 2.5  # one more
_END = 1.5  # times that of the break where a cue ends
_HURRY = 15  # a cue with no time to be read
_ASTRIDE = 3  # a sentence's end inside a cue
_SCRAP = 3  # a cue with a few letters of a sentence
_UNEVEN = 24  # times the square of a line's share of the room over or under an even one


class Run:
    """Words without a long pause among them. A stretch of them goes from one index to another."""

    def __init__(
        self, words: Sequence[Piece], limits: SubtitleSettings, language: str | None, indent: int
    ) -> None:
        self._words, self._limits, self._indent = words, limits, indent
        self._offsets = [0, *itertools.accumulate(width(word.text) for word in words)]
        self._spaces = [len(word.text) - len(word.text.lstrip()) for word in words]
        between = (
            break_cost(word.text, after.text, (after.start - word.end) / 1000, language)
            for word, after in itertools.pairwise(words)
        )
        self._breaks = [0.0, *between, 0.0]  # before each word

    def cut(self, entries: Sequence[int]) -> list[tuple[Line, ...]]:
        """The cues, each as its lines, that cost the least together.

        `entries` are the times when someone begins to speak. No cue outlasts the wait for one.
        """
        words, longest = self._words, 1000 * self._limits.max_duration
        following = [bisect.bisect_right(entries, word.start) for word in words]
        latest = [
            min([word.start + longest, *(entry + LATEST for entry in entries[at : at + 1])])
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
