"""Log-sum-exp for the arrays of any engine."""

from typing import Any

import numpy as np

from tapemill.model.cpu.reductions import log_sum_exp_rows
from tapemill.model.whisper.engine import Array


def log_sum_exp(xp: Any, scores: Array) -> Array:
    """Returns log(sum(exp(scores))) along the last axis, which is kept with a length of 1.

    NumPy arrays go through a kernel, because NumPy alone would make three copies of the logits.
    """
    if xp is np and scores.dtype == np.float32 and scores.strides[-1] == scores.itemsize:
        rows = scores.reshape(-1, scores.shape[-1])
        out = np.empty(len(rows), np.float32)
        log_sum_exp_rows(rows, out)
        return out.reshape(*scores.shape[:-1], 1)
    peak = scores.max(axis=-1, keepdims=True)
    return peak + xp.log(xp.exp(scores - peak).sum(axis=-1, keepdims=True))
