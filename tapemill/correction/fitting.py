"""Fits new words between the kept ones, so that all are in order and none overlap."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from tapemill.types import SAMPLE_RATE, Span

_SHORTEST = SAMPLE_RATE // 50


def fit_times(
    count: int, kept: Mapping[int, Span], aligned: Mapping[int, Span], length: int
) -> list[Span]:
    """Returns the time of each word. A kept word gives way only if there is no room beside it."""
    times = [kept.get(index, (0, 0)) for index in range(count)]
    for is_kept, grouped in itertools.groupby(range(count), kept.__contains__):
        if is_kept:
            continue
        run = list(grouped)
        first, last, needed = run[0], run[-1], _SHORTEST * len(run)
        before = times[first - 1] if first else (0, 0)
        after = times[last + 1] if last + 1 < count else (length, length)
        low, high = before[1], max(after[0], before[1])
        wanted = _filled([aligned.get(index) for index in run], low, high)
        if high - low < needed:
            low = max(min(low - needed // 2, wanted[0][0]), (sum(before) + 1) // 2)
            high = min(max(high + needed // 2, wanted[-1][1]), sum(after) // 2)
        times[first : last + 1] = own = _within(wanted, low, max(low, high))
        if first:
            times[first - 1] = before[0], min(before[1], own[0][0])
        if last + 1 < count:
            times[last + 1] = max(after[0], own[-1][1]), after[1]
    return times


def _filled(spans: Sequence[Span | None], low: int, high: int) -> list[Span]:
    """Gives words that alignment did not reach an even share of the time between the others."""
    known = [(-1, low), (2 * len(spans), high)]
    for number, span in enumerate(spans):
        known[-1:-1] = [(2 * number, span[0]), (2 * number + 1, span[1])] if span else []
    places, times = np.array(known).T
    edges = np.interp(np.arange(2 * len(spans)), places, times).round().astype(int).tolist()
    return list(zip(edges[::2], edges[1::2], strict=True))


def _within(spans: Sequence[Span], low: int, high: int) -> list[Span]:
    least, fitted = min(_SHORTEST, (high - low) // len(spans)), []
    for number, (start, end) in enumerate(spans):
        latest = high - (len(spans) - 1 - number) * least  # leaves room for the words after it
        start = min(max(start, low), latest - least)
        low = min(max(end, start + least), latest)
        fitted.append((start, low))
    return fitted
