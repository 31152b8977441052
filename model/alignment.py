"""When each token is spoken, from the cross-attention of the alignment heads."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tapemill.model.decoding.rules import log_sum_exp
from tapemill.model.engine import Array, Engine, Features
from tapemill.model.jit import kernel
from tapemill.model.shapes import POSITIONS


@dataclass(frozen=True)
class Alignment:
    starts: tuple[int, ...]  # the frame where each text token starts, then where the last one ends
    probabilities: tuple[float, ...]  # of each text token, given those before it


def align(
    engine: Engine,
    features: Features,
    opening: Sequence[int],
    text: Sequence[int],
    frames: int,
    median_width: int,
) -> Alignment:
    """`frames` is the part of the features that holds audio."""
    tokenizer, xp = engine.checkpoint.tokenizer, engine.xp
    tokens = [*opening, tokenizer.no_timestamps, *text, tokenizer.end][:POSITIONS]
    scores, logits = engine.attend(features, tokens, engine.checkpoint.alignment_heads)

    weights = xp.exp(scores[:, :, :frames] - log_sum_exp(xp, scores[:, :, :frames]))
    weights = weights - weights.mean(axis=1, keepdims=True)
    weights = weights / xp.sqrt((weights * weights).mean(axis=1, keepdims=True) + 1e-36)
    first = len(opening)  # a position attends to the token that it predicts, the next one
    weights = median_filter(xp, weights[:, first : first + len(text) + 1], median_width)

    logits = logits[first : first + len(text), : tokenizer.end]
    own = logits[xp.arange(len(text)), xp.array(np.array(text))] - log_sum_exp(xp, logits)[:, 0]
    matrix, probabilities = engine.fetch(weights.mean(axis=0), xp.exp(own))
    return Alignment(tuple(dtw(-matrix).tolist()), tuple(probabilities.tolist()))


def median_filter(xp: Any, values: Array, width: int) -> Array:
    """Along the last axis, mirrored at the ends. Only comparisons, so exact and on the device."""
    half, length = width // 2, values.shape[-1]
    if half == 0 or length <= half:
        return values
    padded = values[..., xp.array(np.pad(np.arange(length), half, mode="reflect"))]
    shifted = [padded[..., offset : offset + length] for offset in range(width)]
    for _ in range(half + 1):  # each round takes out the largest that is left
        largest = shifted.pop()
        for index, other in enumerate(shifted):
            shifted[index], largest = xp.minimum(other, largest), xp.maximum(other, largest)
    return largest


def dtw(cost: NDArray[np.floating]) -> NDArray[np.intp]:
    """Each row's first column on the cheapest path between the corners of cost[row, column]."""
    totals = np.full((cost.shape[0] + 1, cost.shape[1] + 1), np.inf)
    totals[0, 0] = 0
    starts = np.zeros(len(cost), np.intp)
    _warp(np.nan_to_num(np.ascontiguousarray(cost, np.float32)), totals, starts)
    return starts


@kernel
def _warp(cost: NDArray[np.float32], totals: NDArray[np.float64], starts: NDArray[np.intp]) -> None:
    rows, columns = cost.shape
    for row in range(rows):
        for column in range(columns):
            before = min(totals[row, column], totals[row, column + 1], totals[row + 1, column])
            totals[row + 1, column + 1] = cost[row, column] + before
    row, column = rows - 1, columns - 1
    while row >= 0:
        starts[row] = column
        diagonal, up, left = totals[row, column], totals[row, column + 1], totals[row + 1, column]
        if diagonal <= up and diagonal <= left:
            row, column = row - 1, column - 1
        elif up <= left:
            row -= 1
        else:
            column -= 1
