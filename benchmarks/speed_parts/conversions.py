"""Converts multilingual checkpoints to the formats of openai-whisper and whisper.cpp."""

import re
import struct
import subprocess
import tempfile
from collections.abc import Iterator
from dataclasses import asdict, astuple
from pathlib import Path

import numpy as np
import torch
from whisper.audio import mel_filters
from whisper.model import ModelDimensions
from whisper.tokenizer import get_encoding

from tapemill.configs.folders import home
from tapemill.disk import atomic_write
from tapemill.model.whisper.checkpoint import Checkpoint, load_checkpoint
from tapemill.model.whisper.checkpoint.checkpoint import expected_tensors
from tapemill.model.whisper.shapes import FRAMES, POSITIONS


def for_openai_whisper(model: str) -> Path:
    file = home() / "benchmarks" / "openai-whisper" / f"{model}.pt"
    if not file.exists():
        checkpoint = load_checkpoint(model)
        state = {name: torch.tensor(array).half() for name, array in tensors(checkpoint)}
        with atomic_write(file) as temporary, temporary.open("wb") as out:
            torch.save({"dims": asdict(dimensions(checkpoint)), "model_state_dict": state}, out)
    return file


def for_whisper_cpp(model: str, quantiser: Path) -> Path:
    file = home() / "benchmarks" / f"ggml-{model}-q8_0.bin"
    if not file.exists():
        with tempfile.NamedTemporaryFile() as halves, atomic_write(file) as temporary:
            halves.writelines(ggml(load_checkpoint(model)))
            halves.flush()
            command = [quantiser, halves.name, temporary, "q8_0"]
            subprocess.run(command, check=True, capture_output=True)
    return file


def dimensions(checkpoint: Checkpoint) -> ModelDimensions:
    shapes = checkpoint.shapes
    audio = FRAMES, shapes.width, shapes.heads, shapes.encoder_layers
    text = POSITIONS, shapes.width, shapes.heads, shapes.decoder_layers
    return ModelDimensions(shapes.n_mels, *audio, shapes.vocabulary, *text)


def tensors(checkpoint: Checkpoint) -> Iterator[tuple[str, np.ndarray]]:
    """Yields the tensors under OpenAI's names, with convolutions as (out, in, kernel)."""
    for key, _ in expected_tensors(checkpoint.shapes):
        array = checkpoint.tensors[key]
        name = re.sub(r"mlp(\d)", lambda found: f"mlp.{2 * int(found[1]) - 2}", key)
        yield name, np.ascontiguousarray(array.swapaxes(1, 2) if array.ndim == 3 else array)


def ggml(checkpoint: Checkpoint) -> Iterator[bytes]:
    """Yields a ggml file: sizes, mel filters, text tokens, then tensors with float16 weights."""

    def integers(*values: int) -> bytes:
        return struct.pack(f"<{len(values)}i", *values)

    sizes = astuple(dimensions(checkpoint))
    n_mels, audio, vocabulary, text = sizes[0], sizes[1:5], sizes[5], sizes[6:]
    yield b"lmgg" + integers(vocabulary, *audio, *text, n_mels, 1)
    filters = mel_filters("cpu", n_mels).numpy()
    yield integers(*filters.shape) + filters.tobytes()
    encoding = get_encoding("multilingual")
    yield integers(encoding.eot_token)
    for token in map(encoding.decode_single_token_bytes, range(encoding.eot_token)):
        yield integers(len(token)) + token
    for name, array in tensors(checkpoint):
        half = array.ndim > 1 and name.endswith(".weight")
        shape = (len(array), 1) if re.search(r"conv\d\.bias", name) else array.shape
        yield integers(len(shape), len(name), half, *reversed(shape)) + name.encode()
        yield array.astype("<f2" if half else "<f4").tobytes()
