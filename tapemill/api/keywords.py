"""The keywords of openai-whisper and mlx_whisper, as settings."""

import logging
from collections.abc import Mapping
from typing import Any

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
# Each with the values that ask for what tapemill does anyway, and why no other can apply.
_UNSUPPORTED: Mapping[str, tuple[tuple[object, ...], str]] = {
    "condition_on_previous_text": ((False,), "windows are decoded side by side"),
    "carry_initial_prompt": ((True,), "the prompt reaches every window"),
    "fp16": ((), "the engine's precision decides that"),
    "suppress_tokens": (("-1", [-1], (-1,)), "Whisper's usual symbols are always suppressed"),
    "suppress_blank": ((True,), "a blank start is always suppressed"),
    "prepend_punctuations": ((), "punctuation joins words by Unicode's rules"),
    "append_punctuations": ((), "punctuation joins words by Unicode's rules"),
    "hallucination_silence_threshold": ((), "invented words are always looked for"),
    "max_initial_timestamp": ((1.0,), "it is always 1 s"),
    "sample_len": ((), "a window may use all its positions"),
    "prefix": (("",), "only a prompt can be given"),
    "device": (("cpu",), "the engine decides that"),
    "model_dir": ((), "models are kept in Hugging Face's cache; set HF_HOME"),
}
KEYWORDS = (*_THRESHOLDS, *SETTINGS, *_UNSUPPORTED, "without_timestamps")


def translate(given: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Gives settings for those keywords, and the others as they are. It logs what cannot apply."""
    settings, others = dict[str, Any](), dict[str, Any]()
    for name, value in given.items():
        if name not in KEYWORDS:
            others[name] = value
        elif name in _THRESHOLDS:
            settings[f"decode.{name}"] = "none" if value is None else value
        elif value is None:
            continue
        elif name in SETTINGS:
            settings[SETTINGS[name]] = value.tolist() if hasattr(value, "tolist") else value
        elif name == "without_timestamps":
            settings["decode.timestamps"] = not value
        elif value not in _UNSUPPORTED[name][0]:
            log.warning("%s=%s has no effect: %s.", name, value, _UNSUPPORTED[name][1])
    return settings, others
