"""Chooses where a channel's regions are cut into windows: between speakers, or else in pauses."""

import itertools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tapemill.model.loudness import FRAME, Energies, moving_mean
from tapemill.model.whisper.shapes import WINDOW_SAMPLES
from tapemill.stages.vad.energy import FRAMES_A_SECOND
from tapemill.types import HOP, SAMPLE_RATE, Span

WINDOW_COST = 2  # a cut in a pause costs about 0.1, and one through a word about 5
SHORTEST = 3 * SAMPLE_RATE  # the model invents words for less, so a cut avoids leaving that

# A cut within one speaker's turn may fall inside a sentence. That risk halves with each such pause.
_WITHIN_TURN_COST, _HALVING_PAUSE = 0.8, 0.7 * SAMPLE_RATE
_NEAR_CHANGE = SAMPLE_RATE // 5
_STRETCH = 25  # frames; the best place in each is a candidate for a cut
_SLIVER = SAMPLE_RATE // 4  # no cut falls this near a splice, except on it


def switching_cost(changes: Sequence[int] | None) -> float:
    """Returns the cost of a window that makes every clear pause a cut, within a turn too."""
    return -0.2 - (0 if changes is None else _WITHIN_TURN_COST)


def choose_cuts(
    regions: Sequence[Span],
    energies: Energies,
    window_cost: float = WINDOW_COST,
    longest: int = WINDOW_SAMPLES,
    changes: Sequence[int] | None = None,
) -> list[int]:
    """Returns the cheapest set of cuts, as positions in the joined regions, both ends included.

    Every window has the same cost, because the encoder takes as long for 20 s as for 30.
    `changes` are the samples at which the speaker changes, if those are known.
    """
    positions, costs, pauses = _candidates(regions, energies)
    if changes is not None:
        costs[1:-1] += _within_turns(pauses[1:-1], changes)
    totals, previous = np.zeros(len(positions)), np.zeros(len(positions), np.intp)
    earliest = np.searchsorted(positions, positions - longest)
    for here in range(1, len(positions)):
        reach = slice(earliest[here], here)
        options = totals[reach] + (positions[here] - positions[reach] < SHORTEST)
        previous[here] = earliest[here] + options.argmin()
        totals[here] = options.min() + window_cost + costs[here]
    path = [len(positions) - 1]
    while path[-1]:
        path.append(int(previous[path[-1]]))
    return [int(positions[index]) for index in reversed(path)]


def _candidates(
    regions: Sequence[Span], energies: Energies
) -> tuple[NDArray[np.int64], NDArray[np.float64], NDArray[np.int64]]:
    """Returns the places for a cut, their costs, and the span of the recording that each skips.

    The cost is 0 at a splice, and otherwise the relative loudness.
    """
    around = moving_mean(energies, 6 * FRAMES_A_SECOND) + 1e-12
    cost = 4 * np.sqrt(moving_mean(energies, 16) / around)
    cost += np.sqrt(moving_mean(energies, 60) / around)
    found, offset = [(0, 0.0, (0, 0))], 0
    for (start, end), (following, _) in zip(regions, [*regions[1:], regions[-1]], strict=True):
        last = min((end - _SLIVER) // HOP, len(cost))
        for first in range((start + _SLIVER) // HOP, last, _STRETCH):
            frame = first + int(cost[first : min(first + _STRETCH, last)].argmin())
            time = frame * HOP + FRAME // 2
            found.append((offset + time - start, float(cost[frame]), (time, time)))
        offset += end - start
        found.append((offset, 0.0, (end, following)))
    positions, costs, pauses = map(np.array, zip(*found, strict=True))
    return positions, costs, pauses


def _within_turns(pauses: NDArray[np.int64], changes: Sequence[int]) -> NDArray[np.float64]:
    before, after = np.searchsorted(changes, pauses + np.array([-1, 1]) * _NEAR_CHANGE).T
    risk = 0.5 ** ((pauses[:, 1] - pauses[:, 0]) / _HALVING_PAUSE)
    return np.where(before < after, 0, _WITHIN_TURN_COST * risk)


def split(regions: Sequence[Span], cuts: Sequence[int]) -> tuple[tuple[Span, ...], ...]:
    """Returns the spans of the recording between each two cuts."""
    windows, rest = [], list(reversed(regions))
    for first, last in itertools.pairwise(cuts):
        spans, wanted = [], last - first
        while wanted:
            start, end = rest.pop()
            if end - start > wanted:
                rest.append((start + wanted, end))
                end = start + wanted
            spans.append((start, end))
            wanted -= end - start
        windows.append(tuple(spans))
    return tuple(windows)
