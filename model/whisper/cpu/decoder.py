"""Whisper's decoder, over a cache of keys and values that is written at explicit positions."""

import contextlib
import functools
import threading
from collections.abc import Iterator, Sequence

import numpy as np

from tapemill.model.cpu.activations import quantise_layer_norm, quantise_rows
from tapemill.model.cpu.attention import (
    KeyLayout,
    attention_scores,
    key_layout,
    new_packed_kv,
    new_scratch,
    pack_kv,
)
from tapemill.model.cpu.matrix import (
    aligned_zeros,
    multiply,
    multiply_shared,
    new_rows,
    padded,
    sparse_zeros,
)
from tapemill.model.cpu.simd import Floats
from tapemill.model.cpu.tiles import Tile
from tapemill.model.cpu.work_sharing import run_shared
from tapemill.model.whisper.checkpoint import Checkpoint
from tapemill.model.whisper.cpu.layers import (
    DecoderState,
    TokenLayout,
    decoder_layers,
    new_buffers,
)
from tapemill.model.whisper.cpu.weights import DecoderWeights
from tapemill.model.whisper.engine import Features, Integers
from tapemill.model.whisper.features import distinct_rows
from tapemill.model.whisper.shapes import FRAMES, HEAD_WIDTH, POSITIONS
from tapemill.threads import ThreadPool

# A step is bound by memory bandwidth, and each further thread has to take the GIL to join it.
_MAX_STEP_THREADS = 8


class _DecoderScratch(threading.local):
    """Buffers that each thread allocates for itself, and uses for every decoder."""

    def __init__(self, tile: Tile, width: int) -> None:
        self.projected = aligned_zeros((FRAMES, 2 * width))
        self.attention = new_scratch(tile, FRAMES, HEAD_WIDTH, (width // HEAD_WIDTH, POSITIONS))


_scratch_for = functools.cache(_DecoderScratch)


class CpuDecoder:
    def __init__(
        self,
        weights: DecoderWeights,
        checkpoint: Checkpoint,
        tile: Tile,
        pool: ThreadPool,
        slots: int,
        n_group: int,
    ) -> None:
        shapes = checkpoint.shapes
        self._weights, self._shapes, self._tile, self._pool = weights, shapes, tile, pool
        self._slots, self._n_group, self._scratch = slots, n_group, _scratch_for(tile, shapes.width)
        layers, rows = shapes.decoder_layers, slots * n_group
        self._state = DecoderState(
            new_packed_kv(tile, slots * layers * shapes.heads, FRAMES, HEAD_WIDTH),
            sparse_zeros((layers, POSITIONS, rows, 2 * shapes.width)),
            np.zeros((rows, POSITIONS), np.intp),
            sparse_zeros((layers, POSITIONS, rows, shapes.width)),
            np.isin(np.arange(layers), [layer for layer, _ in checkpoint.alignment_heads]),
        )
        self._buffers = new_buffers(tile, rows, shapes.width)
        self._frames = new_rows(tile, FRAMES, shapes.width)
        self._counts: dict[int, Integers] = {}  # by slot; the frames that each key stands for
        # The tokens that each row has processed, and the last layer's output for each.
        self._tokens, self._lengths = np.zeros((rows, POSITIONS), np.intp), np.zeros(rows, np.intp)
        self._outputs = sparse_zeros((POSITIONS, rows, shapes.width))

    def set_audio_features(self, slot: int, features: Features) -> None:
        distinct, self._counts[slot] = distinct_rows(features)
        quantise_rows(np.array(distinct, np.float32), self._frames)
        project = functools.partial(self._project, key_layout(self._counts[slot]), slot)
        self._pool.map(project, range(self._shapes.decoder_layers))
        self._lengths[slot * self._n_group : (slot + 1) * self._n_group] = 0

    def _project(self, layout: KeyLayout, slot: int, layer: int) -> None:
        width, projected = self._shapes.width, self._scratch.projected[: len(layout.order)]
        kv = self._state.cross_kv
        multiply(self._tile, self._frames, self._weights.cross.key_value, layer, projected, False)
        for head in range(self._shapes.heads):
            key, index = head * HEAD_WIDTH, self._index(slot, layer, head)
            pack_kv(projected, key, key + width, layout, kv, index, self._scratch.attention)

    def _index(self, slot: int, layer: int, head: int) -> int:
        return (slot * self._shapes.decoder_layers + layer) * self._shapes.heads + head

    def reorder(self, slot: int, parents: Sequence[int]) -> None:
        cache_rows = self._state.cache_rows[slot * self._n_group : (slot + 1) * self._n_group]
        cache_rows[:] = cache_rows[list(parents)]

    def step(
        self,
        tokens: Integers,
        positions: Integers,
        counts: Integers,
        logit_columns: Integers | None = None,
    ) -> Floats:
        x = self._forward(tokens, positions, counts)
        live, starts = counts > 0, np.cumsum(counts) - counts
        columns = np.arange(tokens.shape[1]) if logit_columns is None else logit_columns[:, None]
        wanted = (starts[:, None] + np.minimum(columns, counts[:, None] - 1))[live]
        return self._logits(x[wanted.ravel()]).reshape(*wanted.shape, -1)

    @contextlib.contextmanager
    def trial(self, slot: int, start: int, stop: int) -> Iterator[None]:
        row, state = slot * self._n_group, self._state
        layers = np.flatnonzero(state.keeps_queries)
        views = [state.kv_cache[:, start:stop, row], self._outputs[start:stop, row]]
        views += [state.cross_queries[layer, start:stop, row] for layer in layers]
        saved = [(view, view.copy()) for view in (*views, self._tokens[row])]
        length = self._lengths[row]
        yield
        for view, values in saved:
            view[...] = values
        self._lengths[row] = length

    def attend(
        self, slot: int, tokens: Sequence[int], heads: Sequence[tuple[int, int]]
    ) -> tuple[Floats, Floats]:
        """Skips tokens that the row has already processed, as a second pass gives the same bits."""
        row, count = slot * self._n_group, len(tokens)
        if not self._state.keeps_queries[layers := [layer for layer, _ in heads]].all():
            self._state.keeps_queries[layers], self._lengths[:] = True, 0
        # Beams swap their rows, so only the tokens of a lone hypothesis can be reused.
        cached = min(self._lengths[row], count) if self._n_group == 1 else 0
        common = int(np.append(self._tokens[row, :cached] == tokens[:cached], False).argmin())
        if common < count:
            positions, counts = np.zeros((2, len(self._lengths)), np.intp)
            positions[row], counts[row] = common, count - common
            self._forward(np.tile(tokens[common:], (len(counts), 1)), positions, counts)
        layout, kv = key_layout(self._counts[slot]), self._state.cross_kv
        scores = np.empty((len(heads), count, len(layout.order)), np.float32)
        for (layer, head), out in zip(heads, scores, strict=True):
            columns = slice(head * HEAD_WIDTH, (head + 1) * HEAD_WIDTH)
            cross_queries = self._state.cross_queries[layer, :count, row, columns].copy()
            index, scratch = self._index(slot, layer, head), self._scratch.attention
            attention_scores(self._tile, cross_queries, 0, layout, kv, index, out, scratch)
        scores = np.repeat(scores, self._counts[slot], axis=-1)
        return scores, self._logits(self._outputs[:count, row].copy())

    def _forward(self, tokens: Integers, positions: Integers, counts: Integers) -> Floats:
        weights = self._weights
        rows, columns = np.nonzero(np.arange(tokens.shape[1]) < counts[:, None])
        fed, places = tokens[rows, columns], positions[rows] + columns
        x: Floats = weights.embedding[fed] + weights.positions[places]  # NumPy checks both indices
        bounds = np.searchsorted(rows, np.arange(self._slots + 1) * self._n_group)
        layout = TokenLayout(np.ascontiguousarray(rows), places, bounds)
        self._grow_buffers(len(x))
        self._state.cache_rows[rows, places] = rows
        arguments = self._tile, x, weights.blocks, weights.cross, layout, self._state, self._buffers
        run_shared(
            self._pool,
            lambda worker: decoder_layers(*arguments, self._scratch.attention, worker),
            _MAX_STEP_THREADS,
        )
        self._tokens[rows, places], self._outputs[places, rows] = fed, x
        self._lengths = np.where(counts > 0, positions + counts, self._lengths)
        return x

    def _logits(self, x: Floats) -> Floats:
        self._grow_buffers(len(x))
        logits = np.empty((len(x), padded(self._shapes.vocabulary)), np.float32)
        quantise_layer_norm(x, self._weights.norm, 0, self._buffers.rows)
        arguments = self._tile, self._buffers.rows, self._weights.logits, 0, logits, False
        run_shared(self._pool, functools.partial(multiply_shared, *arguments), _MAX_STEP_THREADS)
        return logits[:, : self._shapes.vocabulary]

    def _grow_buffers(self, tokens: int) -> None:
        if tokens > len(self._buffers.hidden):
            self._buffers = new_buffers(self._tile, tokens, self._shapes.width)
