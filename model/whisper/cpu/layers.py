"""Whisper's layers, compiled as whole kernels so that they seldom take the GIL.

Each `while claim_chunk(...)` is one step that threads share, as `work_sharing.py` explains.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tapemill.model.cpu.activations import (
    LayerNorms,
    quantise_gelu,
    quantise_layer_norm,
    quantise_rows,
)
from tapemill.model.cpu.attention import (
    AttentionScratch,
    KeyLayout,
    PackedKV,
    attend,
    pack_kv,
)
from tapemill.model.cpu.jit import inner, kernel
from tapemill.model.cpu.matrix import (
    InputRows,
    PackedMatrices,
    aligned_zeros,
    multiply,
    multiply_shared,
    new_rows,
)
from tapemill.model.cpu.simd import LANES, Floats, load, store
from tapemill.model.cpu.tiles import Tile
from tapemill.model.cpu.work_sharing import WorkerState, claim_chunk, claimed_chunk
from tapemill.model.whisper.cpu.token_attention import attend_to_tokens
from tapemill.model.whisper.shapes import HEAD_WIDTH

CHUNK_FRAMES = 126  # frames that the encoder takes at a time; a multiple of the x86 tiles' rows


class Blocks(NamedTuple):
    """The self-attention and the MLP of every layer."""

    attention_norm: LayerNorms
    query_key_value: PackedMatrices
    out: PackedMatrices
    mlp_norm: LayerNorms
    mlp1: PackedMatrices
    mlp2: PackedMatrices


class CrossAttention(NamedTuple):
    norm: LayerNorms
    query: PackedMatrices
    key_value: PackedMatrices
    out: PackedMatrices


class LayerBuffers(NamedTuple):
    """Scratch space for a number of tokens or frames at a time."""

    rows: InputRows
    projected: Floats  # [token, 3 * width]
    queries: Floats  # [token, width]
    attended: Floats  # [token, width]
    hidden: Floats  # [token, 4 * width]


class EncoderActivations(NamedTuple):
    """The activations of one window in the encoder."""

    x: Floats  # [frame, width]; the residual stream
    projected: Floats  # [frame, 3 * width]
    attended: Floats  # [frame, width]


class TokenLayout(NamedTuple):
    """The row, position and slot of each token in one pass through the decoder."""

    rows: NDArray[np.intp]  # [token]
    positions: NDArray[np.intp]  # [token]
    bounds: NDArray[np.intp]  # [slot + 1]; a slot's tokens lie between two of these


class DecoderState(NamedTuple):
    """What the decoder keeps between passes."""

    cross_kv: PackedKV  # by slot, then layer, then head
    kv_cache: Floats  # [layer, position, row, 2 * width]; late positions are seldom paged in
    cache_rows: NDArray[np.intp]  # [row, position]; the row of `kv_cache` with this row's token
    cross_queries: Floats  # [layer, position, row, width]; kept for alignment
    keeps_queries: NDArray[np.bool_]  # [layer]; other layers' queries are never paged in


def new_buffers(tile: Tile, tokens: int, width: int) -> LayerBuffers:
    return LayerBuffers(
        rows=new_rows(tile, tokens, 4 * width),
        projected=aligned_zeros((tokens, 3 * width)),
        queries=aligned_zeros((tokens, width)),
        attended=aligned_zeros((tokens, width)),
        hidden=aligned_zeros((tokens, 4 * width)),
    )


@kernel
def encoder_layer(
    tile: Tile,
    arrays: EncoderActivations,
    blocks: Blocks,
    layer: int,
    layout: KeyLayout,
    kv: PackedKV,
    b: LayerBuffers,
    scratch: AttentionScratch,
    worker: WorkerState,
) -> None:
    """Runs one encoder layer in place. Threads share `arrays`, by chunks of frames and by heads.

    The last four arguments belong to the calling thread.
    """
    frames, width = arrays.x.shape
    chunks = -(-frames // CHUNK_FRAMES)
    while claim_chunk(worker, chunks):
        chunk = slice(
            claimed_chunk(worker) * CHUNK_FRAMES, (claimed_chunk(worker) + 1) * CHUNK_FRAMES
        )
        quantise_layer_norm(arrays.x[chunk], blocks.attention_norm, layer, b.rows)
        multiply(tile, b.rows, blocks.query_key_value, layer, arrays.projected[chunk], False)
    while claim_chunk(worker, width // HEAD_WIDTH):
        query = claimed_chunk(worker) * HEAD_WIDTH
        pack_kv(arrays.projected, query + width, query + 2 * width, layout, kv, 0, scratch)
        attend(tile, arrays.projected, query, kv, 0, False, arrays.attended, scratch)
    while claim_chunk(worker, chunks):
        chunk = slice(
            claimed_chunk(worker) * CHUNK_FRAMES, (claimed_chunk(worker) + 1) * CHUNK_FRAMES
        )
        x = arrays.x[chunk]
        quantise_rows(arrays.attended[chunk], b.rows)
        multiply(tile, b.rows, blocks.out, layer, x, True)
        quantise_layer_norm(x, blocks.mlp_norm, layer, b.rows)
        multiply(tile, b.rows, blocks.mlp1, layer, b.hidden[: len(x)], False)
        quantise_gelu(b.hidden[: len(x)], b.rows)
        multiply(tile, b.rows, blocks.mlp2, layer, x, True)


@kernel
def decoder_layers(
    tile: Tile,
    x: Floats,
    blocks: Blocks,
    cross: CrossAttention,
    layout: TokenLayout,
    state: DecoderState,
    b: LayerBuffers,
    scratch: AttentionScratch,
    worker: WorkerState,
) -> None:
    """Runs the residual stream x[token, width] through every layer, in place.

    Threads share every argument but `scratch` and `worker`.
    """
    count, width = x.shape
    layers, heads = len(state.kv_cache), width // HEAD_WIDTH
    projected, queries, attended = b.projected[:count], b.queries[:count], b.attended[:count]
    for layer in range(layers):
        while claim_chunk(worker, 1):
            quantise_layer_norm(x, blocks.attention_norm, layer, b.rows)
        multiply_shared(tile, b.rows, blocks.query_key_value, layer, projected, False, worker)
        kv_cache = state.kv_cache[layer]
        while claim_chunk(worker, 1):
            _write_at_positions(projected, width, layout, kv_cache)
        while claim_chunk(worker, count):
            token = claimed_chunk(worker)
            cache_rows = state.cache_rows[layout.rows[token], : layout.positions[token] + 1]
            attend_to_tokens(projected[token], kv_cache, cache_rows, attended[token], scratch.extra)
        while claim_chunk(worker, 1):
            quantise_rows(attended, b.rows)
        multiply_shared(tile, b.rows, blocks.out, layer, x, True, worker)

        while claim_chunk(worker, 1):
            quantise_layer_norm(x, cross.norm, layer, b.rows)
        multiply_shared(tile, b.rows, cross.query, layer, queries, False, worker)
        while state.keeps_queries[layer] and claim_chunk(worker, 1):
            _write_at_positions(queries, 0, layout, state.cross_queries[layer])
        while claim_chunk(worker, (len(layout.bounds) - 1) * heads):
            slot, head = divmod(claimed_chunk(worker), heads)
            first, last = layout.bounds[slot], layout.bounds[slot + 1]
            slot_queries, out = queries[first:last], attended[first:last]
            column, index = head * HEAD_WIDTH, (slot * layers + layer) * heads + head
            attend(tile, slot_queries, column, state.cross_kv, index, True, out, scratch)
        while claim_chunk(worker, 1):
            quantise_rows(attended, b.rows)
        multiply_shared(tile, b.rows, cross.out, layer, x, True, worker)

        while claim_chunk(worker, 1):
            quantise_layer_norm(x, blocks.mlp_norm, layer, b.rows)
        multiply_shared(tile, b.rows, blocks.mlp1, layer, b.hidden[:count], False, worker)
        while claim_chunk(worker, 1):
            quantise_gelu(b.hidden[:count], b.rows)
        multiply_shared(tile, b.rows, blocks.mlp2, layer, x, True, worker)


@inner
def _write_at_positions(values: Floats, column: int, layout: TokenLayout, into: Floats) -> None:
    """Sets into[position, row] = values[token, column:] for each token."""
    for token in range(len(values)):
        kept = into[layout.positions[token], layout.rows[token]]
        for k in range(0, len(kept), LANES):
            store(kept, k, load(values[token], column + k))
