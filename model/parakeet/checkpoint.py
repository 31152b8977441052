"""Loads a Parakeet TDT checkpoint in the transformers layout, and describes it for the engines."""

import functools
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import tokenizers
from safetensors import safe_open

from tapemill.configs.errors import UsageError
from tapemill.model.cpu.matrix import BLOCK
from tapemill.model.cpu.simd import Floats
from tapemill.model.hub import PARAKEET, weight_files
from tapemill.model.weight_files import cached_digests, open_model, read_tensor
from tapemill.types import HOP

FRAME_SAMPLES = 8 * HOP  # 80 ms
MOST_FRAMES = 384  # 30 s, in whole blocks

# Those of version 3, by its model card. A vocabulary of the earlier size knows only English.
_EUROPEAN = "bg cs da de el en es et fi fr hr hu it lt lv mt nl pl pt ro ru sk sl sv uk"
_ENGLISH_VOCABULARY = 1025


@dataclass(frozen=True)
class Shapes:
    n_mels: int
    channels: int  # of the convolutions that make a frame
    width: int
    hidden: int  # of a feed-forward module
    heads: int
    layers: int
    taps: int  # of the depthwise convolution
    decoder_width: int
    decoder_layers: int
    vocabulary: int  # with the blank, which is last
    durations: tuple[int, ...]  # in frames

    @property
    def head_width(self) -> int:
        return self.width // self.heads

    @property
    def blank(self) -> int:
        return self.vocabulary - 1


class Tensors(Mapping[str, Floats]):
    """Reads each tensor on demand, as float32."""

    def __init__(self, files: Sequence[Path]) -> None:
        self._files: dict[str, Path] = {}
        for file in files:
            with safe_open(file, "numpy") as stored:
                self._files |= dict.fromkeys(stored.keys(), file)

    def __getitem__(self, name: str) -> Floats:
        return np.ascontiguousarray(read_tensor(self._files[name], name), np.float32)

    def __contains__(self, name: object) -> bool:
        return name in self._files

    def __iter__(self) -> Iterator[str]:
        return iter(sorted(self._files))

    def __len__(self) -> int:
        return len(self._files)


class Tokenizer:
    """Turns tokens into text and back. Special ones, such as `<unk>`, have no text."""

    def __init__(self, vocabulary: dict[str, int], merges: Sequence[Any]) -> None:
        pairs = [(*(each.split(" ") if isinstance(each, str) else each),) for each in merges]
        self._bpe = tokenizers.models.BPE(vocabulary, pairs)
        self._texts = {
            token: "" if re.fullmatch("<.+>", piece) else piece.replace("▁", " ")
            for piece, token in vocabulary.items()
        }
        self.pieces = frozenset(self._texts.values())

    def encode(self, text: str) -> list[int]:
        """Leaves out the characters that the vocabulary lacks."""
        return [token.id for token in self._bpe.tokenize(text.replace(" ", "▁"))]

    def bytes_of(self, tokens: Sequence[int]) -> bytes:
        return self.decode(tokens).encode()

    def decode(self, tokens: Sequence[int]) -> str:
        return "".join(self._texts.get(token, "") for token in tokens)


@dataclass(frozen=True, eq=False)
class Checkpoint:
    name: str
    shapes: Shapes
    tensors: Tensors
    tokenizer: Tokenizer
    input_scale: float
    encoder_digest: str
    decoder_digest: str

    @property
    def languages(self) -> Sequence[str]:
        return ["en"] if self.shapes.vocabulary == _ENGLISH_VOCABULARY else _EUROPEAN.split()

    def linear(self, name: str, factor: float = 1) -> tuple[Floats, Floats]:
        """Returns a layer's weights as [out, in] and its bias, which is 0 if it has none."""
        weights, bias = self.tensors[f"{name}.weight"], f"{name}.bias"
        own = self.tensors[bias] if bias in self.tensors else np.zeros(len(weights), np.float32)
        return weights.reshape(len(weights), -1) * np.float32(factor), own * np.float32(factor)

    def depthwise(self, layer: int) -> tuple[Floats, Floats]:
        """Returns that convolution as [channel, tap] and a bias, with its batch norm folded in."""
        module = f"encoder.layers.{layer}.conv"
        weights, bias = self.linear(f"{module}.depthwise_conv")
        gain, shift, mean, variance = (
            self.tensors[f"{module}.norm.{part}"]
            for part in ("weight", "bias", "running_mean", "running_var")
        )
        scale = gain / np.sqrt(variance + np.float32(1e-5))
        return weights * scale[:, None], (bias - mean) * scale + shift

    def frame_projection(self) -> tuple[Floats, Floats]:
        """Returns the layer after the strided convolutions, for inputs of [band, channel]."""
        weights, bias = self.linear("encoder.subsampling.linear", self.input_scale)
        by_band = weights.reshape(len(weights), self.shapes.channels, -1).swapaxes(1, 2)
        return by_band.reshape(len(weights), -1), bias

    def relative_keys(self, layer: int) -> Floats:
        """Returns keys[head, column]. Frame i meets frame j in column MOST_FRAMES - 1 - i + j."""
        width = self.shapes.width
        distances = MOST_FRAMES - 1 - np.arange(2 * MOST_FRAMES)
        angles = distances[:, None] * 10_000 ** (-np.arange(0, width, 2) / width)
        positions = np.stack([np.sin(angles), np.cos(angles)], axis=-1).reshape(-1, width)
        weights = self.tensors[f"encoder.layers.{layer}.self_attn.relative_k_proj.weight"]
        keys: Floats = (positions @ weights.T).astype(np.float32)
        return keys.reshape(len(keys), self.shapes.heads, -1).swapaxes(0, 1)


def repository_for(name: str) -> str:
    short, at, revision = name.partition("@")
    return PARAKEET + at + revision if short == "parakeet" else name


def load_checkpoint(name: str) -> Checkpoint:
    """Loads a model by its name, Hub repository or folder. Weights are read only on demand."""
    return open_model(repository_for(name), _load)


@functools.lru_cache(maxsize=4)
def _load(name: str, folder: Path, stamp: str) -> Checkpoint:
    config, tensors = (
        json.loads((folder / "config.json").read_bytes()),
        Tensors(weight_files(folder)),
    )
    encoder = config["encoder_config"]
    sizes = "num_mel_bins", "subsampling_conv_channels", "hidden_size", "intermediate_size"
    counts = "num_attention_heads", "num_hidden_layers", "conv_kernel_size"
    n_mels, channels, width, hidden, heads, layers, taps = (encoder[key] for key in sizes + counts)
    decoder = config["decoder_hidden_size"], config["num_decoder_layers"], config["vocab_size"]
    durations = tuple(config["durations"])
    shapes = Shapes(n_mels, channels, width, hidden, heads, layers, taps, *decoder, durations)
    widths = channels, hidden, shapes.head_width, shapes.decoder_width
    if any(each % BLOCK for each in widths) or n_mels % 8 or encoder["subsampling_factor"] != 8:
        raise UsageError(
            f"Model {name} has other sizes than tapemill can run. It needs frames of 80 ms, and "
            f"widths that are multiples of {BLOCK}, as {PARAKEET} has."
        )
    if (last := f"encoder.layers.{layers - 1}.norm_out.weight") not in tensors:
        raise ValueError(f"{last} is missing")
    pieces = json.loads((folder / "tokenizer.json").read_bytes())["model"]
    tokenizer = Tokenizer(pieces["vocab"], pieces.get("merges", ()))
    halves = [
        [key for key in tensors if key.startswith("encoder.") == own] for own in (True, False)
    ]
    scale = width**0.5 if encoder.get("scale_input", True) else 1.0
    digests = cached_digests(stamp, tensors, halves)
    return Checkpoint(name, shapes, tensors, tokenizer, scale, *digests)
