"""Finds regions of speech with Silero VAD, run by onnxruntime."""

import functools
import importlib.util
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tapemill.configs.errors import UsageError
from tapemill.configs.settings import VadSettings
from tapemill.model.loudness import runs
from tapemill.model.onnx import open_session
from tapemill.stages.vad.padding import pad_and_join
from tapemill.text.readers.encoding import read_bytes
from tapemill.types import SAMPLE_RATE, Span

FRAME = 512  # samples that one probability stands for
_CONTEXT = 64  # earlier samples that the network sees before each frame
_CALL_SAMPLES = 512 * FRAME  # fixed, so that the result does not depend on block sizes
_ONSET, _OFFSET = 0.5, 0.35
_FILE = "silero_vad_16k_sequence.onnx"
_FILE_LIMIT = 64 << 20  # the real one is under 2 MB
_INSTALL_HINT = (
    "Run `pip install --no-deps --upgrade silero-vad`, which leaves PyTorch out, "
    f"or set vad.weights to a copy of its {_FILE}."
)

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class _SileroModel:
    session: Any
    digest: str


def identity(settings: VadSettings) -> str:
    """Returns the hash of the weights. Raises a UsageError if they cannot be run."""
    return _load(settings.weights).digest


def find_regions(blocks: Iterable[Floats], length: int, settings: VadSettings) -> tuple[Span, ...]:
    """Returns the spans that hold speech, padded, and joined across short gaps."""
    return regions_of(probabilities(blocks, settings), length, settings)


def probabilities(blocks: Iterable[Floats], settings: VadSettings) -> Floats:
    """Returns the probability of speech for each FRAME of the samples."""
    return _run(_load(settings.weights).session, blocks)


def regions_of(probs: Floats, length: int, settings: VadSettings) -> tuple[Span, ...]:
    # Hysteresis: a frame between the two thresholds keeps the previous decision.
    decided = np.where((probs >= _ONSET) | (probs < _OFFSET), np.arange(len(probs)), 0)
    speech = probs[np.maximum.accumulate(decided)] >= _ONSET

    padding, min_silence = (round(each * SAMPLE_RATE) for each in settings.spacing)
    marked = ((first * FRAME, last * FRAME) for first, last in runs(speech))
    return pad_and_join(marked, padding, min_silence, length, FRAME)


def _run(session: Any, blocks: Iterable[Floats]) -> Floats:
    outputs = [np.zeros(0, np.float32)]
    hidden = cell = np.zeros((1, 1, 128), np.float32)
    for samples in _model_inputs(blocks):
        frames = sliding_window_view(samples, _CONTEXT + FRAME)[::FRAME]
        inputs = {"input": np.ascontiguousarray(frames), "h": hidden, "c": cell}
        probs, hidden, cell = session.run(["speech_probs", "hn", "cn"], inputs)
        outputs.append(probs.reshape(len(frames)))
    return np.concatenate(outputs)


def _model_inputs(blocks: Iterable[Floats]) -> Iterator[Floats]:
    """Yields whole frames, preceded by the first one's context. The last frame is zero-padded."""
    buffered = np.zeros(_CONTEXT, np.float32)
    for block in blocks:
        buffered = np.concatenate([buffered, block], dtype=np.float32)
        while len(buffered) >= _CONTEXT + _CALL_SAMPLES:
            yield buffered[: _CONTEXT + _CALL_SAMPLES]
            buffered = buffered[_CALL_SAMPLES:]
    if len(buffered) > _CONTEXT:
        yield np.pad(buffered, (0, (_CONTEXT - len(buffered)) % FRAME))


@functools.lru_cache(maxsize=4)
def _load(weights: Path | None) -> _SileroModel:
    path = weights or _installed()
    if not path.is_file():
        raise UsageError(f"vad.method=silero: there is no file {path}. {_INSTALL_HINT}")
    data = read_bytes(path, _FILE_LIMIT)
    try:
        session = open_session(data)
        _run(session, [np.zeros(2 * FRAME, np.float32)])
    except Exception as error:  # onnxruntime's errors have no common base class
        raise UsageError(
            f"vad.method=silero: {path} is not Silero's model for sequences "
            f"({str(error).strip():.200}). {_INSTALL_HINT}"
        ) from error
    return _SileroModel(session, xxhash.xxh3_128_hexdigest(data))


def _installed() -> Path:
    """Finds the weights in the silero-vad package. Importing it would load PyTorch."""
    spec = importlib.util.find_spec("silero_vad")
    if spec is None or not spec.submodule_search_locations:
        raise UsageError(f"vad.method=silero needs Silero's weights. {_INSTALL_HINT}")
    return Path(next(iter(spec.submodule_search_locations))) / "data" / _FILE
