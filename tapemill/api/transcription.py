"""`tapemill.transcribe`: one recording through the same stages, with no server and no tables."""

import os
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any, NotRequired, TypedDict

import numpy as np
import soundfile
from numpy.typing import ArrayLike

from tapemill.configs.errors import RecordingError, UsageError
from tapemill.configs.loading import load_settings
from tapemill.model.shapes import SAMPLE_RATE
from tapemill.model.words import is_unspaced
from tapemill.stages import pipeline
from tapemill.stages.inputs.places import place_of, printable
from tapemill.stages.job import Job
from tapemill.stages.nouns import Recording
from tapemill.stages.output.tables import Transcript


class Word(TypedDict):
    word: str
    start: float
    end: float
    probability: float


class Segment(TypedDict):
    id: int
    seek: int  # its start, in hundredths of a second
    start: float
    end: float
    text: str
    tokens: list[int]
    temperature: float
    avg_logprob: float
    compression_ratio: float
    no_speech_prob: float
    words: NotRequired[list[Word]]


class Result(TypedDict):
    text: str
    segments: list[Segment]
    language: str | None
    stats: dict[str, float]


class _Kept:
    """An output that starts empty and lives in memory."""

    def __init__(self) -> None:
        self.transcripts: list[Transcript] = []

    def knows(self, recording: Recording) -> bool:
        return False

    def reuse(self, recordings: Sequence[Recording]) -> None:
        """There are none, as it knows none."""

    def store(self, transcripts: Sequence[Transcript]) -> None:
        self.transcripts += transcripts


def transcribe(
    path_or_samples: str | os.PathLike[str] | ArrayLike,
    model: str | None = None,
    *,
    word_timestamps: bool = False,
    config: str | os.PathLike[str] | None = None,
    settings: Mapping[str, Any] | None = None,
    **flags: Any,
) -> Result:
    """Transcribe a file, or 16 kHz mono samples between -1 and 1, into openai-whisper's result.

    `config`, `settings` and `flags` are as for `tapemill.run`. Stage results are kept only if
    `cache` names a folder. A model stays loaded for the next call.
    """
    chosen = load_settings(config, settings, model=model, **flags)
    with tempfile.TemporaryDirectory(prefix="tapemill-") as folder:
        if chosen.cache.dir is None:
            chosen = chosen.overridden([("cache.dir", Path(folder)), ("cache.limit", None)])
        source = _as_file(path_or_samples, Path(folder))
        with Job(chosen) as job:
            job.check_model()
            job.output = kept = _Kept()
            pipeline.transcribe(job, [Recording(printable(source), source, None, None)])
    (transcript,) = kept.transcripts
    if error := transcript.recording.error:
        raise RecordingError(f"{transcript.recording.source}: {error}")
    counts = job.tally.decoding
    rates = {
        "tokens_per_pass": counts.tokens_per_pass,
        "speedup_factor": counts.tokens_per_pass,  # vayu's name for it; no time was measured
        "acceptance_rate": counts.acceptance_rate,
    }
    segments = _segments(transcript, word_timestamps)
    text = "".join(segment["text"] for segment in segments)
    language = transcript.recording.language
    return Result(text=text, segments=segments, language=language, stats=asdict(counts) | rates)


def _as_file(audio: str | os.PathLike[str] | ArrayLike, folder: Path) -> str:
    if isinstance(audio, str | os.PathLike):
        return place_of(audio)
    samples = np.asarray(audio)
    if samples.ndim != 1 or samples.dtype.kind != "f":
        raise UsageError(
            f"The samples are {samples.dtype} in the shape {samples.shape}. "
            "Give one channel of floats between -1 and 1, at 16 kHz."
        )
    soundfile.write(
        folder / "samples.wav", samples.astype(np.float32), SAMPLE_RATE, "FLOAT", format="RF64"
    )
    return str(folder / "samples.wav")


def _segments(transcript: Transcript, with_words: bool) -> list[Segment]:
    """As in openai-whisper, each text starts with the space that parts it from the one before."""
    rows = sorted(transcript.segments, key=lambda row: row.start_time)
    segments = [
        Segment(
            id=number,
            seek=round(row.start_time * 100),
            start=row.start_time,
            end=row.end_time,
            text=_spaced(row.text),
            tokens=list(row.tokens),
            temperature=row.temperature,
            avg_logprob=row.avg_logprob,
            compression_ratio=row.compression_ratio,
            no_speech_prob=row.no_speech_prob,
        )
        for number, row in enumerate(rows)
    ]
    numbers = {(row.channel, row.segment): number for number, row in enumerate(rows)}
    unread = [segment["text"] for segment in segments]
    for row in transcript.words if with_words else ():
        number = numbers[row.channel, row.segment]
        end = unread[number].index(row.word) + len(row.word)
        written, unread[number] = unread[number][:end], unread[number][end:]
        word = Word(
            word=written, start=row.start_time, end=row.end_time, probability=row.probability
        )
        segments[number].setdefault("words", []).append(word)
    return segments


def _spaced(text: str) -> str:
    return text if is_unspaced(text) else f" {text}"
