"""Stores a run's rows in the output folder, and copies stored rows for known content."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Self

from tapemill.archive.curator import Curator
from tapemill.archive.duplicates import Duplicates
from tapemill.archive.earlier_text import add_earlier_text
from tapemill.archive.redactor import Redactor
from tapemill.configs.errors import PostponedError
from tapemill.formats.transcript_files import TranscriptFiles
from tapemill.inputs.discovery import unreachable_error
from tapemill.inputs.paths import S3, printable
from tapemill.report.flags import find_concerns
from tapemill.runtime.context import RunContext
from tapemill.stages.export.stage import file_columns
from tapemill.tables.buffer import CommitBuffer
from tapemill.tables.folder import OutputFolder, RecordingEntry
from tapemill.tables.schemas import RecordingRow, Transcript
from tapemill.types import Recording, Window


class FolderOutput:
    """A duplicate or a renamed file copies stored rows, so it needs neither model nor cache.

    The rows of the `pending` recordings are gathered, and the last are committed on leaving.
    """

    def __init__(
        self,
        context: RunContext,
        folder: OutputFolder,
        files: TranscriptFiles,
        inputs: Sequence[str],
        pending: Sequence[Recording],
        curator: Curator,
        redactor: Redactor,
    ) -> None:
        self._curator, self._redactor = curator, redactor
        self._context, self._files, self._inputs = context, files, inputs
        self._buffer = CommitBuffer(folder, (each.path for each in pending), self._committed)
        self._duplicates = Duplicates(context, self._buffer.entries)
        self.stored: dict[str, tuple[str, ...]] = {}  # with the reasons to check each, by path

    def __enter__(self) -> Self:
        self._buffer.__enter__()
        return self

    def __exit__(self, *exception: object) -> None:
        self._buffer.__exit__(*exception)

    def reuse(self, recordings: Sequence[Recording]) -> Sequence[Recording]:
        context, new, touched, copied = self._context, [], [], []
        for recording in self._curator.follow(recordings):
            if (found := self._duplicates.find(recording)) is None:
                new.append(recording)
            elif (found.entry.path, found.entry.result_key) == (recording.path, found.result_key):
                source, size = printable(recording.source), recording.size
                touched.append(
                    replace(found.entry, source=source, size=size, mtime_ns=recording.mtime_ns)
                )
            else:
                copied.append((recording, found))
        count_as_reused(context, len(recordings) - len(new))
        if context.graph.sink not in context.selection.stages:
            context.stats.skipped += len(recordings) - len(new)
            return new
        stored = self._buffer.transcripts({found.entry.path for _, found in copied})
        self._add(
            [
                self._copy(stored[found.entry.path], each, found.result_key)
                for each, found in copied
            ],
            touched,
        )
        context.stats.skipped += len(touched)
        return new

    def with_earlier_text(self, windows: Sequence[Window]) -> Sequence[Window]:
        return add_earlier_text(self._context, windows, self._buffer)

    def store(self, transcripts: Sequence[Transcript]) -> None:
        unread = [each for each in transcripts if each.recording.retry]
        self._add([each for each in transcripts if not each.recording.retry])
        if unread:
            self._check_inputs()
            self._add(unread)

    def _may_store(self, row: RecordingRow) -> bool:
        """Says no to a failure that would replace a result, unless new content is to blame."""
        if row.status != "failed":
            return True
        if isinstance(self._context.failures.get(row.path), PostponedError):
            return False
        entry = self._buffer.entries.get(row.path)
        if entry is None or entry.status == "failed":
            return True
        return not row.retry and row.content_hash != entry.content_hash

    def _copy(self, stored: Transcript, recording: Recording, result_key: str) -> Transcript:
        tables = {
            name: [replace(row, path=recording.path, result_key=result_key) for row in rows]
            for name, rows in stored.by_table().items()
        }
        copy = Transcript.from_tables(tables)
        row = replace(copy.recording, **file_columns(self._context, recording))
        return replace(copy, recording=row)

    def _add(
        self, transcripts: Sequence[Transcript], touched: Sequence[RecordingEntry] = ()
    ) -> None:
        storable = (each for each in transcripts if self._may_store(each.recording))
        transcripts = list(map(self._redactor.apply, storable))
        self._buffer.add(transcripts, touched)
        for each in transcripts:
            self._duplicates.add(each.recording)

    def _committed(self, transcripts: Sequence[Transcript]) -> None:
        self._context.stats.statuses.update(each.recording.status for each in transcripts)
        for row in (each.recording for each in transcripts if each.recording.status != "failed"):
            self.stored[row.path] = tuple(find_concerns(row.status, row.flags, row.confidence))
        self._files.write(transcripts)

    def _check_inputs(self) -> None:
        """Stops the run if an input has gone away, which is not the fault of every file in it."""
        for location in self._inputs:
            try:
                self._context.filesystem.stat(location)
                emptied = not location.startswith(S3) and not any(Path(location).iterdir())
            except FileNotFoundError:
                emptied = True
            except OSError as error:
                raise unreachable_error(location, str(error)) from error
            if emptied:
                raise unreachable_error(location, "it went away during the run")


def count_as_reused(context: RunContext, recordings: int) -> None:
    """Counts recordings whose rows were there already, in each stage that works on recordings."""
    stages = (stage for stage in context.selection.stages if stage.unit is Recording)
    blank = Recording("", "", None, None)  # it has the run's own settings
    stages = (stage for stage in stages if stage.enabled(context, blank))
    context.stats.add_seen(stages, recordings)
