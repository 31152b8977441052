"""The syllables of one window, and the questions that its retries ask of them."""

import itertools

import numpy as np

from tapemill.model.loudness import noise_floor_and_peak
from tapemill.model.syllables import Hops, Voicing, find_nuclei, vowel_level
from tapemill.types import HOP, SAMPLE_RATE, Span

_LONGEST_INTERVAL = int(0.42 * SAMPLE_RATE)  # between the syllables of one phrase
_LOUD_DB = 14  # under the level of the window's loud parts


class Syllables:
    """Times count samples from the window's start."""

    def __init__(self, voicing: Voicing, words: int) -> None:
        self._level, hops = vowel_level(voicing), find_nuclei(voicing)
        unvoiced = find_nuclei(voicing, whispered=True)
        if 2 * len(hops) < words:
            hops = unvoiced  # the words have too few voiced syllables, so they are whispered
        loud = self._level[hops] > noise_floor_and_peak(self._level)[1] - _LOUD_DB
        self._all, self._loud = hops * HOP, hops[loud] * HOP
        self._whispered = unvoiced * HOP

    def within(self, span: Span, loud: bool = False) -> list[int]:
        """Returns the times of the nuclei in a span, or only of those as loud as the speech."""
        return _within(self._loud if loud else self._all, span)

    def in_phrases(self, span: Span, least: int, whispered: bool = False) -> list[int]:
        """Returns the nuclei in a span that belong to a quick run of at least so many."""
        times = _within(self._whispered if whispered else self._all, span)
        pauses = [n for n in range(1, len(times)) if times[n] - times[n - 1] > _LONGEST_INTERVAL]
        runs = (times[first:last] for first, last in itertools.pairwise([0, *pauses, len(times)]))
        return [time for run in runs if len(run) >= least for time in run]

    def cuts(self, span: Span, most_syllables: float, most_samples: float) -> list[int]:
        """Cuts a span at its pauses until no piece is over the limits. Both ends are included."""
        times, (start, end) = self.within(span), span
        if len(times) < 2 or (len(times) <= most_syllables and end - start <= most_samples):
            return [start, end]

        def merit(number: int) -> float:
            """Prefers a long pause, and one that leaves two similar pieces."""
            balance = min(number, len(times) - number) / len(times)
            return (times[number] - times[number - 1]) * (1 + balance) * (balance > 0.15 or 0.1)

        best = max(range(1, len(times)), key=merit)
        first, last = times[best - 1] // HOP + 1, times[best] // HOP
        between = self._level[first:last]
        quiet = np.flatnonzero(between < between.min() + 3)
        cut = (first + int(quiet[len(quiet) // 2])) * HOP
        before = self.cuts((start, cut), most_syllables, most_samples)
        return before[:-1] + self.cuts((cut, end), most_syllables, most_samples)


def _within(times: Hops, span: Span) -> list[int]:
    found: list[int] = times[slice(*np.searchsorted(times, span))].tolist()
    return found
