"""Quantises a matrix to int8, with a scale for each column, in the layout that the tiles read.

The avx2, avx512 and portable tiles add four products in 16 bits. That is exact if, among those four
weights, the positive ones sum to at most 128 and the negative ones to at least -128, because 255 *
128 fits. Of each eight depths, 0, 1, 4 and 5 are added together, and so are 2, 3, 6 and 7.
"""

from tapemill.model.cpu.activations import MIN_SCALE, rotate
from tapemill.model.cpu.jit import inner, kernel
from tapemill.model.cpu.matrix import BLOCK, PackedMatrices
from tapemill.model.cpu.simd import (
    LANES,
    Floats,
    Vector,
    absolute,
    load,
    maximum,
    round_nearest,
    splat,
    store,
    store_four,
    transpose,
)

_MAX_SUM = 126.0  # rounding adds at most a half to each of the four


@inner
def _scales(source: Floats, column: int, depth: int) -> Vector:
    twice = splat(MIN_SCALE)  # twice the larger of the positive and the negative sum
    for start in range(0, depth, 8):
        for k in range(start, start + 4, 2):
            a, b = load(source[k], column), load(source[k + 1], column)
            c, d = load(source[k + 4], column), load(source[k + 5], column)
            sizes = absolute(a) + absolute(b) + absolute(c) + absolute(d)
            twice = maximum(twice, sizes + absolute(a + b + c + d))
    return twice / (2 * _MAX_SUM)


@inner
def pack_panel(source: Floats, column: int, into: PackedMatrices, index: int, panel: int) -> None:
    """Packs source[:, column : column + 16], whose rows are the depths."""
    out = into.values[index, panel]
    depth, is_int8 = len(out) // LANES, out.itemsize == 1
    scale = _scales(source, column, depth) if is_int8 else splat(1.0)
    inverse, sums = 1.0 / scale, splat(0.0)
    for k in range(0, depth, 4):
        a, b = load(source[k], column) * inverse, load(source[k + 1], column) * inverse
        c, d = load(source[k + 2], column) * inverse, load(source[k + 3], column) * inverse
        if is_int8:
            a, b, c, d = round_nearest(a), round_nearest(b), round_nearest(c), round_nearest(d)
            sums += a + b + c + d
        store_four(out, k * LANES, (a, b, c, d))
    store(into.scale[index], panel * LANES, scale)
    store(into.offset[index], panel * LANES, sums * -128.0)


@kernel
def pack(weights: Floats, into: PackedMatrices, index: int, staging: Floats) -> None:
    """Packs weights[column, depth], rotating them in place. `staging` is scratch of [depth, 16]."""
    for panel in range(len(weights) // LANES):
        rows = weights[panel * LANES : (panel + 1) * LANES]
        for lane in range(LANES):
            rotate(rows[lane], rows[lane])
        for k in range(0, weights.shape[1], LANES):
            transpose(rows[:, k:], staging[k:], 1 / BLOCK)  # which undoes both rotations' growth
        pack_panel(staging, 0, into, index, panel)
