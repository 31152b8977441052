"""Whisper's encoder: two convolutions, then the layers of `kernels/network.py`."""

import functools
import threading
from functools import partial

import numpy as np
from numpy.typing import NDArray

from tapemill.model.cpu.kernels.attention import new_memory, new_scratch
from tapemill.model.cpu.kernels.matrix import Rows, aligned, multiply, new_rows, padded
from tapemill.model.cpu.kernels.network import (
    BAND,
    Activations,
    Buffers,
    encoder_layer,
    new_buffers,
)
from tapemill.model.cpu.kernels.rows import gelu, normalise, take
from tapemill.model.cpu.kernels.simd import Floats
from tapemill.model.cpu.kernels.tiles import FLOAT, Tile
from tapemill.model.cpu.kernels.work_sharing import Hand, together
from tapemill.model.cpu.padding import Sample, sample
from tapemill.model.cpu.weights import EncoderWeights
from tapemill.model.shapes import FRAMES, MEL_FRAMES, Shapes
from tapemill.model.threads import ThreadPool


def _bands(frames: int) -> list[slice]:
    return [slice(first, min(first + BAND, frames)) for first in range(0, frames, BAND)]


class _Scratch(threading.local):
    """Made anew in each thread that touches it."""

    def __init__(self, tile: Tile, shapes: Shapes) -> None:
        self.buffers: Buffers = new_buffers(tile, BAND, shapes.width)
        self.mel_rows: Rows = new_rows(FLOAT, BAND, 3 * shapes.n_mels)
        self.attention = new_scratch(tile, shapes.heads)
        self.memory = functools.cache(lambda size: new_memory(tile, 1, sample(size).counts))


class _Window(threading.local):
    """The activations of the window that a thread has taken. Those that help it write here too."""

    def __init__(self, width: int) -> None:
        self.convolved = aligned((MEL_FRAMES + 2, width))  # with a row of zeros on each side
        self.arrays = [aligned((FRAMES, times * width)) for times in (1, 3, 1)]


class Encoder:
    def __init__(
        self, weights: EncoderWeights, shapes: Shapes, tile: Tile, team: ThreadPool
    ) -> None:
        self._weights, self._shapes, self._tile, self._team = weights, shapes, tile, team
        self._scratch, self._window = _Scratch(tile, shapes), _Window(shapes.width)

    def __call__(self, mel: Floats, frames: Sample) -> Floats:
        """Features for the sampled frames, in a buffer that this thread's next call overwrites."""
        convolved, size = self._window.convolved, len(frames.kept)
        arrays = Activations(*(array[:size] for array in self._window.arrays))
        each, x = self._team.map, arrays.x
        mel = np.pad(mel, ((1, 1), (0, 0)))
        each(partial(self._first_convolution, mel, convolved[1:-1]), _bands(MEL_FRAMES))
        each(partial(self._second_convolution, convolved, frames, x), _bands(size))
        for layer in range(self._shapes.encoder_layers):
            together(self._team, partial(self._layer, layer, arrays), most=self._shapes.heads)
        normalise(x, self._weights.norm, 0)
        return x

    def _first_convolution(self, mel: Floats, out: Floats, band: slice) -> None:
        rows = self._scratch.mel_rows
        take(_neighbours(mel, np.arange(band.start, band.stop)), rows)
        multiply(FLOAT, rows, self._weights.first_convolution, 0, out[band], False)
        gelu(out[band])

    def _second_convolution(
        self, convolved: Floats, frames: Sample, x: Floats, band: slice
    ) -> None:
        rows, kept = self._scratch.buffers.rows, frames.kept[band]
        take(_neighbours(convolved, 2 * kept), rows)
        multiply(self._tile, rows, self._weights.second_convolution, 0, x[band], False)
        gelu(x[band])
        x[band] += self._weights.positions[kept]

    def _layer(self, layer: int, arrays: Activations, hand: Hand) -> None:
        own, blocks = self._scratch, self._weights.blocks
        memory = own.memory(len(arrays.x))
        encoder_layer(self._tile, arrays, blocks, layer, memory, own.buffers, own.attention, hand)


def _neighbours(frames: Floats, firsts: NDArray[np.intp]) -> Floats:
    """Each output's three input frames in a row, which makes a convolution a matrix product."""
    width = frames.shape[1]
    out = np.zeros((len(firsts), padded(3 * width)), np.float32)
    for tap in range(3):
        out[:, tap * width : (tap + 1) * width] = frames[firsts + tap]
    return out
