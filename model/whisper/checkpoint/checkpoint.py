"""Loads a Whisper checkpoint from disk, checks it and describes it for the engines."""

import functools
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from tapemill.configs.errors import RunError, UsageError
from tapemill.model.hub import (
    VOCABULARY_FILES,
    borrow_vocabulary,
    locate,
    weight_files,
)
from tapemill.model.weight_files import cached_digests, open_model
from tapemill.model.whisper.checkpoint.tensors import OUTPUT, Tensors
from tapemill.model.whisper.shapes import FRAMES, HEAD_WIDTH, POSITIONS, Shapes
from tapemill.model.whisper.tokenizer import ENGLISH_ONLY, VOCABULARIES, Tokenizer, read_ranks


class Digests(NamedTuple):
    """Hashes of the weights' values. The folder, sharding and stored type do not affect them."""

    encoder: str
    decoder: str


@dataclass(frozen=True, eq=False)
class Checkpoint:
    name: str
    shapes: Shapes
    tensors: Tensors
    tokenizer: Tokenizer
    alignment_heads: tuple[tuple[int, int], ...]  # (layer, head)
    digests: Digests

    @property
    def output_layer(self) -> str:
        """The name of the decoder's layer that gives the logits."""
        return "output" if OUTPUT in self.tensors else "token_embedding"


def load_checkpoint(name: str) -> Checkpoint:
    """Loads a model by its name, Hub repository or folder. Weights are read only on demand."""
    return open_model(name, _load)


def download_tokenizer(name: str) -> Tokenizer:
    """Returns the tokenizer of a model on the Hub, without downloading its weights."""
    folder = locate(name, weights=False)
    config = _json(folder / "config.json")
    if (size := config.get("vocab_size") or config.get("n_vocab")) not in VOCABULARIES:
        raise RunError(f"The config.json of model {name} has no Whisper vocabulary size.")
    return _tokenizer(name, folder, size)


@functools.lru_cache(maxsize=8)
def _load(name: str, folder: Path, stamp: str) -> Checkpoint:
    tensors = Tensors(weight_files(folder))
    shapes = _shapes(name, tensors)
    if tensors.unreadable:
        raise UsageError(
            f"Model {name} is quantised in a way that tapemill does not read "
            f"({tensors.unreadable[0]}). Use its float weights, or MLX's affine quantisation."
        )
    for key, shape in expected_tensors(shapes, OUTPUT in tensors):
        if tensors.shapes.get(key) != shape:
            raise ValueError(f"{key} should be {shape} and is {tensors.shapes.get(key, 'missing')}")
    heads = _json(folder / "generation_config.json").get("alignment_heads")
    if "alignment_heads" in tensors:
        heads = tensors["alignment_heads"].tolist()
    return Checkpoint(
        name,
        shapes,
        tensors,
        _tokenizer(name, folder, shapes.vocabulary),
        _alignment_heads(heads, shapes),
        _digests(tensors, shapes, stamp),
    )


def _json(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.is_file() else {}


def _shapes(name: str, tensors: Tensors) -> Shapes:
    if "encoder.conv1.weight" not in tensors:
        raise UsageError(
            f"Model {name} is not a Whisper model. Choose one, such as small or turbo."
        )
    width, _, n_mels = tensors.shapes["encoder.conv1.weight"]
    encoder, decoder = (
        len({key.split(".")[2] for key in tensors if key.startswith(f"{half}.blocks.")})
        for half in ("encoder", "decoder")
    )
    vocabulary = tensors.shapes["decoder.token_embedding.weight"][0]
    shapes = Shapes(n_mels, width, encoder, decoder, vocabulary)
    if vocabulary not in VOCABULARIES or width % HEAD_WIDTH:
        raise UsageError(
            f"Model {name} has {vocabulary} tokens and a width of {width}, which does not match "
            "OpenAI's Whisper. Choose a model with Whisper's own vocabulary and sizes."
        )
    return shapes


def expected_tensors(shapes: Shapes, untied: bool = False) -> Iterator[tuple[str, tuple[int, ...]]]:
    width = shapes.width
    weights: dict[str, tuple[int, ...]] = {
        "encoder.conv1": (width, 3, shapes.n_mels),
        "encoder.conv2": (width, 3, width),
        "encoder.ln_post": (width,),
        "decoder.ln": (width,),
    }
    for half, layers, attentions in (
        ("encoder", shapes.encoder_layers, ["attn"]),
        ("decoder", shapes.decoder_layers, ["attn", "cross_attn"]),
    ):
        for block in (f"{half}.blocks.{layer}" for layer in range(layers)):
            for attention in attentions:
                weights[f"{block}.{attention}_ln"] = (width,)
                for part in ("query", "key", "value", "out"):
                    weights[f"{block}.{attention}.{part}"] = (width, width)
            weights[f"{block}.mlp_ln"] = (width,)
            weights[f"{block}.mlp1"] = (4 * width, width)
            weights[f"{block}.mlp2"] = (width, 4 * width)
    yield "encoder.positional_embedding", (FRAMES, width)
    yield "decoder.positional_embedding", (POSITIONS, width)
    yield "decoder.token_embedding.weight", (shapes.vocabulary, width)
    if untied:
        yield OUTPUT, (shapes.vocabulary, width)
    for layer, shape in weights.items():
        yield f"{layer}.weight", shape
        if not layer.endswith(".key"):
            yield f"{layer}.bias", shape[:1]


def _tokenizer(name: str, folder: Path, size: int) -> Tokenizer:
    local = next((folder / file for file in VOCABULARY_FILES if (folder / file).is_file()), None)
    file = local or borrow_vocabulary(name, english_only=size == ENGLISH_ONLY)
    return Tokenizer(read_ranks(file), size)


def _alignment_heads(listed: Any, shapes: Shapes) -> tuple[tuple[int, int], ...]:
    """Returns the listed heads, or else every head in the upper half of the decoder.

    A list that does not fit the model is ignored, as a distilled model may carry its teacher's.
    """
    heads = tuple(sorted({(int(layer), int(head)) for layer, head in listed or ()}))
    layers = shapes.decoder_layers
    if heads and all(0 <= layer < layers and 0 <= head < shapes.heads for layer, head in heads):
        return heads
    return tuple(
        (layer, head) for layer in range(layers // 2, layers) for head in range(shapes.heads)
    )


def _digests(tensors: Tensors, shapes: Shapes, stamp: str) -> Digests:
    keys = [key for key, _ in expected_tensors(shapes, OUTPUT in tensors)]
    halves = [[key for key in keys if key.startswith(half)] for half in Digests._fields]
    return Digests(*cached_digests(stamp + "-untied" * (OUTPUT in tensors), tensors, halves))
