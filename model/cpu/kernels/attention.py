"""Attention: over the audio with packed keys and values, and over earlier tokens in float32."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tapemill.model.cpu.kernels.matrix import (
    Matrices,
    Rows,
    aligned,
    multiply,
    new_matrices,
    new_rows,
    padded,
)
from tapemill.model.cpu.kernels.packing import pack, pack_panel
from tapemill.model.cpu.kernels.rows import LOG2_E, exp2, rough_exp2, take_row
from tapemill.model.cpu.kernels.simd import (
    LANES,
    Floats,
    fma,
    largest,
    load,
    maximum,
    nearest,
    splat,
    store,
    total,
)
from tapemill.model.cpu.kernels.tiles import Tile
from tapemill.model.jit import inner, kernel
from tapemill.model.shapes import FRAMES, HEAD_WIDTH, POSITIONS

_KEYS = padded(FRAMES)
_QUERIES = 12  # attended at a time, so that their scores stay in the cache
_SHARPNESS = HEAD_WIDTH**-0.5
_NEVER = -1e30


class Memory(NamedTuple):
    """Keys and values of the audio's frames, a matrix of each for every head."""

    keys: Matrices
    values: Matrices
    order: NDArray[np.intp]  # the frame at each place among the keys


class Scratch(NamedTuple):
    frames: Floats  # [key, 64]
    staging: Floats  # [64, 16]
    mean: Floats  # [64]
    queries: Rows
    scores: Floats  # [query, key]
    shares: Rows  # the softmax of the scores; two rows a query when it takes two bytes
    mixed: Floats  # [row of shares, 64]
    tokens: Floats  # [head, position]; the scores of `attend_to_tokens`


def new_memory(tile: Tile, heads: int, counts: NDArray[np.intp] | None = None) -> Memory:
    """For every frame, or for fewer that each count so many times."""
    frames = FRAMES if counts is None else len(counts)
    # Neighbouring frames have like values, and four of those in a row would cost the bound in
    # packing.py two bits, so they are stored far apart. No number of frames is a multiple of this.
    order = np.arange(frames) * 397 % frames
    keys = new_matrices(tile, heads, frames, HEAD_WIDTH)
    keys.bias[:, frames:] = _NEVER
    if counts is not None:
        keys.bias[:, :frames] = np.log(counts[order]) / _SHARPNESS
    return Memory(keys, new_matrices(tile, heads, HEAD_WIDTH, frames), order)


def new_scratch(tile: Tile, heads: int) -> Scratch:
    return Scratch(
        frames=aligned((_KEYS, HEAD_WIDTH)),
        staging=aligned((HEAD_WIDTH, LANES)),
        mean=aligned((HEAD_WIDTH,)),
        queries=new_rows(tile, _QUERIES, HEAD_WIDTH),
        scores=aligned((_QUERIES, _KEYS)),
        shares=new_rows(tile, 2 * _QUERIES, _KEYS, signed=False),
        mixed=aligned((2 * _QUERIES, HEAD_WIDTH)),
        tokens=aligned((heads, POSITIONS)),
    )


@inner
def _gather(
    source: Floats, column: int, order: NDArray[np.intp], frames: Floats, mean: Floats
) -> None:
    """Copy one head's columns in the keys' order, less their mean, which would waste bits."""
    mean[:] = 0
    for place in range(len(order)):
        row = source[order[place]]
        for at in range(0, HEAD_WIDTH, LANES):
            value = load(row, column + at)
            store(frames[place], at, value)
            store(mean, at, fma(value, 1 / len(order), load(mean, at)))
    for place in range(len(order)):
        for at in range(0, HEAD_WIDTH, LANES):
            store(frames[place], at, load(frames[place], at) - load(mean, at))


@kernel
def remember(projected: Floats, key: int, value: int, into: Memory, index: int, s: Scratch) -> None:
    """Pack one head's keys and values, which start at those columns of projected[frame, :]."""
    _gather(projected, key, into.order, s.frames, s.mean)  # the softmax ignores the keys' mean
    pack(s.frames[: into.keys.scale.shape[1]], into.keys, index, s.staging)
    _gather(projected, value, into.order, s.frames, into.values.bias[index])
    for panel in range(HEAD_WIDTH // LANES):
        pack_panel(s.frames, panel * LANES, into.values, index, panel)


@inner
def _peak(scores: Floats) -> float:
    even = odd = splat(_NEVER)
    for at in range(0, len(scores), 2 * LANES):
        even, odd = maximum(even, load(scores, at)), maximum(odd, load(scores, at + LANES))
    return largest(maximum(even, odd))  # type: ignore[no-any-return]


@inner
def _softmax(scores: Floats, shares: Rows, row: int) -> None:
    out, sums = shares.values[row], splat(0.0)
    shift = np.log2(254.5) - _peak(scores) * (_SHARPNESS * LOG2_E)
    for at in range(0, len(scores), LANES):
        power = fma(load(scores, at), _SHARPNESS * LOG2_E, shift)
        share = rough_exp2(power) if out.itemsize == 1 else exp2(power)
        store(out, at, share)
        sums += nearest(share) if out.itemsize == 1 else share
    shares.scale[row] = 1 / total(sums)


@inner
def _softmax_in_two_bytes(scores: Floats, shares: Rows, row: int) -> None:
    high, low, sums = shares.values[row], shares.values[row + 1], splat(0.0)
    shift = np.log2(65000.0) - _peak(scores) * (_SHARPNESS * LOG2_E)
    for at in range(0, len(scores), LANES):
        share = nearest(exp2(fma(load(scores, at), _SHARPNESS * LOG2_E, shift)))
        upper = nearest((share - 127.5) * (1 / 256))
        store(high, at, upper)
        store(low, at, fma(upper, -256.0, share))
        sums += share
    shares.scale[row], shares.scale[row + 1] = 256 / total(sums), 1 / total(sums)


@inner
def _score(
    tile: Tile, queries: Floats, column: int, keys: Matrices, index: int, s: Scratch
) -> None:
    for row in range(len(queries)):
        take_row(queries[row, column : column + HEAD_WIDTH], s.queries, row)
    multiply(tile, s.queries, keys, index, s.scores[: len(queries)], False)


@kernel
def attend(
    tile: Tile,
    queries: Floats,
    column: int,
    memory: Memory,
    index: int,
    fine: bool,
    out: Floats,
    s: Scratch,
) -> None:
    """One head, whose queries and results start at `column`. `fine` gives shares two bytes."""
    fine = fine and s.shares.values.itemsize == 1
    mean, keys = memory.values.bias[index], memory.keys.scale.shape[1]
    for first in range(0, len(queries), _QUERIES):
        count = min(_QUERIES, len(queries) - first)
        _score(tile, queries[first : first + count], column, memory.keys, index, s)
        for row in range(count):
            if fine:
                _softmax_in_two_bytes(s.scores[row, :keys], s.shares, 2 * row)
            else:
                _softmax(s.scores[row, :keys], s.shares, row)
        mixed = s.mixed[: 2 * count if fine else count]
        multiply(tile, s.shares, memory.values, index, mixed, False)
        for row in range(count):
            for at in range(0, HEAD_WIDTH, LANES):
                if fine:  # the product has added the mean to both rows
                    value = load(mixed[2 * row], at) + load(mixed[2 * row + 1], at) - load(mean, at)
                else:
                    value = load(mixed[row], at)
                store(out[first + row], column + at, value)


@kernel
def score(
    tile: Tile, queries: Floats, column: int, memory: Memory, index: int, out: Floats, s: Scratch
) -> None:
    """out[query, frame]: one head's scores before the softmax, less a constant for each query."""
    for first in range(0, len(queries), _QUERIES):
        count = min(_QUERIES, len(queries) - first)
        _score(tile, queries[first : first + count], column, memory.keys, index, s)
        for row in range(count):
            for place in range(len(memory.order)):
                out[first + row, memory.order[place]] = s.scores[row, place] * _SHARPNESS


@kernel
def attend_to_tokens(
    query: Floats, history: Floats, owners: NDArray[np.intp], out: Floats, scores: Floats
) -> None:
    """One token's attention, with every head, to history[position, owners[position]].

    A row of the history is a token's keys, then its values. `scores` is scratch: [head, position].
    """
    width, count = len(out), len(owners)
    for position in range(count):
        row = history[position, owners[position]]
        for head in range(width // HEAD_WIDTH):
            products = splat(0.0)
            for at in range(head * HEAD_WIDTH, (head + 1) * HEAD_WIDTH, LANES):
                products = fma(load(query, at), load(row, at), products)
            scores[head, position] = total(products)
    for head in range(width // HEAD_WIDTH):
        shares, sums = scores[head, : -(-count // (2 * LANES)) * 2 * LANES], splat(0.0)
        shares[count:] = _NEVER
        peak = _peak(shares)
        for at in range(0, len(shares), LANES):
            share = exp2((load(shares, at) - peak) * (_SHARPNESS * LOG2_E))
            store(shares, at, share)
            sums += share
        for at in range(0, len(shares), LANES):
            store(shares, at, load(shares, at) / total(sums))
    out[:] = 0
    for position in range(count):
        row = history[position, owners[position]]
        for at in range(0, width, LANES):
            share = scores[at // HEAD_WIDTH, position]
            store(out, at, fma(load(row, width + at), share, load(out, at)))
