"""Stores a run's rows with their records, and copies stored rows for known content."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from types import MappingProxyType

from tapemill.archive.duplicates import Duplicates
from tapemill.archive.identity import Originals, is_same_speech
from tapemill.archive.scan import Job
from tapemill.configs.errors import DamagedError, PostponedError
from tapemill.formats.result import spoken_text
from tapemill.inputs.discovery import unreachable_error
from tapemill.inputs.paths import S3, printable
from tapemill.runtime.context import RunContext
from tapemill.runtime.coordinator import process
from tapemill.runtime.executor import ShardExecutor
from tapemill.runtime.purging import purge
from tapemill.stages.export import file_columns
from tapemill.store.folder import Store
from tapemill.store.reconcile import Reconciler
from tapemill.store.records import Record
from tapemill.store.resolver import Resolver
from tapemill.store.tables import corrections
from tapemill.store.tables.buffer import CommitBuffer
from tapemill.store.tables.commits import Files
from tapemill.store.tables.rows import RecordingRow, Transcript
from tapemill.types import BLANK, Recording

log = logging.getLogger(__name__)


class FolderOutput:
    """A recording's record changes in the commit that stores its rows, and so do the `files`.

    A duplicate copies stored rows, so it needs neither model nor cache.
    """

    def __init__(
        self,
        context: RunContext,
        store: Store,
        reconciler: Reconciler,
        inputs: Sequence[str] = (),
        files: Files = MappingProxyType({}),
    ) -> None:
        self._context, self._store, self._reconciler = context, store, reconciler
        self._inputs, self._files, self._catalogue = inputs, files, store.catalogue
        self._jobs: dict[str, Job] = {}  # by path
        self._again: list[Job] = []  # changed files, once it is known which recordings they hold
        self._replaced: dict[str, Record] = {}  # corrected recordings whose files hold others now
        self.stored: list[RecordingRow] = []  # without their texts

    def run(self, jobs: Sequence[Job], executor: ShardExecutor | None = None) -> int:
        """Works on the recordings. Returns how many there was no time for."""
        if not jobs:
            return 0
        self._jobs |= {job.recording.path: job for job in jobs}
        self._originals, self._again = Originals(self._catalogue), []
        recordings, paths = [job.recording for job in jobs], (job.recording.path for job in jobs)
        with CommitBuffer(self._store.tables, paths, self._commit) as self._buffer:
            self._duplicates = Duplicates(self._context, self._buffer.entries)
            left = process(self._context, recordings, self, executor)
        return left + self.run(self._again)

    def unfinished(self) -> set[str]:
        """Returns the contents that a later run will go on with."""
        ended = {*self._context.failures, *(row.path for row in self.stored)}
        jobs = (job for path, job in self._jobs.items() if path not in ended)
        return {content for job in jobs for content in job.record.contents}

    def reuse(self, recordings: Sequence[Recording]) -> Sequence[Recording]:
        context, new, copied = self._context, [], []
        for recording in map(self._identified, recordings):
            if found := self._duplicates.find(recording):
                copied.append((recording, found))
            else:
                new.append(recording)
        count_as_reused(context, len(copied))
        self._note_contents(new)
        if context.graph.sink not in context.selection.stages:
            context.stats.skipped += len(copied)
            return new
        stored = self._buffer.transcripts({found.path for _, found in copied})
        self._add(
            [self._copy(stored[found.path], each, found.result_key) for each, found in copied]
        )
        return new

    def store(self, transcripts: Sequence[Transcript]) -> None:
        unread = [each for each in transcripts if each.recording.retry]
        self._add([each for each in transcripts if not each.recording.retry])
        if unread:
            self._check_inputs()
            self._add(unread)

    def _identified(self, recording: Recording) -> Recording:
        """Returns a recording that has just been hashed, with what it takes over as a copy."""
        job = self._jobs[recording.path]
        recording, record = self._originals.inherit(recording, job.record)
        stat = recording.size, recording.mtime_ns, recording.content_hash
        record = record.at(recording.path, printable(recording.source), *stat)
        self._jobs[recording.path] = replace(job, recording=recording, record=record)
        return recording

    def _note_contents(self, recordings: Sequence[Recording]) -> None:
        """Records what the cache is about to hold, so that it is found again after a kill."""
        with self._buffer.lock:
            records = []
            for recording in (each for each in recordings if each.content_hash):
                record = self._reconciler.redactor.clean(self._jobs[recording.path].record)
                known = self._catalogue.records.get(record.id)
                if known and known.state == "stored":
                    others = tuple(each for each in record.contents if each != known.content)
                    record = replace(known, other_contents=others)
                records.append(record)
            self._store.commit(records)

    def _copy(self, stored: Transcript, recording: Recording, result_key: str) -> Transcript:
        copy = stored.relabelled(path=recording.path, result_key=result_key)
        row = replace(copy.recording, **file_columns(self._context, recording))
        return replace(copy, recording=row)

    def _add(self, transcripts: Sequence[Transcript]) -> None:
        storable = [each for each in transcripts if self._may_store(each.recording)]
        redacted = [self._redacted(each) for each in storable if self._is_final(each)]
        self._buffer.add(redacted)
        for each in redacted:
            self._duplicates.add(each.recording)

    def _may_store(self, row: RecordingRow) -> bool:
        """Says no to a failure that would replace a result, unless new content is to blame."""
        if row.status != "failed":
            return True
        if isinstance(self._context.failures.get(row.path), PostponedError):
            return False
        entry = self._buffer.entries.get(row.path)
        if entry is None or entry.status == "failed":
            return True
        if not row.retry and row.content_hash != entry.content_hash:
            return True
        with self._buffer.lock:
            self._store.commit([replace(self._catalogue.stored[row.path], failure=str(row.error))])
        return False

    def _is_final(self, transcript: Transcript) -> bool:
        """Says no if the model has only heard a changed file to tell which recording it holds.

        It then gets its correction, or is transcribed as a new recording.
        """
        job, row = self._jobs[transcript.recording.path], transcript.recording
        if not (job.corrected and job.corrected.correction) or row.status == "failed":
            return True
        try:
            correction = corrections.read(job.corrected.correction)
            is_same = is_same_speech(spoken_text(transcript.segments), correction)
        except DamagedError:
            is_same = True  # so that it fails in `export`, and keeps what it has
        file = replace(
            job.corrected, size=row.size, mtime_ns=row.mtime_ns, content_hash=row.content_hash
        )
        if is_same:
            self._again.append(Job(file, job.record))
            return False
        log.warning(
            "%s holds another recording than the one that was corrected, so it gets the model's "
            "text. The correction is kept, in case that recording comes back.",
            row.path,
        )
        old, own = self._catalogue.records[job.record.id], job.record
        others = tuple(each for each in old.other_contents if each != row.content_hash)
        self._replaced[row.path] = replace(old, state="absent", other_contents=others)
        record = Record(
            self._catalogue.new_id(),
            row.path,
            row.source,
            options=own.options,
            layout=own.layout,
            redact=own.redact,
        )
        self._again.append(Job(Resolver(self._catalogue).again(file, record), record))
        return False

    def _redacted(self, transcript: Transcript) -> Transcript:
        """Returns the rows to store. The cache goes at once, and not only when the run ends."""
        row, redactor = transcript.recording, self._reconciler.redactor
        redacted = redactor.redact(record := self._jobs[row.path].record, transcript)
        if row.content_hash and redactor.covers(record):
            purge(self._context.cache.folder, self._context.graph.storages(), row.content_hash)
        return redacted

    def _commit(self, transcripts: Sequence[Transcript]) -> None:
        redactor, files = self._reconciler.redactor, self._reconciler.files
        rows = [each.recording for each in transcripts]
        records = [self._replaced[row.path] for row in rows if row.path in self._replaced]
        for row in rows:
            record = redactor.clean(self._jobs[row.path].record.stored_as(row))
            summary = redactor.summary(record)
            records.append(replace(record, redacted=summary, redo_due=False, failure=""))
        self._store.commit(records, transcripts=transcripts, files=self._files)
        self._context.stats.statuses.update(row.status for row in rows)
        self.stored += (replace(row, text=None) for row in rows)
        files.release(records)
        files.write(transcripts)
        self._reconciler.derive(deadline=0)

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
    stages = (stage for stage in stages if context.runs(stage, BLANK))
    context.stats.add_seen(stages, recordings)
