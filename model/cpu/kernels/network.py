"""The decoder's layers as one kernel, so that a step takes the GIL only a few times."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tapemill.model.cpu.kernels.attention import (
    Memory,
    Scratch,
    attend,
    attend_to_tokens,
    new_scratch,
)
from tapemill.model.cpu.kernels.matrix import Matrices, Rows, aligned, multiply, new_rows
from tapemill.model.cpu.kernels.rows import Norms, take, take_gelu, take_normalised
from tapemill.model.cpu.kernels.simd import LANES, Floats, load, store
from tapemill.model.cpu.kernels.tiles import Tile
from tapemill.model.jit import kernel
from tapemill.model.shapes import HEAD_WIDTH, POSITIONS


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
    """One thread's scratch space, for a number of tokens or frames at a time."""

    rows: Rows
    projected: Floats  # [token, 3 * width]
    queries: Floats  # [token, width]
    attended: Floats  # [token, width]
    hidden: Floats  # [token, 4 * width]
    scores: Floats  # [head, position]
    attention: Scratch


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
        scores=aligned((width // HEAD_WIDTH, POSITIONS)),
        attention=new_scratch(tile),
    )


@kernel
def decoder_layers(
    tile: Tile, x: Floats, blocks: Blocks, cross: CrossAttention, at: Pass, state: State, b: Buffers
) -> None:
    """Run the residual stream x[token, width] through every layer, in place."""
    count, width = x.shape
    layers, heads = len(state.history), width // HEAD_WIDTH
    projected, queries, attended = b.projected[:count], b.queries[:count], b.attended[:count]
    for layer in range(layers):
        take_normalised(x, blocks.attention_norm, layer, b.rows)
        multiply(tile, b.rows, blocks.query_key_value, layer, projected, False)
        history = state.history[layer]
        for token in range(count):
            row, position = at.rows[token], at.positions[token]
            state.owners[row, position] = row
            for k in range(0, 2 * width, LANES):
                store(history[position, row], k, load(projected[token], width + k))
            owners = state.owners[row, : position + 1]
            attend_to_tokens(projected[token], history, owners, attended[token], b.scores)
        take(attended, b.rows)
        multiply(tile, b.rows, blocks.out, layer, x, True)

        take_normalised(x, cross.norm, layer, b.rows)
        multiply(tile, b.rows, cross.query, layer, queries, False)
        for token in range(count if state.keeping[layer] else 0):
            kept = state.asked[layer, at.positions[token], at.rows[token]]
            for k in range(0, width, LANES):
                store(kept, k, load(queries[token], k))
        for slot in range(len(at.bounds) - 1):
            first, last = at.bounds[slot], at.bounds[slot + 1]
            asking, out = queries[first:last], attended[first:last]
            for head in range(heads):
                column, index = head * HEAD_WIDTH, (slot * layers + layer) * heads + head
                attend(tile, asking, column, state.memory, index, True, out, b.attention)
        take(attended, b.rows)
        multiply(tile, b.rows, cross.out, layer, x, True)

        take_normalised(x, blocks.mlp_norm, layer, b.rows)
        multiply(tile, b.rows, blocks.expand, layer, b.hidden[:count], False)
        take_gelu(b.hidden[:count], b.rows)
        multiply(tile, b.rows, blocks.contract, layer, x, True)
