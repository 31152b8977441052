"""Maps times in a window to times in the recording, across the pauses that were spliced out."""

import bisect
import itertools
from collections.abc import Sequence

import numpy as np

from tapemill.types import SAMPLE_RATE, Span

LONGEST_SPANNED = SAMPLE_RATE  # no word goes on across a longer splice

_SHORTEST_WORD = SAMPLE_RATE // 100
_OVERSHOOT = 3 * SAMPLE_RATE // 10  # a word that passes a splice by less is only timed loosely


class Splices:
    """The joins between one window's spans."""

    def __init__(self, spans: Sequence[Span]) -> None:
        self._spans = spans
        self._edges = [0, *itertools.accumulate(end - start for start, end in spans)]
        self._removed = [after[0] - before[1] for before, after in itertools.pairwise(spans)]
        self.length = self._edges[-1]

    def longer_than(self, samples: int) -> list[int]:
        """Returns the window's times at which more than this was spliced out."""
        return [
            at for at, own in zip(self._edges[1:], self._removed, strict=False) if own > samples
        ]

    def removed_before(self, time: Span) -> int:
        """Returns how much was spliced out before the span that holds a word's middle."""
        return sum(self._removed[: self._home(time)])

    def start_of_span(self, time: Span) -> int:
        """Returns the window's time at which the span that holds a word's middle begins."""
        return self._edges[self._home(time)]

    def to_recording_time(self, times: Sequence[Span]) -> list[Span]:
        """Places each word in the span that holds most of it.

        The results have a length, are in order and do not overlap. A word reaches into the next
        span only if it is clearly said on both sides of a short splice, as a number may be.
        """
        edges, (starts, ends) = np.array(self._edges), np.array(times).T[:, :, None]
        overlaps = np.minimum(ends + 1, edges[1:]) - np.maximum(starts, edges[:-1])
        homes = np.maximum.accumulate(overlaps.argmax(axis=1)).tolist()
        placed: list[Span] = []
        for home, grouped in itertools.groupby(zip(homes, times, strict=True), lambda h: h[0]):
            own, (first, last) = [time for _, time in grouped], self._spans[home]
            shift = first - self._edges[home]
            least, reached = min(_SHORTEST_WORD, (last - first) // len(own)), first
            for number, (start, end) in enumerate(own):
                latest = last - (len(own) - 1 - number) * least  # leaves room for those after it
                start = min(max(start + shift, reached), latest - least)
                reached = min(max(end + shift, start + least), latest)
                placed.append((start, reached))
        for index, (home, time) in enumerate(zip(homes, times, strict=True)):
            start, end = self._stretched(placed[index], time, home)
            earliest = placed[index - 1][1] if index else start
            latest = placed[index + 1][0] if index + 1 < len(placed) else end
            placed[index] = max(start, earliest), min(end, latest)
        return placed

    def _home(self, time: Span) -> int:
        return bisect.bisect(self._edges[1:-1], sum(time) / 2)

    def _stretched(self, placed: Span, time: Span, home: int) -> Span:
        """Extends a placed word over the short splices that its time in the window goes past."""
        (start, end), edges, spans = placed, self._edges, self._spans
        for at in reversed(range(home)):
            if self._removed[at] > LONGEST_SPANNED or edges[at + 1] - time[0] < _OVERSHOOT:
                break
            start = spans[at][0] + max(time[0] - edges[at], 0)
        for at in range(home + 1, len(spans)):
            if self._removed[at - 1] > LONGEST_SPANNED or time[1] - edges[at] < _OVERSHOOT:
                break
            end = min(spans[at][0] + time[1] - edges[at], spans[at][1])
        return start, end
