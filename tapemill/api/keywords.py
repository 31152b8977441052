"""Translates the keyword arguments of openai-whisper, mlx_whisper and WhisperX into settings."""

import logging
from collections.abc import Mapping
from typing import Any

from tapemill.configs.errors import UsageError
from tapemill.configs.values import MOST_SPEAKERS, speaker_count

log = logging.getLogger(__name__)

# Here None is a value: it turns a threshold off.
_THRESHOLDS = ("compression_ratio_threshold", "logprob_threshold", "no_speech_threshold")
SETTINGS = {
    "temperature": "decode.temperatures",
    "initial_prompt": "decode.prompt",
    "best_of": "decode.best_of",
    "patience": "decode.patience",
    "length_penalty": "decode.length_penalty",
    "clip_timestamps": "vad.clips",
}
# For each keyword: the values that match what tapemill does anyway, and why others are ignored.
_UNSUPPORTED: Mapping[str, tuple[tuple[object, ...], str]] = {
    "condition_on_previous_text": ((False,), "windows are decoded independently"),
    "carry_initial_prompt": ((True,), "every window gets the prompt"),
    "fp16": ((), "the `precision` setting decides that"),
    "suppress_tokens": (("-1", [-1], (-1,)), "Whisper's usual symbols are always suppressed"),
    "suppress_blank": ((True,), "a blank start is always suppressed"),
    "prepend_punctuations": ((), "punctuation joins words by Unicode's rules"),
    "append_punctuations": ((), "punctuation joins words by Unicode's rules"),
    "hallucination_silence_threshold": ((), "hallucinations are always filtered"),
    "max_initial_timestamp": ((1.0,), "it is always 1 s"),
    "sample_len": ((), "a window may always use the decoder's whole context"),
    "prefix": (("",), "only a prompt can be given"),
    "device": (("cpu",), "the `engine` setting decides that"),
    "model_dir": ((), "models are kept in Hugging Face's cache; set HF_HOME"),
}
_SPEAKER_BOUNDS = ("min_speakers", "max_speakers")
KEYWORDS = (*_THRESHOLDS, *SETTINGS, *_UNSUPPORTED, *_SPEAKER_BOUNDS, "without_timestamps")


def translate(given: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns the settings for Whisper's keywords, and the remaining keywords unchanged.

    A keyword that has no effect in tapemill is logged as a warning.
    """
    settings, others = dict[str, Any](), dict[str, Any]()
    for name, value in given.items():
        if name not in KEYWORDS:
            others[name] = value
        elif name in _THRESHOLDS:
            settings[f"decode.{name}"] = "none" if value is None else value
        elif value is None or name in _SPEAKER_BOUNDS:
            continue
        elif name in SETTINGS:
            settings[SETTINGS[name]] = value.tolist() if hasattr(value, "tolist") else value
        elif name == "without_timestamps":
            settings["decode.timestamps"] = not value
        elif value not in _UNSUPPORTED[name][0]:
            log.warning("%s=%s has no effect: %s.", name, value, _UNSUPPORTED[name][1])
    bounds = ["" if given.get(name) is None else str(given[name]) for name in _SPEAKER_BOUNDS]
    if any(bounds):
        settings["speakers.count"] = "-".join(bounds)
        try:
            speaker_count(settings["speakers.count"])
        except ValueError:
            raise UsageError(
                f"min_speakers and max_speakers take whole numbers from 1 to {MOST_SPEAKERS}, the "
                f"first no greater than the second. They are {bounds[0] or 'unset'} and "
                f"{bounds[1] or 'unset'}.",
                "speakers.count",
            ) from None
    return settings, others
