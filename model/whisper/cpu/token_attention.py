"""The decoder's attention over earlier tokens, in float32."""

import numpy as np
from numpy.typing import NDArray

from tapemill.model.cpu.activations import LOG2_E, exp2
from tapemill.model.cpu.attention import MASKED, QK_SCALE, row_max
from tapemill.model.cpu.jit import kernel
from tapemill.model.cpu.simd import LANES, Floats, fma, load, reduce_sum, splat, store
from tapemill.model.whisper.shapes import HEAD_WIDTH


@kernel
def attend_to_tokens(
    query: Floats, kv_cache: Floats, cache_rows: NDArray[np.intp], out: Floats, scores: Floats
) -> None:
    """Computes one token's self-attention, in all heads, over the tokens up to it.

    kv_cache[position, cache_rows[position]] holds a token's keys and then its values. `scores` is
    scratch space of shape [head, position].
    """
    width, count = len(out), len(cache_rows)
    for position in range(count):
        row = kv_cache[position, cache_rows[position]]
        for head in range(width // HEAD_WIDTH):
            products = splat(0.0)
            for at in range(head * HEAD_WIDTH, (head + 1) * HEAD_WIDTH, LANES):
                products = fma(load(query, at), load(row, at), products)
            scores[head, position] = reduce_sum(products)
    for head in range(width // HEAD_WIDTH):
        probs, sums = scores[head, : -(-count // (2 * LANES)) * 2 * LANES], splat(0.0)
        probs[count:] = MASKED
        peak = row_max(probs)
        for at in range(0, len(probs), LANES):
            prob = exp2((load(probs, at) - peak) * (QK_SCALE * LOG2_E))
            store(probs, at, prob)
            sums += prob
        for at in range(0, len(probs), LANES):
            store(probs, at, load(probs, at) / reduce_sum(sums))
    out[:] = 0
    for position in range(count):
        row = kv_cache[position, cache_rows[position]]
        for at in range(0, width, LANES):
            prob = scores[at // HEAD_WIDTH, position]
            store(out, at, fma(load(row, width + at), prob, load(out, at)))
