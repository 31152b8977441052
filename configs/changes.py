"""Finds the settings that differ from those of stored rows, and says so in plain words."""

import json
from collections.abc import Mapping
from typing import Any

from tapemill.configs.result_keys import FIRST_DEFAULTS
from tapemill.configs.settings import Settings

SUBJECTS = {
    "model.name": "The model",
    "model.fallback": "The fallback model",
    "engine.name": "The engine",
    "engine.precision": "The precision",
    "engine.sample_padding": "Sampling the padding",
    "engine.merge_frames": "The share of frames that merging keeps",
    "audio.track": "The audio track",
    "audio.channels": "The choice of channels",
    "audio.channel_names": "The list of channel names",
    "vad.method": "The way of finding speech",
    "vad.weights": "The file of Silero's weights",
    "vad.clips": "The list of the only stretches to transcribe",
    "vad.margin_db": "The margin above the noise",
    "vad.padding": "The padding around sound",
    "vad.min_silence": "The shortest silence that is cut out",
    "windows.max_seconds": "The longest window",
    "decode.language": "The language",
    "decode.language_scope": "The scope of language detection",
    "decode.task": "The task",
    "decode.prompt": "The prompt",
    "decode.glossary": "The glossary",
    "decode.timestamps": "Decoding with timestamps",
    "decode.beam_size": "The beam size",
    "decode.patience": "The patience of the beam search",
    "decode.length_penalty": "The length penalty",
    "decode.best_of": "The number of samples at each temperature",
    "decode.temperatures": "The list of temperatures",
    "decode.logprob_threshold": "The log-probability threshold",
    "decode.compression_ratio_threshold": "The compression ratio threshold",
    "decode.no_speech_threshold": "The no-speech threshold",
    "decode.second_pass": "The second pass",
    "align.enabled": "Word timing",
    "align.method": "The method of alignment",
    "align.median_width": "The width of the median filter",
    "speakers.enabled": "Finding out who spoke",
    "speakers.count": "The number of speakers",
    "speakers.threshold": "The similarity at which voices are one speaker",
    "speakers.names": "The list of speakers' names",
    "speakers.segmentation_model": "The segmentation model",
    "speakers.embedding_model": "The speaker embedding model",
    "speakers.rttm": "The RTTM file",
    "export.script": "The Chinese script",
    "export.replace": "The list of spelling rules",
}
# These may hold a person's words, which do not belong in a log, or are known only by a hash.
_NOT_QUOTED = (
    *("decode.prompt", "decode.glossary", "audio.channel_names", "speakers.names"),
    *("speakers.rttm", "export.replace"),
)
_AUTOMATIC_IF_EMPTY = (
    *("audio.track", "vad.padding", "vad.min_silence", "windows.max_seconds"),
    *("decode.language", "speakers.count"),
)


def stored_values(stored: str) -> dict[str, Any]:
    """Returns every setting that affects rows, from a row's `settings` column."""
    values = json.loads(stored)
    return {key: values.get(key, default) for key, default in FIRST_DEFAULTS.items()}


def hashed_keys(values: Mapping[str, Any]) -> list[str]:
    """Returns those of a row's settings of which it holds only a hash."""
    keys = "decode.glossary", "export.replace", "speakers.rttm"
    return [key for key in keys if isinstance(values.get(key), str)]


def changed_settings(stored: str, settings: Settings) -> dict[str, tuple[Any, Any]]:
    """Returns the old and the new value of each setting that differs from a row's.

    A default that has only moved with a release does not count, as it redoes nothing.
    """
    before, unset = stored_values(stored), settings.unset()
    return {
        key: (before[key], value)
        for key, value in settings.affecting_rows().items()
        if before[key] != value and not (key in unset and before[key] == FIRST_DEFAULTS[key])
    }


def describe_change(key: str, old: Any, new: Any) -> str:
    """Returns a sentence such as `The number of speakers changes from 2 to automatic.`"""
    if isinstance(new, bool):
        return f"{SUBJECTS[key]} is turned {'on' if new else 'off'}."
    if key in _NOT_QUOTED:
        return describe_unquoted(SUBJECTS[key], old, new)
    return f"{SUBJECTS[key]} changes from {_spelled(key, old)} to {_spelled(key, new)}."


def describe_unquoted(subject: str, old: object, new: object) -> str:
    return f"{subject} {'changes' if old and new else 'is added' if new else 'is removed'}."


def _spelled(key: str, value: Any) -> str:
    if value == "auto" or (value in (None, []) and key in _AUTOMATIC_IF_EMPTY):
        return "automatic"
    if key == "speakers.count":
        return "-".join(map(str, dict.fromkeys(value)))
    items = [] if value is None else value if isinstance(value, list) else [value]
    return ", ".join(f"{n:g}" if isinstance(n, float) else str(n) for n in items) or "none"
