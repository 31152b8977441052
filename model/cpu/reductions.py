"""Sums over rows of logits or attention scores, in a fixed order."""

import math

import numpy as np

from tapemill.model.cpu.activations import LOG2_E, exp2
from tapemill.model.cpu.jit import kernel
from tapemill.model.cpu.simd import (
    LANES,
    Floats,
    load,
    maximum,
    reduce_max,
    reduce_sum,
    splat,
)


@kernel
def log_sum_exp_rows(scores: Floats, out: Floats) -> None:
    """Sets out[row] = log(sum(exp(scores[row]))). Rows must be contiguous, of any length."""
    for index in range(len(scores)):
        row = scores[index]
        whole = len(row) // LANES * LANES
        peaks = splat(row[0])
        for at in range(0, whole, LANES):
            peaks = maximum(peaks, load(row, at))
        peak = reduce_max(peaks)
        for at in range(whole, len(row)):
            peak = max(peak, row[at])
        sums, rest = splat(0.0), np.float32(0)
        for at in range(0, whole, LANES):
            sums += exp2((load(row, at) - peak) * LOG2_E)
        for at in range(whole, len(row)):
            rest += math.exp(row[at] - peak)
        out[index] = peak + math.log(reduce_sum(sums) + rest)
