"""Whisper's decoder, over a cache of keys and values that is written at explicit positions."""

from collections.abc import Sequence

import numpy as np

from tapemill.model.cpu.kernels.attention import new_memory, remember
from tapemill.model.cpu.kernels.matrix import aligned, multiply, new_rows, padded
from tapemill.model.cpu.kernels.network import Pass, State, decoder_layers, new_buffers
from tapemill.model.cpu.kernels.rows import take, take_normalised
from tapemill.model.cpu.kernels.simd import Floats
from tapemill.model.cpu.kernels.tiles import Tile
from tapemill.model.cpu.weights import DecoderWeights
from tapemill.model.engine import Features, Integers
from tapemill.model.shapes import FRAMES, HEAD_WIDTH, POSITIONS, Shapes


class CpuDecoder:
    def __init__(
        self, weights: DecoderWeights, shapes: Shapes, tile: Tile, slots: int, width: int
    ) -> None:
        self._weights, self._shapes, self._tile = weights, shapes, tile
        self._slots, self._width = slots, width
        layers, rows = shapes.decoder_layers, slots * width
        self._state = State(
            new_memory(tile, slots * layers * shapes.heads),
            aligned((layers, POSITIONS, rows, 2 * shapes.width)),
            np.zeros((rows, POSITIONS), np.intp),
        )
        self._buffers = new_buffers(tile, rows, shapes.width)
        self._frames = new_rows(tile, FRAMES, shapes.width)
        self._projected = aligned((FRAMES, 2 * shapes.width))

    def admit(self, slot: int, features: Features) -> None:
        shapes, projected = self._shapes, self._projected
        take(np.array(features, np.float32), self._frames)
        for layer in range(shapes.decoder_layers):
            multiply(
                self._tile, self._frames, self._weights.cross.key_value, layer, projected, False
            )
            for head in range(shapes.heads):
                key, index = (
                    head * HEAD_WIDTH,
                    (slot * shapes.decoder_layers + layer) * shapes.heads,
                )
                value, scratch = key + shapes.width, self._buffers.attention
                remember(projected, key, value, self._state.memory, index + head, scratch)

    def reorder(self, slot: int, parents: Sequence[int]) -> None:
        owners = self._state.owners[slot * self._width : (slot + 1) * self._width]
        owners[:] = owners[list(parents)]

    def step(
        self, tokens: Integers, positions: Integers, counts: Integers, read: Integers | None = None
    ) -> Floats:
        x, _ = self._forward(tokens, positions, counts, heads=())
        live, starts = counts > 0, np.cumsum(counts) - counts
        columns = np.arange(tokens.shape[1]) if read is None else read[:, None]
        wanted = (starts[:, None] + np.minimum(columns, counts[:, None] - 1))[live]
        return self._logits(x[wanted.ravel()]).reshape(*wanted.shape, -1)

    def attend(
        self, slot: int, tokens: Sequence[int], heads: Sequence[tuple[int, int]]
    ) -> tuple[Floats, Floats]:
        positions, counts = np.zeros((2, self._slots * self._width), np.intp)
        counts[slot * self._width] = len(tokens)
        x, scores = self._forward(np.tile(tokens, (len(counts), 1)), positions, counts, heads)
        return scores, self._logits(x)

    def _forward(
        self,
        tokens: Integers,
        positions: Integers,
        counts: Integers,
        heads: Sequence[tuple[int, int]],
    ) -> tuple[Floats, Floats]:
        weights, shapes = self._weights, self._shapes
        rows, columns = np.nonzero(np.arange(tokens.shape[1]) < counts[:, None])
        places = positions[rows] + columns
        x = (
            weights.embedding[tokens[rows, columns]] + weights.positions[places]
        )  # checks both bounds
        at = Pass(
            np.ascontiguousarray(rows),
            places,
            np.searchsorted(rows, np.arange(self._slots + 1) * self._width),
            np.full((shapes.decoder_layers, shapes.heads), -1),
            np.empty((len(heads), len(x), FRAMES), np.float32),
        )
        for place, head in enumerate(heads):
            at.recorded[head] = place
        self._make_room(len(x))
        decoder_layers(self._tile, x, weights.blocks, weights.cross, at, self._state, self._buffers)
        return x, at.record

    def _logits(self, x: Floats) -> Floats:
        self._make_room(len(x))
        logits = np.empty((len(x), padded(self._shapes.vocabulary)), np.float32)
        take_normalised(x, self._weights.norm, 0, self._buffers.rows)
        multiply(self._tile, self._buffers.rows, self._weights.logits, 0, logits, False)
        return logits[:, : self._shapes.vocabulary]

    def _make_room(self, tokens: int) -> None:
        if tokens > len(self._buffers.hidden):
            self._buffers = new_buffers(self._tile, tokens, self._shapes.width)
