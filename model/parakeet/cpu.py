"""Parakeet's encoder on the CPU engine."""

import functools
import threading
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from tapemill.model.cpu.activations import LayerNorms, quantise_rows
from tapemill.model.cpu.attention import MASKED, QK_SCALE, KeyLayout, new_packed_kv, new_scratch
from tapemill.model.cpu.matrix import PackedMatrices, aligned_zeros, multiply, new_rows, padded
from tapemill.model.cpu.simd import Floats
from tapemill.model.cpu.tiles import Tile
from tapemill.model.cpu.weights import Linear, WeightLoader
from tapemill.model.cpu.work_sharing import WorkerState, run_shared
from tapemill.model.parakeet.checkpoint import MOST_FRAMES, Checkpoint, Shapes
from tapemill.model.parakeet.kernels import (
    CHUNK_FRAMES,
    Activations,
    FeedForward,
    Layers,
    Scratch,
    conformer_layer,
    strided_convolution,
)
from tapemill.threads import ThreadPool

_SUBSAMPLED = 6  # frames that the strided convolutions make at a time, to stay in the cache


class EncoderWeights(NamedTuple):
    strided: Floats  # [convolution, tap, channel], and then a row for the bias
    mixing: PackedMatrices  # of the channels, after the second and the third of those
    frames: PackedMatrices
    layers: Layers


def encoder_weights(checkpoint: Checkpoint, tile: Tile) -> EncoderWeights:
    shapes, loader = checkpoint.shapes, WeightLoader(checkpoint.name, tile)
    count, width, channels = shapes.layers, shapes.width, shapes.channels

    def linear(part: str, columns: int, depth: int, factor: float = 1) -> PackedMatrices:
        name = "encoder.layers.{}." + part
        return loader.matrices(
            (count, columns, depth), lambda layer: checkpoint.linear(name.format(layer), factor)
        )

    def norms(part: str) -> LayerNorms:
        def stacked(kind: str) -> Floats:
            names = (f"encoder.layers.{layer}.norm_{part}.{kind}" for layer in range(count))
            return np.stack([checkpoint.tensors[name] for name in names])

        gain, bias = (loader.array((count, width), partial(stacked, k)) for k in ("weight", "bias"))
        return LayerNorms(gain, bias)

    def feed_forward(part: str) -> FeedForward:
        up = linear(f"{part}.linear1", shapes.hidden, width)
        return FeedForward(norms(part), up, linear(f"{part}.linear2", width, shapes.hidden, 0.5))

    def by_tap(shape: tuple[int, int, int], source: Callable[[int], Linear]) -> Floats:
        layers = range(shape[0])
        return loader.array(shape, lambda: np.stack([np.c_[source(n)].T for n in layers]))

    def subsampling(numbers: tuple[int, ...], index: int) -> Linear:
        return checkpoint.linear(f"encoder.subsampling.layers.{numbers[index]}")

    attention = _AttentionWeights(checkpoint)
    relative = count * shapes.heads, 2 * MOST_FRAMES, shapes.head_width
    depth = channels * shapes.n_mels // 8
    weights = EncoderWeights(
        by_tap((3, 10, channels), partial(subsampling, (0, 2, 5))),
        loader.matrices((2, channels, channels), partial(subsampling, (3, 6))),
        loader.matrices((1, width, depth), lambda _: checkpoint.frame_projection()),
        Layers(
            feed_forward("feed_forward1"),
            norms("self_att"),
            loader.matrices((count, 3 * width, width), attention.query_key_value),
            loader.matrices(relative, attention.relative_keys),
            linear("self_attn.o_proj", width, width),
            norms("conv"),
            linear("conv.pointwise_conv1", 2 * width, width),
            by_tap((count, shapes.taps + 1, width), checkpoint.depthwise),
            linear("conv.pointwise_conv2", width, width),
            feed_forward("feed_forward2"),
            norms("out"),
        ),
    )
    loader.load(checkpoint.encoder_digest)
    return weights


class _AttentionWeights:
    """Folds the two biases of a query into the layers, so that one query serves both products.

    With keys k and relative keys r, (q + u)k + (q + v)r is (q + u)(k + r) + (v - u)r.
    """

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint, self._scale = checkpoint, checkpoint.shapes.head_width**-0.5 / QK_SCALE
        self._keys = functools.lru_cache(1)(checkpoint.relative_keys)

    def query_key_value(self, layer: int) -> Linear:
        name = f"encoder.layers.{layer}.self_attn.{{}}_proj"
        weights, biases = zip(
            *(
                self._checkpoint.linear(name.format(p), self._scale if p == "q" else 1)
                for p in "qkv"
            ),
            strict=True,
        )
        query_bias = biases[0] + self._bias(layer, "u").ravel()
        return np.concatenate(weights), np.concatenate([query_bias, *biases[1:]])

    def relative_keys(self, index: int) -> Linear:
        layer, head = divmod(index, self._checkpoint.shapes.heads)
        keys, rest = self._keys(layer)[head], self._bias(layer, "v") - self._bias(layer, "u")
        return keys, (keys * rest[head]).sum(axis=1)

    def _bias(self, layer: int, name: str) -> Floats:
        bias = self._checkpoint.tensors[f"encoder.layers.{layer}.self_attn.bias_{name}"]
        return bias * np.float32(self._scale)


class _ThreadBuffers(threading.local):
    def __init__(self, tile: Tile, shapes: Shapes) -> None:
        widest = max(shapes.hidden, 2 * shapes.width, shapes.channels * shapes.n_mels // 8)
        extra = max(12, tile.rows), 2 * MOST_FRAMES
        self.scratch = Scratch(
            new_rows(tile, CHUNK_FRAMES, widest),
            aligned_zeros((CHUNK_FRAMES, widest + 16)),  # the rows then fall in other cache sets
            new_packed_kv(tile, 1, MOST_FRAMES, shapes.head_width),
            new_scratch(tile, MOST_FRAMES, shapes.head_width, extra),
        )
        self.window = [aligned_zeros((MOST_FRAMES, n * shapes.width)) for n in (1, 3, 1, 1)]
        lengths = 4 * _SUBSAMPLED + 3, 2 * _SUBSAMPLED + 1, CHUNK_FRAMES
        self.maps = [
            aligned_zeros((length, shapes.n_mels >> level, shapes.channels))
            for level, length in enumerate(lengths, 1)
        ]
        self.cells = new_rows(tile, lengths[1] * shapes.n_mels // 4, shapes.channels)


class CpuEncoder:
    def __init__(self, checkpoint: Checkpoint, tile: Tile, pool: ThreadPool) -> None:
        self._shapes, self._tile, self._pool = checkpoint.shapes, tile, pool
        self._weights = encoder_weights(checkpoint, tile)
        self._own = _ThreadBuffers(tile, checkpoint.shapes)

    def __call__(self, mel: Floats) -> Floats:
        """Returns features[frame, width], in a buffer that the thread's next call reuses."""
        frames, mel = -(-len(mel) // 8), np.array(mel[:, :, None])
        arrays = Activations(*(array[:frames] for array in self._own.window))
        self._pool.map(partial(self._embed, mel, arrays.x), range(0, frames, CHUNK_FRAMES))
        bias = np.where(np.arange(padded(frames)) < frames, np.float32(0), np.float32(MASKED))
        layout = KeyLayout(np.arange(frames), bias)
        for layer in range(self._shapes.layers):
            run_shared(self._pool, partial(self._layer, arrays, layer, layout), self._shapes.heads)
        return arrays.x

    def _embed(self, mel: Floats, x: Floats, first: int) -> None:
        """Makes one chunk's frames from the mel."""
        out, rows = x[first : first + CHUNK_FRAMES], self._own.scratch.rows
        cells = self._own.maps[2][: len(out)]
        for at in range(0, len(out), _SUBSAMPLED):
            self._subsample(mel, 2, first + at, cells[at : at + _SUBSAMPLED])
        quantise_rows(np.maximum(cells, 0, out=cells).reshape(len(out), -1), rows)
        multiply(self._tile, rows, self._weights.frames, 0, out, False)

    def _subsample(self, mel: Floats, level: int, first: int, out: Floats) -> None:
        """Computes some rows of a convolution's output, after those of the one before it."""
        source, low = mel, 0
        if level:
            low, high = max(2 * first - 1, 0), min(2 * (first + len(out)), -(-len(mel) >> level))
            self._subsample(mel, level - 1, low, source := self._own.maps[level - 1][: high - low])
        strided_convolution(source, 2 * first - low, self._weights.strided[level], out)
        if level:
            quantise_rows(cells := out.reshape(-1, out.shape[2]), self._own.cells)
            multiply(self._tile, self._own.cells, self._weights.mixing, level - 1, cells, False)

    def _layer(
        self, arrays: Activations, layer: int, layout: KeyLayout, worker: WorkerState
    ) -> None:
        layers, own = self._weights.layers, self._own.scratch
        conformer_layer(self._tile, arrays, layers, layer, layout, own, worker)
