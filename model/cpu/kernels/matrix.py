"""The two operands of a matrix product, and the product."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tapemill.model.cpu.kernels.simd import LANES, Floats
from tapemill.model.cpu.kernels.tiles import FLOAT, Tile, block, shape
from tapemill.model.cpu.kernels.work_sharing import Hand, held, takes
from tapemill.model.jit import inner, kernel

BLOCK = 64  # widths and depths are multiples of this: the rotation's size and the widest tile
_INPUT_BYTES = 200_000  # inputs multiplied at a time; with a panel they fit the smallest L2 cache
_PAIR = 128  # bytes in the two groups of a panel that a tile reads at a time


class Matrices(NamedTuple):
    """A stack of packed matrices of one shape: one for each layer, or for each head."""

    values: NDArray[Any]  # [matrix, column / 16, depth * 16], int8 or float32
    scale: Floats  # [matrix, column]
    bias: Floats  # [matrix, column]
    offset: NDArray[np.int32]  # [matrix, column]; -128 times the sum of the column's weights


class Rows(NamedTuple):
    """Inputs, ready to be multiplied. The buffers may be larger than what they hold."""

    values: NDArray[Any]  # [row, depth], uint8 or float32
    scale: Floats  # [row]
    work: Floats  # [depth]; the row being prepared
    signed: bool  # whether 128 has been added to each byte


def padded(size: int) -> int:
    return -(-size // BLOCK) * BLOCK


def aligned(dimensions: tuple[int, ...], dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """Zeros that start on a cache line."""
    size = math.prod(dimensions) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(dimensions)


def new_matrices(tile: Tile, count: int, columns: int, depth: int) -> Matrices:
    columns = padded(columns)
    element = np.float32 if tile is FLOAT else np.int8
    return Matrices(
        aligned((count, columns // LANES, padded(depth) * LANES), element),
        aligned((count, columns)),
        aligned((count, columns)),
        aligned((count, columns), np.int32),
    )


def new_rows(tile: Tile, count: int, depth: int, signed: bool = True) -> Rows:
    # A stride of a power of two would put all rows in a few sets of the cache.
    values = aligned((count, padded(depth) + BLOCK), np.float32 if tile is FLOAT else np.uint8)
    return Rows(values, aligned((count,)), aligned((padded(depth),)), signed)


@kernel
def multiply(
    tile: Tile, rows: Rows, matrices: Matrices, index: int, out: Floats, add: bool
) -> None:
    """out = rows @ matrices[index] + bias, for as many rows as `out` has; `add` makes it +=."""
    _multiply_columns(tile, rows, matrices, index, out, add, 0, matrices.scale.shape[1])


@kernel
def multiply_together(
    tile: Tile, rows: Rows, matrices: Matrices, index: int, out: Floats, add: bool, hand: Hand
) -> None:
    """The same as a step of a crew, whose pieces are columns."""
    blocks = matrices.scale.shape[1] // BLOCK
    pieces = min(2 * hand.size, blocks)
    while takes(hand, pieces):
        left, right = held(hand) * blocks // pieces, (held(hand) + 1) * blocks // pieces
        _multiply_columns(tile, rows, matrices, index, out, add, left * BLOCK, right * BLOCK)


@inner
def _multiply_columns(
    tile: Tile,
    rows: Rows,
    matrices: Matrices,
    index: int,
    out: Floats,
    add: bool,
    left: int,
    right: int,
) -> None:
    height, width = shape(tile)
    depth = matrices.values.shape[2] // LANES
    pairs = depth * width * matrices.values.itemsize // _PAIR  # in a block's weights
    n_mels = 1 + len(out) * depth * rows.values.itemsize // _INPUT_BYTES
    blocks = max(1, -(-len(out) // (n_mels * height)))  # down a band
    # Each block prefetches its share of the next weights: all of them would crowd the L1 cache.
    pace = -(-_PAIR // blocks)
    for first in range(0, len(out), blocks * height):
        last = min(first + blocks * height, len(out))
        for column in range(left, right, width):
            weights, ahead = matrices.values[index, column // LANES], pairs * _PAIR
            finish = (
                matrices.scale[index, column:],
                matrices.bias[index, column:],
                matrices.offset[index, column:],
            )
            for row in range(first, last, height):
                inputs = (rows.values[row], rows.values.shape[1], rows.scale[row:], rows.signed)
                result = (out[row, column:], out.shape[1], add)
                operands = inputs + (weights, depth, ahead, pace) + finish + result  # noqa: RUF005
                block(tile, min(height, last - row), operands)
                ahead += pairs * pace
