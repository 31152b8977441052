"""Runs the stages on a few recordings, with no server and no tables."""

import contextlib
import os
import shutil
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, TypeAlias, cast

import numpy as np
import soundfile
from numpy.typing import ArrayLike
from pydantic import ByteSize

from tapemill.configs.errors import SourceError, UsageError
from tapemill.configs.settings import Settings
from tapemill.inputs.paths import printable, to_location
from tapemill.inputs.reading import refreshed
from tapemill.inputs.rttm_folder import with_rttm_files
from tapemill.runtime.context import RunContext
from tapemill.runtime.coordinator import process
from tapemill.runtime.purging import purge
from tapemill.runtime.stats import RunStats
from tapemill.stages.attribute import check_rttm_files
from tapemill.stages.audio.stage import readers
from tapemill.stages.pipeline import graph
from tapemill.stages.recognisers import recogniser_for
from tapemill.store.tables.rows import Transcript
from tapemill.text.readers.patterns import load_redaction
from tapemill.text.redaction.transcripts import redact_transcript
from tapemill.types import SAMPLE_RATE, Recording

Audio: TypeAlias = str | os.PathLike[str] | IO[bytes] | bytes | ArrayLike


_SCRATCH = ByteSize(10**9)  # nothing is kept, so little more than work in flight needs room


class _CallbackOutput:
    """An output that stores nothing, and passes each transcript to a callback."""

    def __init__(self, context: RunContext, on_done: Callable[[int, Transcript], None]) -> None:
        languages = context.settings.decode.language
        self._context, self._redaction = context, load_redaction(context.settings.export.redact)
        self._on_done, self._given = on_done, languages[0] if len(languages) == 1 else None

    def reuse(self, recordings: Sequence[Recording]) -> Sequence[Recording]:
        return recordings

    def store(self, transcripts: Sequence[Transcript]) -> None:
        for transcript in transcripts:
            if self._redaction:
                transcript = redact_transcript(transcript, self._redaction)
                content = str(transcript.recording.content_hash)
                purge(self._context.cache.folder, self._context.graph.storages(), content)
            row = transcript.recording
            row = replace(row, language=row.language or self._given)  # with no speech, as whisper
            self._on_done(int(row.path), replace(transcript, recording=row))


def transcribe_each(
    recordings: Sequence[Audio],
    settings: Settings,
    on_done: Callable[[int, Transcript], None],
    stats: RunStats,
) -> None:
    """Calls `on_done` with each recording's index and rows, as soon as it is done."""
    with tempfile.TemporaryDirectory(prefix="tapemill-") as scratch:
        folder = Path(scratch)
        settings = settings.overridden([("run.max_time", None)])  # no later run takes the rest
        if cold := settings.cache.dir is None:
            settings = settings.overridden([("cache.dir", folder), ("cache.limit", _SCRATCH)])
        with RunContext.create(graph(), settings, stats=stats) as context:
            readers(context).start()
            context.check(settings)
            if cold:
                recogniser_for(settings).prepare(context, settings)
            sources = (_as_file(each, folder / str(n)) for n, each in enumerate(recordings))
            found = [_recording(context, *each) for each in enumerate(sources)]
            if folder_of_turns := settings.speakers.rttm_dir:
                paths = [printable(each.source.rpartition("/")[2]) for each in found]
                found = with_rttm_files(found, paths, folder_of_turns)
            check_rttm_files(context, found)
            process(context, found, _CallbackOutput(context, on_done))


def _recording(context: RunContext, number: int, source: str) -> Recording:
    """Describes a file. Its size bounds how much is read at a time, and drives progress."""
    recording = Recording(str(number), source, None, None)
    with contextlib.suppress(SourceError):  # it comes again when the file is read
        return refreshed(context.filesystem, recording)
    return recording


def _is_pipe(name: str | os.PathLike[str]) -> bool:
    with contextlib.suppress(OSError):  # it comes again when the file is read
        return Path(name).is_fifo()
    return False


def _copy(source: IO[bytes], spare: Path) -> None:
    if not isinstance(source.read(0), bytes):
        raise UsageError("The file is open as text. Open it with mode 'rb', or give its path.")
    with spare.open("wb") as file:
        shutil.copyfileobj(source, file)
    if not spare.stat().st_size and source.seekable() and source.tell():
        raise UsageError("The open file is at its end. Call its seek(0) first.")


def _as_file(audio: Audio, spare: Path) -> str:
    if isinstance(audio, str | os.PathLike):
        if not _is_pipe(audio):
            return to_location(audio)
        with Path(audio).open("rb") as pipe:  # as a shell's <(...) gives; it can be read only once
            return _as_file(pipe, spare)
    if isinstance(audio, bytes):
        spare.write_bytes(audio)
    elif hasattr(audio, "read"):
        _copy(cast(IO[bytes], audio), spare)
    else:
        samples = np.asarray(audio)
        if samples.ndim != 1 or samples.dtype.kind != "f":
            raise UsageError(
                f"The samples are {samples.dtype} in the shape {samples.shape}. "
                "Give one channel of floats between -1 and 1, at 16 kHz."
            )
        if samples.size and np.isnan(samples).all():
            raise UsageError("The samples are all NaN. Check the code that made them.")
        soundfile.write(spare, samples.astype(np.float32), SAMPLE_RATE, "FLOAT", format="RF64")
    return str(spare)
