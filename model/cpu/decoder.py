"""Whisper's decoder, over a cache of keys and values that is written at explicit positions."""

import functools
import threading
from collections.abc import Sequence

import numpy as np

from tapemill.model.checkpoint import Checkpoint
from tapemill.model.cpu.kernels.attention import Memory, new_memory, new_scratch, remember, score
from tapemill.model.cpu.kernels.matrix import aligned, multiply, multiply_together, new_rows, padded
from tapemill.model.cpu.kernels.network import Pass, State, decoder_layers, new_buffers
from tapemill.model.cpu.kernels.rows import take, take_normalised
from tapemill.model.cpu.kernels.simd import Floats
from tapemill.model.cpu.kernels.tiles import Tile
from tapemill.model.cpu.kernels.work_sharing import together
from tapemill.model.cpu.padding import without_repeats
from tapemill.model.cpu.weights import DecoderWeights
from tapemill.model.engine import Features, Integers
from tapemill.model.shapes import FRAMES, HEAD_WIDTH, POSITIONS
from tapemill.model.threads import ThreadPool

_CREW = 8  # threads at most: a step waits for memory, and each one costs a turn at the GIL


class _Scratch(threading.local):
    """Made anew in each thread that works for a decoder."""

    def __init__(self, tile: Tile, width: int) -> None:
        self.projected = aligned((FRAMES, 2 * width))
        self.attention = new_scratch(tile, width // HEAD_WIDTH)


_scratch = functools.cache(_Scratch)


class CpuDecoder:
    def __init__(
        self,
        weights: DecoderWeights,
        checkpoint: Checkpoint,
        tile: Tile,
        team: ThreadPool,
        slots: int,
        width: int,
    ) -> None:
        shapes = checkpoint.shapes
        self._weights, self._shapes, self._tile, self._team = weights, shapes, tile, team
        self._slots, self._width, self._own = slots, width, _scratch(tile, shapes.width)
        layers, rows = shapes.decoder_layers, slots * width
        self._state = State(
            new_memory(tile, slots * layers * shapes.heads),
            aligned((layers, POSITIONS, rows, 2 * shapes.width)),
            np.zeros((rows, POSITIONS), np.intp),
            aligned((layers, POSITIONS, rows, shapes.width)),
            np.isin(np.arange(layers), [layer for layer, _ in checkpoint.alignment_heads]),
        )
        self._buffers = new_buffers(tile, rows, shapes.width)
        self._frames = new_rows(tile, FRAMES, shapes.width)
        # What each row has been through: its tokens, and the last layer's output for each.
        self._tokens, self._lengths = np.zeros((rows, POSITIONS), np.intp), np.zeros(rows, np.intp)
        self._outputs = aligned((POSITIONS, rows, shapes.width))

    def set_audio_features(self, slot: int, features: Features) -> None:
        distinct, places = without_repeats(features)  # sampled padding has many
        take(np.array(distinct, np.float32), self._frames)
        memory = self._state.memory._replace(order=places[self._state.memory.order])
        project = functools.partial(self._project, len(distinct), memory, slot)
        self._team.map(project, range(self._shapes.decoder_layers))
        self._lengths[slot * self._width : (slot + 1) * self._width] = 0

    def _project(self, frames: int, memory: Memory, slot: int, layer: int) -> None:
        width, projected = self._shapes.width, self._own.projected[:frames]
        multiply(self._tile, self._frames, self._weights.cross.key_value, layer, projected, False)
        for head in range(self._shapes.heads):
            key, index = head * HEAD_WIDTH, self._index(slot, layer, head)
            remember(projected, key, key + width, memory, index, self._own.attention)

    def _index(self, slot: int, layer: int, head: int) -> int:
        return (slot * self._shapes.decoder_layers + layer) * self._shapes.heads + head

    def reorder(self, slot: int, parents: Sequence[int]) -> None:
        owners = self._state.owners[slot * self._width : (slot + 1) * self._width]
        owners[:] = owners[list(parents)]

    def step(
        self, tokens: Integers, positions: Integers, counts: Integers, read: Integers | None = None
    ) -> Floats:
        x = self._forward(tokens, positions, counts)
        live, starts = counts > 0, np.cumsum(counts) - counts
        columns = np.arange(tokens.shape[1]) if read is None else read[:, None]
        wanted = (starts[:, None] + np.minimum(columns, counts[:, None] - 1))[live]
        return self._logits(x[wanted.ravel()]).reshape(*wanted.shape, -1)

    def attend(
        self, slot: int, tokens: Sequence[int], heads: Sequence[tuple[int, int]]
    ) -> tuple[Floats, Floats]:
        """Tokens that the row has been through need no second pass: it would give the same bits."""
        row, count = slot * self._width, len(tokens)
        if not self._state.keeping[layers := [layer for layer, _ in heads]].all():
            self._state.keeping[layers], self._lengths[:] = True, 0
        held = min(self._lengths[row], count) if self._width == 1 else 0  # beams swap their rows
        known = int(np.append(self._tokens[row, :held] == tokens[:held], False).argmin())
        if known < count:
            positions, counts = np.zeros((2, len(self._lengths)), np.intp)
            positions[row], counts[row] = known, count - known
            self._forward(np.tile(tokens[known:], (len(counts), 1)), positions, counts)
        scores = np.empty((len(heads), count, FRAMES), np.float32)
        for (layer, head), out in zip(heads, scores, strict=True):
            columns = slice(head * HEAD_WIDTH, (head + 1) * HEAD_WIDTH)
            asked = self._state.asked[layer, :count, row, columns].copy()
            index = self._index(slot, layer, head)
            score(self._tile, asked, 0, self._state.memory, index, out, self._own.attention)
        return scores, self._logits(self._outputs[:count, row].copy())

    def _forward(self, tokens: Integers, positions: Integers, counts: Integers) -> Floats:
        weights = self._weights
        rows, columns = np.nonzero(np.arange(tokens.shape[1]) < counts[:, None])
        fed, places = tokens[rows, columns], positions[rows] + columns
        x: Floats = weights.embedding[fed] + weights.positions[places]  # checks both bounds
        bounds = np.searchsorted(rows, np.arange(self._slots + 1) * self._width)
        at = Pass(np.ascontiguousarray(rows), places, bounds)
        self._make_room(len(x))
        self._state.owners[rows, places] = rows
        shared = self._tile, x, weights.blocks, weights.cross, at, self._state, self._buffers
        together(self._team, lambda hand: decoder_layers(*shared, self._own.attention, hand), _CREW)
        self._tokens[rows, places], self._outputs[places, rows] = fed, x
        self._lengths = np.where(counts > 0, positions + counts, self._lengths)
        return x

    def _logits(self, x: Floats) -> Floats:
        self._make_room(len(x))
        logits = np.empty((len(x), padded(self._shapes.vocabulary)), np.float32)
        take_normalised(x, self._weights.norm, 0, self._buffers.rows)
        shared = self._tile, self._buffers.rows, self._weights.logits, 0, logits, False
        together(self._team, functools.partial(multiply_together, *shared), _CREW)
        return logits[:, : self._shapes.vocabulary]

    def _make_room(self, tokens: int) -> None:
        if tokens > len(self._buffers.hidden):
            self._buffers = new_buffers(self._tile, tokens, self._shapes.width)
