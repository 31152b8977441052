"""Packs a checkpoint's weights for the tiles, and caches them on disk for the next run."""

import contextlib
import logging
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import xxhash
from numpy.typing import NDArray

from tapemill.configs.folders import home
from tapemill.disk import atomic_write
from tapemill.model.cpu.activations import LayerNorms
from tapemill.model.cpu.matrix import PackedMatrices, aligned_zeros, new_matrices, padded
from tapemill.model.cpu.packing import pack
from tapemill.model.cpu.simd import LANES, Floats
from tapemill.model.cpu.tiles import FLOAT_TILE, Tile
from tapemill.model.whisper.checkpoint import Checkpoint
from tapemill.model.whisper.cpu.layers import Blocks, CrossAttention
from tapemill.model.whisper.shapes import FRAMES, POSITIONS

VERSION = 3  # raise it when any kernel's result changes
_PACKING = 1  # raise this too when the packed weights change

log = logging.getLogger(__name__)


class EncoderWeights(NamedTuple):
    first_convolution: PackedMatrices  # float32: it is cheap, and its error reaches every layer
    second_convolution: PackedMatrices
    positions: Floats
    blocks: Blocks
    norm: LayerNorms


class DecoderWeights(NamedTuple):
    embedding: NDArray[np.floating]
    positions: Floats
    blocks: Blocks
    cross: CrossAttention
    norm: LayerNorms
    logits: PackedMatrices


def encoder_weights(checkpoint: Checkpoint, tile: Tile) -> EncoderWeights:
    shapes, loader = checkpoint.shapes, _WeightLoader(checkpoint, tile)
    width = shapes.width
    weights = EncoderWeights(
        loader.linear(["encoder"], [".conv1"], width, 3 * shapes.n_mels, FLOAT_TILE),
        loader.linear(["encoder"], [".conv2"], width, 3 * width),
        loader.table("encoder.positional_embedding", FRAMES, np.float32),
        loader.blocks([f"encoder.blocks.{layer}" for layer in range(shapes.encoder_layers)]),
        loader.norms(["encoder"], ".ln_post"),
    )
    loader.load(checkpoint.digests.encoder)
    return weights


def decoder_weights(checkpoint: Checkpoint, tile: Tile) -> DecoderWeights:
    shapes, loader = checkpoint.shapes, _WeightLoader(checkpoint, tile)
    width = shapes.width
    layers = [f"decoder.blocks.{layer}" for layer in range(shapes.decoder_layers)]
    embedding_type = np.float32 if tile is FLOAT_TILE else np.float16
    weights = DecoderWeights(
        loader.table("decoder.token_embedding.weight", shapes.vocabulary, embedding_type),
        loader.table("decoder.positional_embedding", POSITIONS, np.float32),
        loader.blocks(layers),
        CrossAttention(
            loader.norms(layers, ".cross_attn_ln"),
            loader.linear(layers, [".cross_attn.query"], width, width),
            loader.linear(layers, [".cross_attn.key", ".cross_attn.value"], 2 * width, width),
            loader.linear(layers, [".cross_attn.out"], width, width),
        ),
        loader.norms(["decoder"], ".ln"),
        loader.linear(["decoder"], [f".{checkpoint.output_layer}"], shapes.vocabulary, width),
    )
    loader.load(checkpoint.digests.decoder)
    return weights


class _WeightLoader:
    """Allocates the arrays, then fills them from the cached file or else from the checkpoint."""

    def __init__(self, checkpoint: Checkpoint, tile: Tile) -> None:
        self._checkpoint, self._tile = checkpoint, tile
        self._width = checkpoint.shapes.width
        self._arrays: list[NDArray[Any]] = []
        self._steps: list[Callable[[], None]] = []

    def blocks(self, layers: Sequence[str]) -> Blocks:
        width = self._width
        return Blocks(
            self.norms(layers, ".attn_ln"),
            self.linear(layers, [".attn.query", ".attn.key", ".attn.value"], 3 * width, width),
            self.linear(layers, [".attn.out"], width, width),
            self.norms(layers, ".mlp_ln"),
            self.linear(layers, [".mlp1"], 4 * width, width),
            self.linear(layers, [".mlp2"], width, 4 * width),
        )

    def table(self, name: str, rows: int, dtype: type[np.floating]) -> NDArray[Any]:
        return self._copied([name], aligned_zeros((rows, self._width), dtype))

    def norms(self, layers: Sequence[str], part: str) -> LayerNorms:
        gain, bias = (
            self._copied(
                [layer + part + kind for layer in layers], aligned_zeros((len(layers), self._width))
            )
            for kind in (".weight", ".bias")
        )
        return LayerNorms(gain, bias)

    def linear(
        self,
        layers: Sequence[str],
        parts: Sequence[str],
        columns: int,
        depth: int,
        tile: Tile | None = None,
    ) -> PackedMatrices:
        """Allocates a matrix for each layer, with the layer's `parts` side by side."""
        matrices = new_matrices(tile or self._tile, len(layers), columns, depth)
        tensors, part_columns = self._checkpoint.tensors, columns // len(parts)

        def step() -> None:
            for index, layer in enumerate(layers):
                weights = np.zeros((padded(columns), padded(depth)), np.float32)
                for number, part in enumerate(parts):
                    span = slice(number * part_columns, (number + 1) * part_columns)
                    weights[span, :depth] = tensors[f"{layer}{part}.weight"].reshape(
                        part_columns, depth
                    )
                    if f"{layer}{part}.bias" in tensors:
                        matrices.bias[index, span] = tensors[f"{layer}{part}.bias"]
                if layer == "decoder":  # removing the mean shifts all logits equally
                    weights[:columns] -= weights[:columns].mean(axis=0, dtype=np.float64)
                pack(weights, matrices, index, aligned_zeros((padded(depth), LANES)))

        self._arrays += matrices
        self._steps.append(step)
        return matrices

    def _copied(self, names: Sequence[str], array: NDArray[Any]) -> NDArray[Any]:
        def step() -> None:
            for name, part in zip(names, np.split(array, len(names)), strict=True):
                part[:] = self._checkpoint.tensors[name]

        self._arrays.append(array)
        self._steps.append(step)
        return array

    def load(self, digest: str) -> None:
        precision = "float32" if self._tile is FLOAT_TILE else "int8"
        path = home() / "weights" / f"{digest}-{precision}-{_PACKING}.bin"
        if self._read(path):
            return
        log.info("Packing the weights of %s for the CPU. This happens once.", self._checkpoint.name)
        for data in self._bytes():
            data[:] = 0  # clears what a damaged file left
        for step in self._steps:
            step()
        # If the file cannot be written, the weights are packed again next time.
        with (
            contextlib.suppress(OSError),
            atomic_write(path) as temporary,
            temporary.open("wb") as file,
        ):
            file.writelines(data.data for data in self._bytes())
            file.write(self._checksum())

    def _read(self, path: Path) -> bool:
        try:
            with path.open("rb") as file:
                for data in self._bytes():
                    file.readinto(data.data)
                return file.read() == self._checksum()
        except OSError:
            return False

    def _bytes(self) -> Iterator[NDArray[np.uint8]]:
        return (array.reshape(-1).view(np.uint8) for array in self._arrays)

    def _checksum(self) -> bytes:
        digest = xxhash.xxh3_128()
        for data in self._bytes():
            digest.update(data.data)
        return digest.digest()
