"""The `result_key` column, which tells whether a recording's stored rows are still current.

A key hashes the settings that differ from the default that they were first released with. A new
setting therefore changes no key, and a key means the same settings in every release.
"""

import itertools
import operator
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from tapemill.configs.settings import Settings
from tapemill.hashing import digest

# Add a line for each new setting that affects rows. Never change one.
FIRST_DEFAULTS: Mapping[str, Any] = {
    "model.name": "small",
    "model.fallback": "small",
    "engine.name": "auto",
    "engine.precision": "auto",
    "engine.sample_padding": True,
    "engine.merge_frames": "none",
    "audio.track": None,
    "audio.channels": "mix",
    "audio.channel_names": [],
    "vad.method": "energy",
    "vad.weights": None,
    "vad.clips": [],
    "vad.margin_db": 6.0,
    "vad.padding": 0.3,
    "vad.min_silence": 2.0,
    "windows.max_seconds": None,
    "decode.language": [],
    "decode.language_scope": "recording",
    "decode.task": "transcribe",
    "decode.prompt": "",
    "decode.glossary": [],
    "decode.timestamps": False,
    "decode.beam_size": 1,
    "decode.patience": 1.0,
    "decode.length_penalty": None,
    "decode.best_of": 1,
    "decode.temperatures": [0.0, 0.2, 0.4, 0.6, 0.8, 1.0],
    "decode.logprob_threshold": -1.0,
    "decode.compression_ratio_threshold": 2.4,
    "decode.no_speech_threshold": 0.6,
    "decode.second_pass": True,
    "align.enabled": True,
    "align.method": "refined",
    "align.median_width": 7,
    "speakers.enabled": False,
    "speakers.count": None,
    "speakers.threshold": 0.7,
    "speakers.names": [],
    "speakers.segmentation_model": "onnx-community/pyannote-segmentation-3.0/onnx/model.onnx",
    "speakers.embedding_model": (
        "csukuangfj/speaker-embedding-models/"
        "3dspeaker_speech_campplus_sv_zh_en_16k-common_advanced.onnx"
    ),
    "speakers.rttm": None,
    "export.script": "auto",
    "export.replace": None,
}

# For each release that changes defaults, oldest first: the new values, by `section.key`.
DEFAULT_CHANGES: tuple[Mapping[str, Any], ...] = (
    {"decode.language_scope": "auto"},
    {"engine.merge_frames": "auto"},
    {"vad.method": "pyannote", "vad.padding": None, "vad.min_silence": None},
)

REDACTED = "+"  # in a key, it is followed by a hash of what redaction has left

Metadata = tuple[tuple[str, str], ...]


class ResultKey(NamedTuple):
    transcription: str  # a hash of the content and the settings
    metadata: Metadata = ()

    def __str__(self) -> str:
        suffix = f"-{digest(self.metadata)[:16]}" if self.metadata else ""
        return self.transcription + suffix

    @staticmethod
    def transcription_of(stored: str) -> str:
        """Returns that field of a key in the tables, where a key is one string."""
        return ResultKey.before_redaction(stored).partition("-")[0]

    @staticmethod
    def before_redaction(stored: str) -> str:
        """Returns the key that stored rows had before redaction changed them."""
        return stored.partition(REDACTED)[0]


class ResultKeys:
    """Makes the keys for one set of settings."""

    def __init__(self, settings: Settings) -> None:
        values, unset = settings.affecting_rows(), settings.unset()
        releases = itertools.accumulate([FIRST_DEFAULTS, *DEFAULT_CHANGES], operator.or_)
        earlier = (
            {key: defaults[key] if key in unset else value for key, value in values.items()}
            for defaults in releases
        )
        self._digests = list(dict.fromkeys(map(_settings_digest, [values, *earlier])))

    def current(self, content_hash: str | None, metadata: Metadata = ()) -> ResultKey:
        """Returns the key that new rows get."""
        return ResultKey(digest(content_hash, self._digests[0]), metadata)

    def accepted(self, content_hash: str | None, metadata: Metadata = ()) -> Iterator[ResultKey]:
        """Yields the keys that count as done, the current one first.

        The others are those that the same command gave in releases with other defaults.
        """
        return (ResultKey(digest(content_hash, each), metadata) for each in self._digests)


def _settings_digest(values: Mapping[str, Any]) -> str:
    return digest({key: value for key, value in values.items() if value != FIRST_DEFAULTS[key]})
