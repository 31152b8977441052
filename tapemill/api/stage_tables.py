"""Lays out a stage's cached results as Arrow columns, with times in the file's seconds."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from tapemill.model.whisper.shapes import FRAMES, MEL_FRAMES
from tapemill.runtime.context import RunContext
from tapemill.stages.audio.stage import AUDIO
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
    bands = engine_of(context, recording).checkpoint.shapes.n_mels
    mels = [_found(context.peek(MEL, window)) for window in windows]
    return table.append_column("mel", _tensors(mels, pa.float32(), (MEL_FRAMES, bands)))


def _features(context: RunContext, recording: Recording) -> pa.Table:
    windows, table = _listed(context, recording)
    width = engine_of(context, recording).checkpoint.shapes.width
    keys = (context.key(ENCODE, window) for window in windows)
    features = [_found(FEATURES.view(context.cache, key)) for key in keys]
    kind = pa.from_numpy_dtype(features[0].dtype) if features else pa.float16()
    return table.append_column("features", _tensors(features, kind, (FRAMES, width)))


def _tokens(context: RunContext, recording: Recording) -> pa.Table:
    windows, table = _listed(context, recording)
    tokenizer, rows = engine_of(context, recording).checkpoint.tokenizer, table.to_pylist()
    for row, window in zip(rows, windows, strict=True):
        decoded = _found(context.peek(DECODE, window))
        tokens = decoded.result.tokens
        row |= {"language": decoded.text.language, "text": tokenizer.decode(tokens).strip()}
        row |= {"tokens": tokens, "logprobs": decoded.result.logprobs[: len(tokens)]}
        row |= {name: getattr(decoded.result, name) for name in _SCORES}
    return pa.Table.from_pylist(rows, pa.schema([*_WINDOW, *_DECODED]))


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
