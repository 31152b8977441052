"""Finds the stretches of a window that may hold speech and have no words."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from tapemill.model.loudness import Levels, moving_mean, noise_floor_and_peak, runs
from tapemill.model.shapes import HOP
from tapemill.stages.postprocess.hallucinations import FilterResult
from tapemill.types import Span

# In hops of 10 ms.
_CLEARANCE = 8  # from a word, whose first or last sound would otherwise be heard again
_SHORTEST = 40
_LOUD_ENOUGH = 25  # of sound about as loud as the speech: a short word
_SOFT_ENOUGH = 90  # of any sound that rises and falls: more than a breath
_PADDING = 25
_AROUND_DOUBT = 100

# In dB.
_NEAR_TOP, _OVER_FLOOR = 14, 9


def find_gaps(filtered: FilterResult, levels: Levels) -> list[Span]:
    """Returns the gaps in order of time.

    A doubted sentence is cut out closely, as the model misses a lone word in half a minute.
    """
    smooth = moving_mean(levels, 5)
    free = np.ones(len(levels), bool)
    for word in filtered.kept:
        first, last = (time // HOP for time in word.reach)
        free[max(first - _CLEARANCE, 0) : last + _CLEARANCE] = False
    doubted = np.zeros(len(levels), bool)
    for sentence in filtered.doubted:
        first, last = sentence[0].reach[0] // HOP, sentence[-1].reach[1] // HOP
        doubted[max(first - _AROUND_DOUBT, 0) : last + _AROUND_DOUBT] = True
    found = []
    for first, last in runs(free):
        close = runs(doubted[first:last])
        sounding = list(_sounding(smooth, first, last)) if filtered.kept else []
        found += sounding or [(first + start, first + end) for start, end in close]
    return [(first * HOP, last * HOP) for first, last in found if last - first >= _SHORTEST]


def _has_burst(marked: NDArray[np.bool_], count: int) -> bool:
    """Says whether `count` marks fill most of some stretch, as speech does and clicks do not."""
    return bool(np.convolve(marked, np.ones(count * 3 // 2)).max() >= count)


def halves(levels: Levels) -> list[Span]:
    """Cuts a window in two at a quiet place. It is for one that holds speech and got no words."""
    third = len(levels) // 3
    cut = (third + int(moving_mean(levels, 20)[third : 2 * third + 1].argmin())) * HOP
    return [(0, cut), (cut, len(levels) * HOP)]


def _sounding(levels: Levels, first: int, last: int) -> Iterator[Span]:
    """Yields the gap without its silent ends, if it holds enough sound."""
    if last - first < _SHORTEST:
        return
    floor, top = noise_floor_and_peak(levels)
    own = levels[first:last]
    loud = own > max(top - _NEAR_TOP, floor + _OVER_FLOOR)
    soft = own > max(noise_floor_and_peak(own)[0], floor) + _OVER_FLOOR
    if _has_burst(loud, _LOUD_ENOUGH) or _has_burst(soft, _SOFT_ENOUGH):
        heard = first + np.flatnonzero(loud | soft)
        yield max(int(heard[0]) - _PADDING, first), min(int(heard[-1]) + _PADDING, last)
