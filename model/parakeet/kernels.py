"""The Conformer's layers and its strided convolutions, as kernels for the CPU engine."""

from typing import NamedTuple

from tapemill.model.cpu.activations import (
    LOG2_E,
    LayerNorms,
    exp2,
    layer_norm,
    quantise_layer_norm,
    quantise_row,
    quantise_rows,
)
from tapemill.model.cpu.attention import (
    AttentionScratch,
    KeyLayout,
    PackedKV,
    in_use,
    pack_kv,
    score_block,
    weigh_values,
)
from tapemill.model.cpu.jit import inner, kernel
from tapemill.model.cpu.matrix import BLOCK, InputRows, PackedMatrices, multiply, multiply_columns
from tapemill.model.cpu.simd import LANES, Floats, Vector, fma, load, maximum, splat, store
from tapemill.model.cpu.tiles import Tile
from tapemill.model.cpu.work_sharing import WorkerState, claim_chunk, claimed_chunk
from tapemill.model.parakeet.checkpoint import MOST_FRAMES

CHUNK_FRAMES = 96  # at a time: a quarter of a window, and a multiple of every tile's rows


class FeedForward(NamedTuple):
    norm: LayerNorms
    up: PackedMatrices
    down: PackedMatrices  # halved, as the module adds half of its output


class Layers(NamedTuple):
    """The weights of every layer."""

    first: FeedForward
    attention_norm: LayerNorms
    query_key_value: PackedMatrices
    relative_keys: PackedMatrices  # for each layer and head
    out: PackedMatrices
    convolution_norm: LayerNorms
    gate: PackedMatrices
    depthwise: Floats  # [layer, tap, width], and then a row for the bias
    pointwise: PackedMatrices
    second: FeedForward
    norm: LayerNorms


class Activations(NamedTuple):
    """Those of one window, which threads share."""

    x: Floats  # [frame, width]; the residual stream
    projected: Floats  # [frame, 3 * width]
    attended: Floats  # [frame, width]
    gated: Floats  # [frame, width]


class Scratch(NamedTuple):
    """One thread's own."""

    rows: InputRows
    hidden: Floats  # [frame of a chunk, the widest layer]
    kv: PackedKV
    attention: AttentionScratch


@inner
def _gated(value: Vector, gate: Vector) -> Vector:
    """Returns value * sigmoid(gate)."""
    return value / (1.0 + exp2(maximum(gate, -60.0) * -LOG2_E))


@inner
def _feed_forward(tile: Tile, x: Floats, module: FeedForward, layer: int, own: Scratch) -> None:
    work = own.rows.work[: module.up.scale.shape[1]]
    quantise_layer_norm(x, module.norm, layer, own.rows)
    multiply(tile, own.rows, module.up, layer, own.hidden[: len(x)], False)
    for frame in range(len(x)):
        for at in range(0, len(work), LANES):
            store(work, at, _gated(load(own.hidden[frame], at), load(own.hidden[frame], at)))
        quantise_row(work, own.rows, frame)
    multiply(tile, own.rows, module.down, layer, x, True)


@inner
def _attend(
    tile: Tile, a: Activations, relative: PackedMatrices, index: int, column: int, own: Scratch
) -> None:
    """Computes one head's attention, whose keys and values have been packed."""
    (keys, values), size, scratch = in_use(own.kv, 0), own.kv.sizes[0], own.attention
    for first in range(0, len(a.x), len(scratch.scores)):
        out = a.attended[first : first + len(scratch.scores)]
        score_block(tile, a.projected[first : first + len(out)], column, keys, scratch)
        # Only the distances at which these queries meet some key are multiplied.
        start = MOST_FRAMES - 1 - first
        left, right = (start - len(out) + 1) // BLOCK * BLOCK, -(-(start + size) // BLOCK) * BLOCK
        by_distance = scratch.extra[: len(out)]
        multiply_columns(tile, scratch.queries, relative, index, by_distance, False, left, right)
        for row in range(len(out)):
            scores = scratch.scores[row]
            for at in range(0, size, LANES):
                store(scores, at, load(scores, at) + load(by_distance[row], start - row + at))
        weigh_values(tile, values, size, True, out, column, scratch)


@inner
def _convolve(gated: Floats, first: int, count: int, taps: Floats, rows: InputRows) -> None:
    """Stores the SiLU of the depthwise convolution in `rows`, for some frames."""
    work, reach = rows.work[: gated.shape[1]], (len(taps) - 1) // 2
    for frame in range(first, first + count):
        low, high = max(frame - reach, 0), min(frame + reach + 1, len(gated))
        for at in range(0, len(work), LANES):
            total = load(taps[len(taps) - 1], at)
            for other in range(low, high):
                total = fma(load(gated[other], at), load(taps[other - frame + reach], at), total)
            store(work, at, _gated(total, total))
        quantise_row(work, rows, frame - first)


@kernel
def conformer_layer(
    tile: Tile,
    a: Activations,
    w: Layers,
    layer: int,
    layout: KeyLayout,
    own: Scratch,
    worker: WorkerState,
) -> None:
    """Runs one layer in place. Threads share it by chunks of frames, and by heads."""
    (frames, width), head_width = a.x.shape, len(own.attention.mean)
    chunks, heads = -(-frames // CHUNK_FRAMES), width // head_width
    while claim_chunk(worker, chunks):
        first = claimed_chunk(worker) * CHUNK_FRAMES
        x = a.x[first : first + CHUNK_FRAMES]
        _feed_forward(tile, x, w.first, layer, own)
        quantise_layer_norm(x, w.attention_norm, layer, own.rows)
        projected = a.projected[first : first + len(x)]
        multiply(tile, own.rows, w.query_key_value, layer, projected, False)
    while claim_chunk(worker, heads):
        query = claimed_chunk(worker) * head_width
        pack_kv(a.projected, query + width, query + 2 * width, layout, own.kv, 0, own.attention)
        _attend(tile, a, w.relative_keys, layer * heads + claimed_chunk(worker), query, own)
    while claim_chunk(worker, chunks):
        first = claimed_chunk(worker) * CHUNK_FRAMES
        x = a.x[first : first + CHUNK_FRAMES]
        quantise_rows(a.attended[first : first + len(x)], own.rows)
        multiply(tile, own.rows, w.out, layer, x, True)
        quantise_layer_norm(x, w.convolution_norm, layer, own.rows)
        multiply(tile, own.rows, w.gate, layer, own.hidden[: len(x)], False)
        for frame in range(len(x)):
            row = own.hidden[frame]
            for at in range(0, width, LANES):
                store(a.gated[first + frame], at, _gated(load(row, at), load(row, width + at)))
    while claim_chunk(worker, chunks):
        first = claimed_chunk(worker) * CHUNK_FRAMES
        x = a.x[first : first + CHUNK_FRAMES]
        _convolve(a.gated, first, len(x), w.depthwise[layer], own.rows)
        multiply(tile, own.rows, w.pointwise, layer, x, True)
        _feed_forward(tile, x, w.second, layer, own)
        layer_norm(x, w.norm, layer)


@kernel
def strided_convolution(source: Floats, offset: int, taps: Floats, out: Floats) -> None:
    """Applies a 3 by 3 convolution of stride 2 to source[time, band, channel], channel by channel.

    out[0] is centred on source[offset], and zeros surround the source. A source of one channel is
    the mel, which feeds all channels. Any other is rectified first. `taps` ends with the bias.
    """
    for time in range(len(out)):
        centre = offset + 2 * time
        for band in range(out.shape[1]):
            row = out[time, band]
            for at in range(0, len(row), LANES):
                store(row, at, load(taps[9], at))
            for near in range(max(centre - 1, 0), min(centre + 2, len(source))):
                for other in range(max(2 * band - 1, 0), 2 * band + 2):
                    tap, cell = (
                        taps[3 * (near - centre) + other - 2 * band + 4],
                        source[near, other],
                    )
                    for at in range(0, len(row), LANES):
                        value = splat(cell[0]) if len(cell) == 1 else maximum(load(cell, at), 0.0)
                        store(row, at, fma(value, load(tap, at), load(row, at)))
