"""Whisper's layers as kernels, so that they seldom take the GIL. A `while` is a step of a crew."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tapemill.model.cpu.kernels.attention import (
    Memory,
    Scratch,
    attend,
    attend_to_tokens,
    remember,
)
from tapemill.model.cpu.kernels.matrix import (
    Matrices,
    Rows,
    aligned,
    multiply,
    multiply_together,
    new_rows,
)
from tapemill.model.cpu.kernels.rows import Norms, take, take_gelu, take_normalised
from tapemill.model.cpu.kernels.simd import LANES, Floats, load, store
from tapemill.model.cpu.kernels.tiles import Tile
from tapemill.model.cpu.kernels.work_sharing import Hand, held, takes
from tapemill.model.jit import inner, kernel
from tapemill.model.shapes import HEAD_WIDTH

BAND = 126  # frames that the encoder takes at a time; a multiple of the x86 tiles' rows


class Blocks(NamedTuple):
    """The self-attention and the MLP of every layer."""

    attention_norm: Norms
    query_key_value: Matrices
    out: Matrices
    mlp_norm: Norms
    expand: Matrices
    contract: Matrices


class CrossAttention(NamedTuple):
    norm: Norms
    query: Matrices
    key_value: Matrices
    out: Matrices


class Buffers(NamedTuple):
    """Scratch space for a number of tokens or frames at a time."""

    rows: Rows
    projected: Floats  # [token, 3 * width]
    queries: Floats  # [token, width]
    attended: Floats  # [token, width]
    hidden: Floats  # [token, 4 * width]


class Activations(NamedTuple):
    """Of one window in the encoder."""

    x: Floats  # [frame, width]; the residual stream
    projected: Floats  # [frame, 3 * width]
    attended: Floats  # [frame, width]


class Pass(NamedTuple):
    """Where the tokens of one pass through the decoder belong."""

    rows: NDArray[np.intp]  # [token]
    positions: NDArray[np.intp]  # [token]
    bounds: NDArray[np.intp]  # [slot + 1]; a slot's tokens lie between two of these


class State(NamedTuple):
    """What the decoder keeps between passes."""

    memory: Memory  # by slot, then layer, then head
    history: Floats  # [layer, position, row, 2 * width]; late positions are seldom paged in
    owners: NDArray[np.intp]  # [row, position]; the row of `history` that holds this row's token
    asked: Floats  # [layer, position, row, width]; the cross-attention's queries, for alignment
    keeping: NDArray[np.bool_]  # [layer]; the rest of `asked` is never paged in


def new_buffers(tile: Tile, tokens: int, width: int) -> Buffers:
    return Buffers(
        rows=new_rows(tile, tokens, 4 * width),
        projected=aligned((tokens, 3 * width)),
        queries=aligned((tokens, width)),
        attended=aligned((tokens, width)),
        hidden=aligned((tokens, 4 * width)),
    )


@kernel
def encoder_layer(
    tile: Tile,
    arrays: Activations,
    blocks: Blocks,
    layer: int,
    memory: Memory,
    b: Buffers,
    own: Scratch,
    hand: Hand,
) -> None:
    """A crew shares `arrays`, in bands of frames and in heads. The last four are a thread's own."""
    frames, width = arrays.x.shape
    n_mels = -(-frames // BAND)
    while takes(hand, n_mels):
        band = slice(held(hand) * BAND, (held(hand) + 1) * BAND)
        take_normalised(arrays.x[band], blocks.attention_norm, layer, b.rows)
        multiply(tile, b.rows, blocks.query_key_value, layer, arrays.projected[band], False)
    while takes(hand, width // HEAD_WIDTH):
        query = held(hand) * HEAD_WIDTH
        remember(arrays.projected, query + width, query + 2 * width, memory, 0, own)
        attend(tile, arrays.projected, query, memory, 0, False, arrays.attended, own)
    while takes(hand, n_mels):
        band = slice(held(hand) * BAND, (held(hand) + 1) * BAND)
        x = arrays.x[band]
        take(arrays.attended[band], b.rows)
        multiply(tile, b.rows, blocks.out, layer, x, True)
        take_normalised(x, blocks.mlp_norm, layer, b.rows)
        multiply(tile, b.rows, blocks.expand, layer, b.hidden[: len(x)], False)
        take_gelu(b.hidden[: len(x)], b.rows)
        multiply(tile, b.rows, blocks.contract, layer, x, True)


@kernel
def decoder_layers(
    tile: Tile,
    x: Floats,
    blocks: Blocks,
    cross: CrossAttention,
    at: Pass,
    state: State,
    b: Buffers,
    own: Scratch,
    hand: Hand,
) -> None:
    """Run the residual stream x[token, width] through every layer, in place.

    A crew shares all but `own` and `hand`.
    """
    count, width = x.shape
    layers, heads = len(state.history), width // HEAD_WIDTH
    projected, queries, attended = b.projected[:count], b.queries[:count], b.attended[:count]
    for layer in range(layers):
        while takes(hand, 1):
            take_normalised(x, blocks.attention_norm, layer, b.rows)
        multiply_together(tile, b.rows, blocks.query_key_value, layer, projected, False, hand)
        history = state.history[layer]
        while takes(hand, 1):
            _keep(projected, width, at, history)
        while takes(hand, count):
            token = held(hand)
            owners = state.owners[at.rows[token], : at.positions[token] + 1]
            attend_to_tokens(projected[token], history, owners, attended[token], own.tokens)
        while takes(hand, 1):
            take(attended, b.rows)
        multiply_together(tile, b.rows, blocks.out, layer, x, True, hand)

        while takes(hand, 1):
            take_normalised(x, cross.norm, layer, b.rows)
        multiply_together(tile, b.rows, cross.query, layer, queries, False, hand)
        while state.keeping[layer] and takes(hand, 1):
            _keep(queries, 0, at, state.asked[layer])
        while takes(hand, (len(at.bounds) - 1) * heads):
            slot, head = divmod(held(hand), heads)
            first, last = at.bounds[slot], at.bounds[slot + 1]
            asking, out = queries[first:last], attended[first:last]
            column, index = head * HEAD_WIDTH, (slot * layers + layer) * heads + head
            attend(tile, asking, column, state.memory, index, True, out, own)
        while takes(hand, 1):
            take(attended, b.rows)
        multiply_together(tile, b.rows, cross.out, layer, x, True, hand)

        while takes(hand, 1):
            take_normalised(x, blocks.mlp_norm, layer, b.rows)
        multiply_together(tile, b.rows, blocks.expand, layer, b.hidden[:count], False, hand)
        while takes(hand, 1):
            take_gelu(b.hidden[:count], b.rows)
        multiply_together(tile, b.rows, blocks.contract, layer, x, True, hand)


@inner
def _keep(values: Floats, column: int, at: Pass, into: Floats) -> None:
    """into[position, row] = values[token, column:], for each token."""
    for token in range(len(values)):
        kept = into[at.positions[token], at.rows[token]]
        for k in range(0, len(kept), LANES):
            store(kept, k, load(values[token], column + k))
