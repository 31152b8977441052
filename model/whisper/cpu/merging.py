"""Merges neighbouring frames that are alike, the cheapest pair first.

Frames are compared after each is normalised, and then each channel over time. A pair's cost is
Ward's: the variance that merging it would take away.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tapemill.model.cpu.jit import inner, kernel
from tapemill.model.cpu.matrix import BLOCK, aligned_zeros
from tapemill.model.cpu.simd import LANES, Floats, fma, load, reduce_sum, splat, store
from tapemill.model.whisper.shapes import FRAMES


class MergeScratch(NamedTuple):
    """A group of merged frames has its entries at the index of its first frame."""

    sums: Floats  # [frame, width]; of the group's normalised frames
    moments: Floats  # [2, width]; each channel's mean, and the inverse of its deviation
    costs: Floats  # [frame]; of merging with the next group
    previous: NDArray[np.intp]  # [frame]; the group before, or -1


def new_merge_scratch(width: int) -> MergeScratch:
    sums, moments = aligned_zeros((FRAMES, width)), aligned_zeros((2, width))
    return MergeScratch(sums, moments, aligned_zeros((FRAMES,)), np.zeros(FRAMES, np.intp))


@inner
def _normalise(x: Floats, scratch: MergeScratch) -> None:
    frames, width = x.shape
    mean, inverse = scratch.moments[0], scratch.moments[1]
    scratch.moments[:] = 0
    for frame in range(frames):
        row, out, total, squares = x[frame], scratch.sums[frame], splat(0.0), splat(0.0)
        for at in range(0, width, LANES):
            total += load(row, at)
        centre = reduce_sum(total) / width
        for at in range(0, width, LANES):
            squares = fma(load(row, at) - centre, load(row, at) - centre, squares)
        scale = 1 / np.sqrt(reduce_sum(squares) / width + 1e-5)
        for at in range(0, width, LANES):
            value = (load(row, at) - centre) * scale
            store(out, at, value)
            store(mean, at, fma(value, 1 / frames, load(mean, at)))
            store(inverse, at, fma(value * value, 1 / frames, load(inverse, at)))
    for channel in range(width):
        inverse[channel] = 1 / np.sqrt(max(inverse[channel] - mean[channel] ** 2, 0) + 1e-5)
    for frame in range(frames):
        out = scratch.sums[frame]
        for at in range(0, width, LANES):
            store(out, at, (load(out, at) - load(mean, at)) * load(inverse, at))


@inner
def _set_cost(first: int, sizes: NDArray[np.intp], scratch: MergeScratch) -> None:
    second, scratch.costs[first] = first + sizes[first], np.inf
    if second < len(sizes):
        a, b, n, m = scratch.sums[first], scratch.sums[second], sizes[first], sizes[second]
        squares = splat(0.0)
        for at in range(0, len(a), LANES):
            difference = fma(load(a, at), 1 / n, load(b, at) * (-1 / m))
            squares = fma(difference, difference, squares)
        scratch.costs[first] = reduce_sum(squares) / len(a) * n * m / (n + m)


@kernel
def group_frames(
    x: Floats,
    others: int,
    fewest: int,
    max_cost: float,
    sizes: NDArray[np.intp],
    scratch: MergeScratch,
) -> None:
    """Writes each group's size at its first frame in `sizes`, and 0 at its other frames.

    With `others` frames that are not merged, it leaves `fewest`. It stops sooner, at a whole
    block, once the cheapest pair costs more than `max_cost`.
    """
    _normalise(x, scratch)
    sizes[:] = 1
    for frame in range(len(x)):
        scratch.previous[frame] = frame - 1
        _set_cost(frame, sizes, scratch)
    for left in range(len(x) + others, max(fewest, others + 1), -1):
        first, cheapest = -1, np.inf
        for frame in range(len(x)):
            if scratch.costs[frame] < cheapest:
                first, cheapest = frame, scratch.costs[frame]
        if first < 0 or (cheapest > max_cost and left % BLOCK == 0):
            return
        second, into = first + sizes[first], scratch.sums[first]
        for at in range(0, len(into), LANES):
            store(into, at, load(into, at) + load(scratch.sums[second], at))
        sizes[first], sizes[second], scratch.costs[second] = sizes[first] + sizes[second], 0, np.inf
        if first + sizes[first] < len(x):
            scratch.previous[first + sizes[first]] = first
        _set_cost(first, sizes, scratch)
        if scratch.previous[first] >= 0:
            _set_cost(scratch.previous[first], sizes, scratch)


@kernel
def average_groups(x: Floats, sizes: NDArray[np.intp]) -> None:
    """Replaces the first rows of x with the means of its groups, which have these sizes."""
    first = 0
    for group in range(len(sizes)):
        for at in range(0, x.shape[1], LANES):
            total = splat(0.0)
            for frame in range(first, first + sizes[group]):
                total += load(x[frame], at)
            store(x[group], at, total * (1 / sizes[group]))
        first += sizes[group]
