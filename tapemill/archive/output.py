"""Puts a run's rows into the output folder, and reuses those that it holds."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tapemill.formats.transcript_files import TranscriptFiles
from tapemill.inputs.discovery import unreachable
from tapemill.inputs.paths import S3, printable
from tapemill.runtime.context import RunContext
from tapemill.stages import export
from tapemill.tables.folder import Entry, OutputFolder
from tapemill.tables.schemas import RecordingRow, Transcript
from tapemill.types import Recording, StillChangingError


def _sound(result_key: str) -> str:
    """Without the part that stands for metadata."""
    return result_key.partition("-")[0]


class FolderRows:
    """A duplicate or a renamed file copies stored rows, so it needs neither model nor cache."""

    def __init__(
        self,
        context: RunContext,
        folder: OutputFolder,
        shelf: TranscriptFiles,
        inputs: Sequence[str],
    ) -> None:
        self._context, self._folder, self._shelf, self._inputs = context, folder, shelf, inputs
        self._paths: dict[str, list[str]] = defaultdict(list)
        for entry in folder.entries().values():
            self._index(entry)

    def knows(self, recording: Recording) -> bool:
        return not self._context.redo and self._donor(recording) is not None

    def reuse(self, recordings: Sequence[Recording]) -> None:
        context, touched, copied = self._context, [], []
        if "export" not in context.stages:
            context.stats.skipped += len(recordings)
            return
        for recording in recordings:
            donor, key = self._donor(recording), context.result_key(recording)
            if donor and (donor.path, donor.result_key) == (recording.path, key):
                seen = printable(recording.source)
                touched.append(
                    replace(donor, source=seen, size=recording.size, mtime_ns=recording.mtime_ns)
                )
            elif donor:
                copied.append((recording, donor.path))
        stored = self._folder.transcripts({path for _, path in copied})
        self._commit(
            [self._renamed(stored[path], recording) for recording, path in copied], touched
        )
        context.stats.skipped += len(recordings) - len(copied)
        context.stats.meet(["export"], len(recordings))

    def store(self, transcripts: Sequence[Transcript]) -> None:
        """An error in reading a file never replaces its earlier result."""
        unread = [each for each in transcripts if each.recording.retry]
        self._commit([each for each in transcripts if not each.recording.retry])
        if unread:
            self._check_inputs()
            entries, failures = self._folder.entries(), self._context.failures
            self._commit(
                [
                    each
                    for each in unread
                    if not isinstance(failures[path := each.recording.path], StillChangingError)
                    and (path not in entries or entries[path].status == "failed")
                ]
            )

    def _index(self, row: Entry | RecordingRow) -> None:
        if row.status != "failed":
            self._paths[_sound(row.result_key)].append(row.path)

    def _donor(self, recording: Recording) -> Entry | None:
        """The recording's own entry if that will do. A failure is never copied to another path."""
        key, entries = _sound(self._context.result_key(recording)), self._folder.entries()
        for path in itertools.chain([recording.path], self._paths.get(key, ())):
            entry = entries.get(path)
            if entry and _sound(entry.result_key) == key:
                settled = (
                    path == recording.path
                    and not entry.retry
                    and "failed" not in self._context.settings.run.only
                )
                if entry.status != "failed" or settled:
                    return entry
        return None

    def _renamed(self, stored: Transcript, recording: Recording) -> Transcript:
        row = replace(stored.recording, **export.identity(self._context, recording))
        names: dict[str, Any] = {"path": row.path, "result_key": row.result_key}
        return Transcript(
            row,
            tuple(replace(each, **names) for each in stored.segments),
            tuple(replace(each, **names) for each in stored.words),
            tuple(replace(each, **names) for each in stored.regions),
        )

    def _commit(self, transcripts: Sequence[Transcript], touched: Sequence[Entry] = ()) -> None:
        self._folder.commit(transcripts, touched=touched)
        for row in (each.recording for each in transcripts):
            self._index(row)
            self._context.stats.statuses[row.status] += 1
        self._shelf.write(transcripts)

    def _check_inputs(self) -> None:
        """When a share goes away mid-run, that is not the fault of every file on it."""
        for place in self._inputs:
            try:
                self._context.filesystem.stat(place)
                emptied = not place.startswith(S3) and not any(Path(place).iterdir())
            except FileNotFoundError:
                emptied = True
            except OSError as error:
                raise unreachable(place, str(error)) from error
            if emptied:
                raise unreachable(place, "it went away during the run")
