"""Whisper's weights, as the CPU engine holds them."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tapemill.model.cpu.activations import LayerNorms
from tapemill.model.cpu.matrix import PackedMatrices
from tapemill.model.cpu.simd import Floats
from tapemill.model.cpu.tiles import FLOAT_TILE, Tile
from tapemill.model.cpu.weights import Linear, WeightLoader
from tapemill.model.whisper.checkpoint import Checkpoint
from tapemill.model.whisper.cpu.layers import Blocks, CrossAttention
from tapemill.model.whisper.shapes import FRAMES, POSITIONS

VERSION = 3  # raise it when any kernel's result changes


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


class _WeightLoader(WeightLoader):
    """Knows Whisper's layers by their names."""

    def __init__(self, checkpoint: Checkpoint, tile: Tile) -> None:
        super().__init__(checkpoint.name, tile)
        self._tensors, self._width = checkpoint.tensors, checkpoint.shapes.width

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
        return self.array((rows, self._width), lambda: self._tensors[name], dtype)

    def norms(self, layers: Sequence[str], part: str) -> LayerNorms:
        def stacked(kind: str) -> Floats:
            return np.stack([self._tensors[layer + part + kind] for layer in layers])

        shape = len(layers), self._width
        return LayerNorms(*(self.array(shape, partial(stacked, k)) for k in (".weight", ".bias")))

    def linear(
        self,
        layers: Sequence[str],
        parts: Sequence[str],
        columns: int,
        depth: int,
        tile: Tile | None = None,
    ) -> PackedMatrices:
        """Allocates a matrix for each layer, with the layer's `parts` side by side."""
        tensors, no_bias = self._tensors, np.zeros(columns // len(parts), np.float32)

        def source(index: int) -> Linear:
            names = [layers[index] + part for part in parts]
            weights = np.concatenate([tensors[f"{n}.weight"].reshape(-1, depth) for n in names])
            if layers[index] == "decoder":  # removing the mean shifts all logits equally
                weights -= weights.mean(axis=0, dtype=np.float64)
            biases = [tensors.get(f"{name}.bias", no_bias) for name in names]
            return weights, np.concatenate(biases)

        return self.matrices((len(layers), columns, depth), source, tile)
