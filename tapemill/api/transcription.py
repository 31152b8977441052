"""`tapemill.transcribe`: one recording, in and out as with openai-whisper."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

from tapemill.api import keywords
from tapemill.api.direct import Audio, transcribe_each
from tapemill.configs.errors import RecordingError, UsageError
from tapemill.configs.languages import language_name
from tapemill.configs.loading import load_settings
from tapemill.formats.result import Transcription, as_result
from tapemill.formatting import escape_controls
from tapemill.runtime.stats import RunStats
from tapemill.store.tables.rows import Transcript

_FOR_A_FOLDER = ("formats", "passages", "publish")


class TranscriptionResult(Transcription):
    stats: dict[str, float]


def transcribe(
    path_or_samples: Audio,
    model: str | None = None,
    *,
    language: str | Sequence[str] | None = None,
    task: str | None = None,
    draft: str | None = None,
    batch_size: int | None = None,
    beam_size: int | None = None,
    word_timestamps: bool = False,
    diarize: bool | None = None,
    verbose: bool | None = None,
    path_or_hf_repo: str | None = None,
    config: str | os.PathLike[str] | None = None,
    settings: Mapping[str, Any] | None = None,
    **flags: Any,
) -> TranscriptionResult:
    """Transcribe a file, open or by name, or 16 kHz mono samples, into openai-whisper's result.

    `config`, `settings` and `flags` are as for `tapemill.run`, and the keywords of
    `whisper.transcribe` work too. With `diarize`, segments have a `speaker`, and come with their
    words as in WhisperX. Stage results are kept only if `cache` names a folder. A model stays
    loaded for the next call. Several threads may call this at once.
    """
    implied, flags = keywords.translate(flags)
    if given_names := [name for name in _FOR_A_FOLDER if flags.get(name)]:
        raise UsageError(
            f"{given_names[0]} has no effect in tapemill.transcribe, which writes no files. Give "
            "it to tapemill.run(inputs, output, ...)."
        )
    given = implied | dict(settings or {})
    flags |= {"language": language, "task": task, "batch_size": batch_size, "beam_size": beam_size}
    flags |= {"diarize": diarize}
    chosen = load_settings(config, given, model=model or path_or_hf_repo, draft=draft, **flags)
    found: list[Transcript] = []
    transcribe_each(
        [path_or_samples], chosen, lambda _, each: found.append(each), stats := RunStats()
    )
    (transcript,), counts = found, stats.decoding
    if error := transcript.recording.error:
        named = isinstance(path_or_samples, str | os.PathLike)
        name = transcript.recording.source if named else getattr(path_or_samples, "name", "audio")
        raise RecordingError(f"{name}: {error}")
    if verbose:
        print(*verbose_lines(transcript, word_timestamps), sep="\n")
    rates = {
        "tokens_per_pass": counts.tokens_per_pass,
        "speedup_factor": counts.tokens_per_pass,  # vayu's name for it; no time was measured
        "acceptance_rate": counts.acceptance_rate,
    }
    with_words = word_timestamps or chosen.speakers.wanted
    return TranscriptionResult(**as_result(transcript, with_words), stats=asdict(counts) | rates)


def verbose_lines(transcript: Transcript, with_words: bool) -> Iterator[str]:
    """Yields the lines that whisper prints, with each word under its segment if asked."""
    row = transcript.recording
    if row.language and row.language_probability is not None:
        yield f"Detected language: {language_name(row.language)}"
    for segment in as_result(transcript, with_words)["segments"]:
        speaker = f" {segment['speaker']}:" if "speaker" in segment else ""
        yield escape_controls(
            f"{_times(segment['start'], segment['end'])} {speaker}{segment['text']}"
        )
        for word in segment.get("words", ()):
            yield escape_controls(
                f"    {_times(word['start'], word['end'])} {word['word'].strip()}"
            )


def _times(start: float, end: float) -> str:
    def clock(seconds: float) -> str:
        minutes, milliseconds = divmod(round(1000 * seconds), 60_000)
        hours = f"{minutes // 60:02}:" if minutes >= 60 else ""
        return f"{hours}{minutes % 60:02}:{milliseconds / 1000:06.3f}"

    return f"[{clock(start)} --> {clock(end)}]"
