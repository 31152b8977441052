"""Lays out a stage's cached results as Arrow columns, with times in the file's seconds."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tapemill.model.hub import is_parakeet
from tapemill.model.whisper.shapes import FRAMES, MEL_FRAMES
from tapemill.runtime.context import RunContext
from tapemill.runtime.stage import AnyStage
from tapemill.stages.audio.stage import AUDIO
from tapemill.stages.parakeet import language as parakeet_language
from tapemill.stages.parakeet import network as parakeet
from tapemill.stages.parakeet.engines import engine_of as parakeet_engine_of
from tapemill.stages.speakers.clustering import SPEAKERS
from tapemill.stages.vad.stage import VAD
from tapemill.stages.whisper.decode import DECODE
from tapemill.stages.whisper.encode import ENCODE, FEATURES
from tapemill.stages.whisper.engines import engine_of
from tapemill.stages.whisper.mel import MEL
from tapemill.stages.windows import WINDOWS, windows_in_order
from tapemill.types import SAMPLE_RATE, Recording, Span, Window

Result = TypeVar("Result")

_TIMES = [("start_time", pa.float64()), ("end_time", pa.float64())]
_PLACE = [("channel", pa.int32()), *_TIMES]
_WINDOW = [*_PLACE, ("window", pa.int32()), ("spans", pa.list_(pa.struct(_TIMES)))]
_SCORES = ("avg_logprob", "compression_ratio", "temperature")
_DECODED = [
    ("language", pa.string()),
    ("text", pa.string()),
    ("tokens", pa.list_(pa.int32())),
    ("logprobs", pa.list_(pa.float64())),
    *((name, pa.float64()) for name in _SCORES),
]


class CacheMissError(Exception):
    """A result that the table needs is not in the cache."""


def _regions(context: RunContext, recording: Recording) -> pa.Table:
    rows = [
        {"channel": channel.channel or 0, **_times(span)}
        for channel in _channels(context, recording)
        for span in _found(context.peek(VAD, channel)).regions
    ]
    return pa.Table.from_pylist(rows, pa.schema(_PLACE))


def _windows(context: RunContext, recording: Recording) -> pa.Table:
    return _listed(context, recording)[1]


def _mels(context: RunContext, recording: Recording) -> pa.Table:
    windows, table = _listed(context, recording)
    if _is_parakeet(context, recording):
        return table.append_column("mel", _frames(context, parakeet.MEL, windows))
    bands = engine_of(context, recording).checkpoint.shapes.n_mels
    mels = [_found(context.peek(MEL, window)) for window in windows]
    return table.append_column("mel", _tensors(mels, pa.float32(), (MEL_FRAMES, bands)))


def _features(context: RunContext, recording: Recording) -> pa.Table:
    windows, table = _listed(context, recording)
    if _is_parakeet(context, recording):
        return table.append_column("features", _frames(context, parakeet.ENCODE, windows))
    width = engine_of(context, recording).checkpoint.shapes.width
    keys = (context.key(ENCODE, window) for window in windows)
    features = [_found(FEATURES.view(context.cache, key)) for key in keys]
    kind = pa.from_numpy_dtype(features[0].dtype) if features else pa.float16()
    return table.append_column("features", _tensors(features, kind, (FRAMES, width)))


def _tokens(context: RunContext, recording: Recording) -> pa.Table:
    windows, table = _listed(context, recording)
    columns = _parakeet_columns if _is_parakeet(context, recording) else _whisper_columns
    rows = [row | columns(context, w) for row, w in zip(table.to_pylist(), windows, strict=True)]
    return pa.Table.from_pylist(rows, pa.schema([*_WINDOW, *_DECODED]))


def _whisper_columns(context: RunContext, window: Window) -> dict[str, Any]:
    decoded = _found(context.peek(DECODE, window))
    tokens, tokenizer = decoded.result.tokens, engine_of(context, window).checkpoint.tokenizer
    row = {"language": decoded.text.language, "text": tokenizer.decode(tokens).strip()}
    scores = {name: getattr(decoded.result, name) for name in _SCORES}
    return {**row, "tokens": tokens, "logprobs": decoded.result.logprobs[: len(tokens)], **scores}


def _parakeet_columns(context: RunContext, window: Window) -> dict[str, Any]:
    has_language = not parakeet_language.LANGUAGE.enabled(context, window.recording)
    has_language = has_language or context.peek(parakeet_language.LANGUAGE, window) is not None
    language = parakeet_language.language_of(context, window).code if has_language else None
    if not parakeet.DECODE.select(context, window):
        return {"language": language}
    emitted = _found(context.peek(parakeet.DECODE, window)).emitted
    tokens, logprobs = [each.token for each in emitted], [each.logprob for each in emitted]
    text = parakeet_engine_of(context, window).checkpoint.tokenizer.decode(tokens).strip()
    scores = {"logprobs": logprobs, "avg_logprob": sum(logprobs) / max(len(logprobs), 1)}
    return {"language": language, "text": text, "tokens": tokens, **scores}


def _turns(context: RunContext, recording: Recording) -> pa.Table:
    turns = _found(context.peek(SPEAKERS, recording)).turns
    order = list(dict.fromkeys((turn.channel, turn.speaker) for turn in turns))
    rows = [
        {
            "channel": turn.channel,
            "start_time": turn.start,
            "end_time": turn.end,
            "speaker": f"SPEAKER_{order.index((turn.channel, turn.speaker)):02}",
        }
        for turn in turns
    ]
    return pa.Table.from_pylist(rows, pa.schema([*_PLACE, ("speaker", pa.string())]))


READERS: Mapping[str, Callable[[RunContext, Recording], pa.Table]] = {
    VAD.name: _regions,
    WINDOWS.name: _windows,
    MEL.name: _mels,
    ENCODE.name: _features,
    DECODE.name: _tokens,
    SPEAKERS.name: _turns,
}


def _is_parakeet(context: RunContext, recording: Recording) -> bool:
    return is_parakeet(context.settings_of(recording).model.name)


def _frames(context: RunContext, stage: AnyStage, windows: Sequence[Window]) -> pa.Array:
    """Returns a list of frames for each window, or null for one that was left to the fallback."""
    found = {w: _found(context.peek(stage, w)) for w in windows if stage.select(context, w)}
    rows = np.concatenate(list(found.values())) if found else np.zeros((0, 1), np.float32)
    offsets = np.cumsum([0, *(len(found.get(window, ())) for window in windows)], dtype=np.int32)
    values = pa.FixedSizeListArray.from_arrays(rows.ravel(), rows.shape[1])
    absent = pa.array([window not in found for window in windows], pa.bool_())
    return pa.ListArray.from_arrays(offsets, values, mask=absent)


def _channels(context: RunContext, recording: Recording) -> Sequence[Recording]:
    if context.settings_of(recording).audio.split:  # only that result says how many there are
        _found(context.peek(AUDIO, context.channels(recording)[0]))
    return context.channels(recording)


def _listed(context: RunContext, recording: Recording) -> tuple[list[Window], pa.Table]:
    """Returns the windows of the first pass, and a row for each."""
    windows, rows = [], []
    for channel in _channels(context, recording):
        _found(context.peek(WINDOWS, channel))
        for number, window in enumerate(windows_in_order(context, channel)):
            windows.append(window)
            place = {"channel": channel.channel or 0, "window": number}
            whole = _times((window.spans[0][0], window.spans[-1][1]))
            rows.append({**place, **whole, "spans": list(map(_times, window.spans))})
    return windows, pa.Table.from_pylist(rows, pa.schema(_WINDOW))


def _tensors(
    arrays: Sequence[NDArray[Any]], kind: pa.DataType, shape: tuple[int, int]
) -> pa.ChunkedArray:
    """Gives each array a chunk of its own, so that none is copied."""
    tensor, size = pa.fixed_shape_tensor(kind, shape), int(np.prod(shape))
    lists = (pa.FixedSizeListArray.from_arrays(array.reshape(-1), size) for array in arrays)
    return pa.chunked_array(
        [pa.ExtensionArray.from_storage(tensor, each) for each in lists], tensor
    )


def _times(span: Span) -> dict[str, float]:
    return {"start_time": span[0] / SAMPLE_RATE, "end_time": span[1] / SAMPLE_RATE}


def _found(result: Result | None) -> Result:
    if result is None:
        raise CacheMissError
    return result
