"""Whisper's encoder: two convolutions, then the layers of `layers.py`."""

import threading
from functools import partial

import numpy as np
from numpy.typing import NDArray

from tapemill.model.cpu.activations import gelu, layer_norm, quantise_rows
from tapemill.model.cpu.attention import KeyLayout, key_layout, new_packed_kv, new_scratch
from tapemill.model.cpu.matrix import InputRows, aligned_zeros, multiply, new_rows, padded
from tapemill.model.cpu.simd import Floats
from tapemill.model.cpu.tiles import FLOAT_TILE, Tile
from tapemill.model.cpu.work_sharing import WorkerState, run_shared
from tapemill.model.whisper.cpu.layers import (
    CHUNK_FRAMES,
    EncoderActivations,
    LayerBuffers,
    encoder_layer,
    new_buffers,
)
from tapemill.model.whisper.cpu.merging import new_merge_scratch
from tapemill.model.whisper.cpu.padding import FrameSelection
from tapemill.model.whisper.cpu.weights import EncoderWeights
from tapemill.model.whisper.engine import Integers
from tapemill.model.whisper.merge_plan import Merging, merge_frames
from tapemill.model.whisper.shapes import FRAMES, HEAD_WIDTH, MEL_FRAMES, Shapes
from tapemill.threads import ThreadPool


def _chunks(frames: int) -> list[slice]:
    return [
        slice(first, min(first + CHUNK_FRAMES, frames)) for first in range(0, frames, CHUNK_FRAMES)
    ]


class _EncoderScratch(threading.local):
    """Buffers that each thread allocates for itself."""

    def __init__(self, tile: Tile, shapes: Shapes) -> None:
        self.buffers: LayerBuffers = new_buffers(tile, CHUNK_FRAMES, shapes.width)
        self.mel_rows: InputRows = new_rows(FLOAT_TILE, CHUNK_FRAMES, 3 * shapes.n_mels)
        self.attention = new_scratch(tile, FRAMES, HEAD_WIDTH, (0, 0))
        self.kv = new_packed_kv(tile, 1, FRAMES, HEAD_WIDTH)


class _WindowBuffers(threading.local):
    """The activations of the window that a thread encodes. Helping threads write here too."""

    def __init__(self, width: int) -> None:
        self.convolved = aligned_zeros((MEL_FRAMES + 2, width))  # with a row of zeros on each side
        self.arrays = [aligned_zeros((FRAMES, times * width)) for times in (1, 3, 1)]
        self.merging = new_merge_scratch(width)


class CpuEncoder:
    def __init__(
        self, weights: EncoderWeights, shapes: Shapes, tile: Tile, pool: ThreadPool
    ) -> None:
        self._weights, self._shapes, self._tile, self._pool = weights, shapes, tile, pool
        self._scratch, self._window = _EncoderScratch(tile, shapes), _WindowBuffers(shapes.width)

    def __call__(
        self, mel: Floats, selection: FrameSelection, sound: int, merging: Merging | None
    ) -> tuple[Floats, Integers]:
        """Returns the features, in a buffer that the thread's next call reuses, and their counts.

        The first `sound` frames may be merged.
        """
        convolved, size = self._window.convolved, len(selection.kept)
        arrays = EncoderActivations(*(array[:size] for array in self._window.arrays))
        parallel_map, x = self._pool.map, arrays.x
        mel = np.pad(mel, ((1, 1), (0, 0)))
        parallel_map(partial(self._first_convolution, mel, convolved[1:-1]), _chunks(MEL_FRAMES))
        parallel_map(partial(self._second_convolution, convolved, selection, x), _chunks(size))
        counts = selection.counts
        for layer in range(self._shapes.encoder_layers):
            if merging and layer == merging.layer:
                counts = merge_frames(x, counts, sound, merging, self._window.merging)
                arrays = EncoderActivations(*(array[: len(counts)] for array in arrays))
            work = partial(self._layer, layer, arrays, key_layout(counts))
            run_shared(self._pool, work, max_threads=self._shapes.heads)
        layer_norm(arrays.x, self._weights.norm, 0)
        return arrays.x, counts

    def _first_convolution(self, mel: Floats, out: Floats, chunk: slice) -> None:
        rows = self._scratch.mel_rows
        quantise_rows(_neighbours(mel, np.arange(chunk.start, chunk.stop)), rows)
        multiply(FLOAT_TILE, rows, self._weights.first_convolution, 0, out[chunk], False)
        gelu(out[chunk])

    def _second_convolution(
        self, convolved: Floats, selection: FrameSelection, x: Floats, chunk: slice
    ) -> None:
        rows, kept = self._scratch.buffers.rows, selection.kept[chunk]
        quantise_rows(_neighbours(convolved, 2 * kept), rows)
        multiply(self._tile, rows, self._weights.second_convolution, 0, x[chunk], False)
        gelu(x[chunk])
        x[chunk] += self._weights.positions[kept]

    def _layer(
        self, layer: int, arrays: EncoderActivations, layout: KeyLayout, worker: WorkerState
    ) -> None:
        own = self._scratch.kv, self._scratch.buffers, self._scratch.attention, worker
        encoder_layer(self._tile, arrays, self._weights.blocks, layer, layout, *own)


def _neighbours(frames: Floats, firsts: NDArray[np.intp]) -> Floats:
    """Puts each output's three input frames in one row, so a convolution is a matrix product."""
    width = frames.shape[1]
    out = np.zeros((len(firsts), padded(3 * width)), np.float32)
    for tap in range(3):
        out[:, tap * width : (tap + 1) * width] = frames[firsts + tap]
    return out
