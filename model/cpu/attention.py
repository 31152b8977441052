"""Attention over the audio, with packed keys and values."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tapemill.model.cpu.activations import LOG2_E, approx_exp2, exp2, quantise_row
from tapemill.model.cpu.jit import inner, kernel
from tapemill.model.cpu.matrix import (
    InputRows,
    PackedMatrices,
    aligned_zeros,
    multiply,
    new_matrices,
    new_rows,
    padded,
)
from tapemill.model.cpu.packing import pack, pack_panel
from tapemill.model.cpu.simd import (
    LANES,
    Floats,
    fma,
    load,
    maximum,
    reduce_max,
    reduce_sum,
    round_nearest,
    splat,
    store,
)
from tapemill.model.cpu.tiles import Tile

QK_SCALE = 64**-0.5  # a network with other heads than of 64 scales its queries to match
MASKED = -1e30


class PackedKV(NamedTuple):
    """The keys and values of the audio's frames, as one packed matrix of each for every head."""

    keys: PackedMatrices
    values: PackedMatrices
    sizes: NDArray[np.intp]  # [head]; the keys in use, in whole blocks


class KeyLayout(NamedTuple):
    order: NDArray[np.intp]  # [key]; the frame that it belongs to
    bias: Floats  # [key, in whole blocks]; added to its scores


class AttentionScratch(NamedTuple):
    frames: Floats  # [key, width]
    staging: Floats  # [width, 16]
    mean: Floats  # [width]
    queries: InputRows
    scores: Floats  # [query, key]
    probs: InputRows  # the softmax of the scores; a query takes two rows if it uses two bytes
    attended: Floats  # [row of probs, width]
    extra: Floats  # for the scores of a network's own kind of attention


def new_packed_kv(tile: Tile, heads: int, frames: int, width: int) -> PackedKV:
    """Allocates room for all frames. Fewer frames touch only the start of each head's room."""
    keys = new_matrices(tile, heads, frames, width, sparse=True)
    values = new_matrices(tile, heads, width, frames, sparse=True)
    return PackedKV(keys, values, np.zeros(heads, np.intp))


def key_layout(counts: NDArray[np.intp]) -> KeyLayout:
    """Lays out frames such that frame i weighs in the softmax as counts[i] copies of it would."""
    frames = len(counts)
    # Neighbouring frames have similar values. Four of them in a row would lose two bits to the
    # bound in packing.py, so they are stored far apart, at a prime stride that visits them all.
    order = np.arange(frames) * (397 if frames % 397 else 401) % frames
    bias = np.full(padded(frames), MASKED, np.float32)
    bias[:frames] = np.log(counts[order]) / QK_SCALE
    return KeyLayout(order, bias)


def new_scratch(tile: Tile, frames: int, width: int, extra: tuple[int, int]) -> AttentionScratch:
    queries = max(12, tile.rows)  # at a time: whole blocks, whose scores stay in the cache
    return AttentionScratch(
        frames=aligned_zeros((padded(frames), width)),
        staging=aligned_zeros((width, LANES)),
        mean=aligned_zeros((width,)),
        queries=new_rows(tile, queries, width),
        scores=aligned_zeros((queries, padded(frames))),
        probs=new_rows(tile, 2 * queries, padded(frames), signed=False),
        attended=aligned_zeros((2 * queries, width)),
        extra=aligned_zeros(extra),
    )


@inner
def in_use(kv: PackedKV, index: int) -> tuple[PackedMatrices, PackedMatrices]:
    """Returns one head's keys and values, each as a stack of one matrix of the size in use."""
    size, keys, values, one = kv.sizes[index], kv.keys, kv.values, slice(index, index + 1)
    width = values.scale.shape[1]
    used = slice(size * width)
    return PackedMatrices(
        keys.values[index].reshape(-1)[used].reshape(1, size // LANES, -1),
        keys.scale[index, :size].reshape(1, size),
        keys.bias[index, :size].reshape(1, size),
        keys.offset[index, :size].reshape(1, size),
    ), PackedMatrices(
        values.values[index].reshape(-1)[used].reshape(1, width // LANES, -1),
        values.scale[one],
        values.bias[one],
        values.offset[one],
    )


@inner
def _gather_centred(
    source: Floats, column: int, order: NDArray[np.intp], frames: Floats, mean: Floats
) -> None:
    """Copies one head's columns in the keys' order, and subtracts their mean, which wastes bits."""
    mean[:], frames[len(order) :] = 0, 0
    for place in range(len(order)):
        row = source[order[place]]
        for at in range(0, len(mean), LANES):
            value = load(row, column + at)
            store(frames[place], at, value)
            store(mean, at, fma(value, 1 / len(order), load(mean, at)))
    for place in range(len(order)):
        for at in range(0, len(mean), LANES):
            store(frames[place], at, load(frames[place], at) - load(mean, at))


@kernel
def pack_kv(
    projected: Floats,
    key_column: int,
    value_column: int,
    layout: KeyLayout,
    kv: PackedKV,
    index: int,
    scratch: AttentionScratch,
) -> None:
    """Packs one head's keys and values, which start at the given columns of `projected`."""
    kv.sizes[index], frames = len(layout.bias), scratch.frames[: len(layout.bias)]
    keys, values = in_use(kv, index)
    for at in range(0, len(frames), LANES):
        store(keys.bias[0], at, load(layout.bias, at))
    # The keys' mean is dropped, as the softmax ignores it. The values' mean becomes their bias.
    _gather_centred(projected, key_column, layout.order, frames, scratch.mean)
    pack(frames, keys, 0, scratch.staging)
    _gather_centred(projected, value_column, layout.order, frames, values.bias[0])
    for panel in range(len(scratch.mean) // LANES):
        pack_panel(frames, panel * LANES, values, 0, panel)


@inner
def row_max(scores: Floats) -> float:
    even = odd = splat(MASKED)
    for at in range(0, len(scores), 2 * LANES):
        even, odd = maximum(even, load(scores, at)), maximum(odd, load(scores, at + LANES))
    return reduce_max(maximum(even, odd))  # type: ignore[no-any-return]


@inner
def _softmax(scores: Floats, probs: InputRows, row: int) -> None:
    out, sums = probs.values[row], splat(0.0)
    shift = np.log2(254.5) - row_max(scores) * (QK_SCALE * LOG2_E)
    for at in range(0, len(scores), LANES):
        power = fma(load(scores, at), QK_SCALE * LOG2_E, shift)
        prob = approx_exp2(power) if out.itemsize == 1 else exp2(power)
        store(out, at, prob)
        sums += round_nearest(prob) if out.itemsize == 1 else prob
    probs.scale[row] = 1 / reduce_sum(sums)


@inner
def _softmax_in_two_bytes(scores: Floats, probs: InputRows, row: int) -> None:
    high, low, sums = probs.values[row], probs.values[row + 1], splat(0.0)
    shift = np.log2(65000.0) - row_max(scores) * (QK_SCALE * LOG2_E)
    for at in range(0, len(scores), LANES):
        prob = round_nearest(exp2(fma(load(scores, at), QK_SCALE * LOG2_E, shift)))
        upper = round_nearest((prob - 127.5) * (1 / 256))
        store(high, at, upper)
        store(low, at, fma(upper, -256.0, prob))
        sums += prob
    probs.scale[row], probs.scale[row + 1] = 256 / reduce_sum(sums), 1 / reduce_sum(sums)


@inner
def score_block(
    tile: Tile,
    queries: Floats,
    column: int,
    keys: PackedMatrices,
    scratch: AttentionScratch,
) -> None:
    for row in range(len(queries)):
        quantise_row(queries[row, column : column + len(scratch.mean)], scratch.queries, row)
    multiply(tile, scratch.queries, keys, 0, scratch.scores[: len(queries)], False)


@kernel
def attend(
    tile: Tile,
    queries: Floats,
    column: int,
    kv: PackedKV,
    index: int,
    two_bytes: bool,
    out: Floats,
    scratch: AttentionScratch,
) -> None:
    """Computes one head's attention, whose queries and outputs both start at `column`.

    With `two_bytes`, the attention probabilities are quantised to 16 bits rather than 8.
    """
    keys, values = in_use(kv, index)
    for first in range(0, len(queries), len(scratch.scores)):
        block = slice(first, first + len(scratch.scores))
        score_block(tile, queries[block], column, keys, scratch)
        weigh_values(tile, values, kv.sizes[index], two_bytes, out[block], column, scratch)


@inner
def weigh_values(
    tile: Tile,
    values: PackedMatrices,
    size: int,
    two_bytes: bool,
    out: Floats,
    column: int,
    scratch: AttentionScratch,
) -> None:
    """Takes the softmax of a block's scores, and writes its product with the values to `out`."""
    two_bytes, mean = two_bytes and scratch.probs.values.itemsize == 1, values.bias[0]
    for row in range(len(out)):
        if two_bytes:
            _softmax_in_two_bytes(scratch.scores[row, :size], scratch.probs, 2 * row)
        else:
            _softmax(scratch.scores[row, :size], scratch.probs, row)
    attended = scratch.attended[: 2 * len(out) if two_bytes else len(out)]
    multiply(tile, scratch.probs, values, 0, attended, False)
    for row in range(len(out)):
        for at in range(0, len(mean), LANES):
            if two_bytes:  # the product has added the mean to both rows
                high, low = load(attended[2 * row], at), load(attended[2 * row + 1], at)
                value = high + low - load(mean, at)
            else:
                value = load(attended[row], at)
            store(out[row], column + at, value)


@kernel
def attention_scores(
    tile: Tile,
    queries: Floats,
    column: int,
    layout: KeyLayout,
    kv: PackedKV,
    index: int,
    out: Floats,
    scratch: AttentionScratch,
) -> None:
    """Writes one head's pre-softmax scores to out[query, frame], up to a constant per query.

    A frame that stands for several gets the score of one of them.
    """
    keys = in_use(kv, index)[0]
    for first in range(0, len(queries), len(scratch.scores)):
        count = min(len(scratch.scores), len(queries) - first)
        score_block(tile, queries[first : first + count], column, keys, scratch)
        for row in range(count):
            for place in range(len(layout.order)):
                score = scratch.scores[row, place] - layout.bias[place]
                out[first + row, layout.order[place]] = score * QK_SCALE
