"""The two operands of a matrix product, and the product."""

import math
import mmap
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from tapemill.model.cpu.blocks import PAIR_BYTES, multiply_block, prepare_tile, tile_sizes
from tapemill.model.cpu.jit import inner, kernel
from tapemill.model.cpu.simd import LANES, Floats
from tapemill.model.cpu.tiles import FLOAT_TILE, Tile
from tapemill.model.cpu.work_sharing import WorkerState, claim_chunk, claimed_chunk

BLOCK = 64  # widths and depths are multiples of this: the rotation's size and the widest tile


class PackedMatrices(NamedTuple):
    """A stack of packed matrices of one shape: one for each layer, or for each head."""

    values: NDArray[Any]  # [matrix, column / 16, depth * 16], int8 or float32
    scale: Floats  # [matrix, column]
    bias: Floats  # [matrix, column]
    offset: NDArray[np.int32]  # [matrix, column]; -128 times the sum of the column's weights


class InputRows(NamedTuple):
    """Quantised inputs, ready to be multiplied. The buffers may be larger than their contents."""

    values: NDArray[Any]  # [row, depth], uint8 or float32
    scale: Floats  # [row]
    work: Floats  # [depth]; the row being prepared
    signed: bool  # whether 128 has been added to each byte


def padded(size: int) -> int:
    return -(-size // BLOCK) * BLOCK


def aligned_zeros(dimensions: tuple[int, ...], dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """Returns an array of zeros that starts on a cache line."""
    size = math.prod(dimensions) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(dimensions)


def sparse_zeros(dimensions: tuple[int, ...], dtype: DTypeLike = np.float32) -> NDArray[Any]:
    """Returns zeros that take memory only where they are written. NumPy would take huge pages."""
    pages = mmap.mmap(-1, math.prod(dimensions) * np.dtype(dtype).itemsize, mmap.MAP_PRIVATE)
    return np.frombuffer(pages, dtype).reshape(dimensions)


def new_matrices(
    tile: Tile, count: int, columns: int, depth: int, sparse: bool = False
) -> PackedMatrices:
    columns, zeros = padded(columns), sparse_zeros if sparse else aligned_zeros
    element = np.float32 if tile is FLOAT_TILE else np.int8
    return PackedMatrices(
        zeros((count, columns // LANES, padded(depth) * LANES), element),
        aligned_zeros((count, columns)),
        aligned_zeros((count, columns)),
        aligned_zeros((count, columns), np.int32),
    )


def new_rows(tile: Tile, count: int, depth: int, signed: bool = True) -> InputRows:
    # A stride of a power of two would put all rows in a few sets of the cache.
    size = count + tile.rows, padded(depth) + BLOCK  # AMX reads past a block's last row
    values = aligned_zeros(size, np.float32 if tile is FLOAT_TILE else np.uint8)[:count]
    return InputRows(values, aligned_zeros((count,)), aligned_zeros((padded(depth),)), signed)


@kernel
def multiply(
    tile: Tile, rows: InputRows, matrices: PackedMatrices, index: int, out: Floats, add: bool
) -> None:
    """Sets out = rows @ matrices[index] + bias for the rows of `out`, or with `add` adds it."""
    multiply_columns(tile, rows, matrices, index, out, add, 0, matrices.scale.shape[1])


@kernel
def multiply_shared(
    tile: Tile,
    rows: InputRows,
    matrices: PackedMatrices,
    index: int,
    out: Floats,
    add: bool,
    worker: WorkerState,
) -> None:
    """Does `multiply` as one step of a shared kernel, with ranges of columns as the chunks."""
    blocks = matrices.scale.shape[1] // BLOCK
    chunks = min(2 * worker.threads, blocks)
    while claim_chunk(worker, chunks):
        chunk = claimed_chunk(worker)
        left, right = chunk * blocks // chunks, (chunk + 1) * blocks // chunks
        multiply_columns(tile, rows, matrices, index, out, add, left * BLOCK, right * BLOCK)


@inner
def multiply_columns(
    tile: Tile,
    rows: InputRows,
    matrices: PackedMatrices,
    index: int,
    out: Floats,
    add: bool,
    left: int,
    right: int,
) -> None:
    prepare_tile(tile, len(out))
    height, width, input_bytes = tile_sizes(tile)
    depth = matrices.values.shape[2] // LANES
    pairs = depth * width * matrices.values.itemsize // PAIR_BYTES  # in a block's weights
    strips = 1 + len(out) * depth * rows.values.itemsize // input_bytes
    blocks = max(1, -(-len(out) // (strips * height)))  # in one strip of rows
    # Each block prefetches its share of the next weights: all of them would crowd the L1 cache.
    prefetch_step = -(-PAIR_BYTES // blocks)
    for first in range(0, len(out), blocks * height):
        last = min(first + blocks * height, len(out))
        for column in range(left, right, width):
            weights, prefetch_offset = matrices.values[index, column // LANES], pairs * PAIR_BYTES
            epilogue = (
                matrices.scale[index, column:],
                matrices.bias[index, column:],
                matrices.offset[index, column:],
            )
            for row in range(first, last, height):
                inputs = (rows.values[row], rows.values.shape[1], rows.scale[row:], rows.signed)
                result = (out[row, column:], out.shape[1], add)
                panel = (weights, depth, prefetch_offset, prefetch_step)
                operands = inputs + panel + epilogue + result
                multiply_block(tile, min(height, last - row), operands)
                prefetch_offset += pairs * prefetch_step
