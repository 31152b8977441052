"""Whisper's encoder. Each step is cut into bands of frames or into heads, which threads share."""

import threading
from functools import partial

import numpy as np

from tapemill.model.cpu.kernels.attention import Memory, attend, new_memory, remember
from tapemill.model.cpu.kernels.matrix import Rows, aligned, multiply, new_rows, padded
from tapemill.model.cpu.kernels.network import Buffers, new_buffers
from tapemill.model.cpu.kernels.rows import gelu, normalise, take, take_gelu, take_normalised
from tapemill.model.cpu.kernels.simd import Floats
from tapemill.model.cpu.kernels.tiles import FLOAT, Tile
from tapemill.model.cpu.weights import EncoderWeights
from tapemill.model.shapes import FRAMES, HEAD_WIDTH, MEL_FRAMES, Shapes
from tapemill.model.team import Team

_BAND = 126  # frames; a multiple of every tile's rows but the portable one's


def _bands(frames: int) -> list[slice]:
    return [slice(first, min(first + _BAND, frames)) for first in range(0, frames, _BAND)]


class _Scratch(threading.local):
    """Made anew in each thread that touches it."""

    def __init__(self, tile: Tile, shapes: Shapes) -> None:
        self.buffers: Buffers = new_buffers(tile, _BAND, shapes.width)
        self.mel_rows: Rows = new_rows(FLOAT, _BAND, 3 * shapes.bands)
        self.memory: Memory = new_memory(tile, 1)


class _Window(threading.local):
    """The activations of the window that a thread has taken. Those that help it write here too."""

    def __init__(self, width: int) -> None:
        self.arrays = (
            aligned(
                (MEL_FRAMES + 2, width)
            ),  # the first convolution, with a row of padding each side
            aligned((FRAMES, width)),
            aligned((FRAMES, 3 * width)),
            aligned((FRAMES, width)),
        )


class Encoder:
    def __init__(self, weights: EncoderWeights, shapes: Shapes, tile: Tile, team: Team) -> None:
        self._weights, self._shapes, self._tile, self._team = weights, shapes, tile, team
        self._scratch, self._window = _Scratch(tile, shapes), _Window(shapes.width)

    def __call__(self, mel: Floats) -> Floats:
        """The result is a buffer that this thread's next call overwrites."""
        convolved, x, projected, attended = self._window.arrays
        each, frames, heads = self._team.map, _bands(FRAMES), range(self._shapes.heads)
        mel = np.pad(mel, ((1, 1), (0, 0)))
        each(partial(self._first_convolution, mel, convolved[1:-1]), _bands(MEL_FRAMES))
        each(partial(self._second_convolution, convolved, x), frames)
        for layer in range(self._shapes.encoder_layers):
            each(partial(self._project, layer, x, projected), frames)
            each(partial(self._attend, projected, attended), heads)
            each(partial(self._mix, layer, attended, x), frames)
        normalise(x, self._weights.norm, 0)
        return x

    def _first_convolution(self, mel: Floats, out: Floats, band: slice) -> None:
        rows = self._scratch.mel_rows
        take(_neighbours(mel, band, stride=1), rows)
        multiply(FLOAT, rows, self._weights.first_convolution, 0, out[band], False)
        gelu(out[band])

    def _second_convolution(self, convolved: Floats, x: Floats, band: slice) -> None:
        rows = self._scratch.buffers.rows
        take(_neighbours(convolved, band, stride=2), rows)
        multiply(self._tile, rows, self._weights.second_convolution, 0, x[band], False)
        gelu(x[band])
        x[band] += self._weights.positions[band]

    def _project(self, layer: int, x: Floats, projected: Floats, band: slice) -> None:
        blocks, rows = self._weights.blocks, self._scratch.buffers.rows
        take_normalised(x[band], blocks.attention_norm, layer, rows)
        multiply(self._tile, rows, blocks.query_key_value, layer, projected[band], False)

    def _attend(self, projected: Floats, attended: Floats, head: int) -> None:
        memory, scratch = self._scratch.memory, self._scratch.buffers.attention
        query, width = head * HEAD_WIDTH, self._shapes.width
        remember(projected, query + width, query + 2 * width, memory, 0, scratch)
        attend(self._tile, projected, query, memory, 0, False, attended, scratch)

    def _mix(self, layer: int, attended: Floats, x: Floats, band: slice) -> None:
        """The attention's output projection, then the MLP."""
        tile, blocks, buffers = self._tile, self._weights.blocks, self._scratch.buffers
        rows, hidden = buffers.rows, buffers.hidden[: band.stop - band.start]
        take(attended[band], rows)
        multiply(tile, rows, blocks.out, layer, x[band], True)
        take_normalised(x[band], blocks.mlp_norm, layer, rows)
        multiply(tile, rows, blocks.expand, layer, hidden, False)
        take_gelu(hidden, rows)
        multiply(tile, rows, blocks.contract, layer, x[band], True)


def _neighbours(frames: Floats, band: slice, stride: int) -> Floats:
    """Each output's three input frames in a row, which makes a convolution a matrix product."""
    width = frames.shape[1]
    out = np.zeros((band.stop - band.start, padded(3 * width)), np.float32)
    for tap in range(3):
        inputs = slice(band.start * stride + tap, band.stop * stride + tap, stride)
        out[:, tap * width : (tap + 1) * width] = frames[inputs]
    return out
