"""Keeps `OUT/transcripts` in step with the tables, and never overwrites a file that was edited."""

import contextlib
import functools
import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from tapemill import disk
from tapemill.configs.errors import DamagedError, as_failure, stops_the_run
from tapemill.configs.options import Options
from tapemill.configs.values import FORMATS, READABLE, Format
from tapemill.disk import atomic_write, remove_leftovers
from tapemill.formats import writers
from tapemill.formats.result import written_language
from tapemill.hashing import content_hash, digest
from tapemill.store.catalogue import Catalogue
from tapemill.store.file_names import (
    BAD_NAME_ERRORS,
    file_hash,
    file_names,
    file_stamp,
    is_edited,
    locate,
    style_of,
)
from tapemill.store.folder import Entries, Store
from tapemill.store.records import LEFT, MOVED, TAKEN, Record, WrittenFile
from tapemill.store.tables import corrections
from tapemill.store.tables.folder import RecordingEntry
from tapemill.store.tables.rows import RecordingRow, Transcript
from tapemill.types import SAMPLE_RATE

log = logging.getLogger(__name__)

PARKED = "moved-"  # an edited file waits under such a name until its recording's new one is free

_MAX_WARNINGS = 20  # about edited files, in one run


class FileComparison:
    """Says how the files differ from what the catalogue and the rows call for."""

    def __init__(self, catalogue: Catalogue, entries: Entries) -> None:
        self._catalogue, self._entries, self._out = catalogue, entries, catalogue.out
        # In lower case, as some file systems ignore case.
        self._owners = {f.name.lower(): r.id for r in catalogue.records.values() for f in r.files}

    def to_release(self, record: Record) -> list[WrittenFile]:
        """Returns the files whose names the recording must give up."""
        if record.state == "forgotten":
            return list(record.files)
        if self._entry(record):
            return [file for file in record.files if file.rows == MOVED]
        return [file for file in record.files if file.rows != LEFT]

    def outdated(self, record: Record) -> set[Format]:
        """Returns the formats of the files that were made from other rows."""
        version = _rows_version(entry) if record.files and (entry := self._entry(record)) else None
        return {file.kind for file in record.files if version and file.rows != version}

    def wanted(self, record: Record) -> set[Format]:
        """Returns the formats that its options ask for, and that it lacks in that style."""
        if not (record.layout and self._entry(record)):
            return set()
        return set(style_of(record.layout).export.formats) - {
            file.kind
            for file in record.files
            if file.style == _style_hash(record.layout, file.kind)
            and (not file.wanted_name or file.wanted_name.lower() in self._owners)
            and os.path.exists(locate(self._out, file.name))  # noqa: PTH110 (it never raises)
        }

    def is_owed(self, record: Record) -> bool:
        """Says whether `reconcile` would change a file. It would leave an edited one alone."""
        if self.to_release(record):
            return True
        due = self.outdated(record) | self.wanted(record)
        return bool(due) and not due <= {
            file.kind for file in record.files if file.refused or is_edited(self._out, file)
        }

    def _entry(self, record: Record) -> RecordingEntry | None:
        entry = self._entries.get(record.path) if record.state == "stored" else None
        return entry if entry and entry.status != "failed" else None


@dataclass(frozen=True)
class _Write:
    owner: int
    file: WrittenFile  # as it is noted once it is written
    content: bytes | None  # None if the file on disk is right already
    carried: str | None = None  # the name of an edited file that takes this name instead


class TranscriptFiles(FileComparison):
    def __init__(self, store: Store) -> None:
        super().__init__(store.catalogue, store.entries)
        self._store, self._edited = store, set[str]()
        self._changed: dict[int, dict[str, WrittenFile]] = {}  # until they are committed

    def release(self, records: Iterable[Record]) -> None:
        """Deletes the files of recordings that have gone or moved, and so frees their names.

        An edited file is deleted only by `forget`.
        """
        for record in records:
            for file in self.to_release(record):
                if file.rows == MOVED:
                    file = self._park(record, file)
                if record.state == "forgotten":
                    self._delete(record.id, file)
                elif self._entry(record):
                    continue
                elif is_edited(self._out, file):
                    self._warn_edited(file.name, "It will not be updated again")
                    self._note(record.id, replace(file, rows=LEFT))
                else:
                    self._delete(record.id, file)
        self._commit()

    def write(self, transcripts: Iterable[Transcript]) -> None:
        """Writes the files that are due for these stored rows."""
        writes = list[_Write]()
        for transcript in transcripts:
            record = self._catalogue.stored[path := transcript.recording.path]
            try:
                writes += list(self._plan(record, transcript))
            except Exception as error:
                if stops_the_run(error):
                    raise
                self._store.failures[path] = str(as_failure(error))
        if any(each.content is not None or each.carried for each in writes):
            self._commit(is_last=False)
        for each in writes:
            self._write(each)
        self._commit()

    def _plan(self, record: Record, transcript: Transcript) -> Iterator[_Write]:
        """Renders the files, and notes their names and hashes before any is written."""
        row = transcript.recording
        renderer = writers.RowRenderer(transcript, starts=self._paragraph_starts(record))
        due, asked = self.outdated(record) | self.wanted(record), style_of(record.layout).export
        for kind in (kind for kind in FORMATS if kind in due):
            own = [file for file in record.files if file.kind == kind]
            # A format that is no longer asked for keeps the style that it has.
            layout = record.layout if kind in asked.formats else own[-1].layout
            style = style_of(layout)
            names = list(
                file_names(row.path, written_language(row.language, row.settings), kind, style)
            )
            free = (n for n in names if self._owners.get(n.lower(), record.id) == record.id)
            name = next(free, f"{names[-1].removesuffix(kind)}{record.id}.{kind}")
            content = renderer.render(kind, style.subtitles, style.export.paragraphs)
            known = next((file for file in own if file.name == name), WrittenFile(name, kind))
            made = (content_hash(content),), _rows_version(row), layout, _style_hash(layout, kind)
            file = WrittenFile(name, kind, *made, wanted_name=names[0] * (name != names[0]))
            with disk.writing(locate(self._out, name)):
                write = self._choose(record.id, known, file, content, own)
            if write:
                yield write

    def _paragraph_starts(self, record: Record) -> list[float]:
        with contextlib.suppress(DamagedError):  # `check` reports that, and the rows still serve
            if file := self._catalogue.correction_file(record):
                return [start / SAMPLE_RATE for start in corrections.read(file).paragraphs]
        return []

    def _choose(
        self,
        owner: int,
        known: WrittenFile,
        new: WrittenFile,
        content: bytes,
        own: Sequence[WrittenFile],
    ) -> _Write | None:
        """Decides between the file that has the name, an edited one that moved, and the new one."""
        present = file_hash(locate(self._out, new.name))
        if present not in (None, *new.hashes, *known.hashes):
            takes = "`tapemill correct` takes it in. " * (new.kind in READABLE)
            self._warn_edited(new.name, f"{takes}Delete it to get the new version")
            self._note(owner, replace(known, rows="", layout=new.layout))
            return None
        if present and (present in new.hashes or known.rows == TAKEN):
            self._note(owner, known)
            return _Write(owner, replace(new, hashes=(present,)), None)
        for parked in (each for each in own if each.name.startswith(PARKED) and not present):
            if is_edited(self._out, parked):
                self._note(owner, carried := replace(parked, name=new.name, rows=""))
                return _Write(owner, carried, None, parked.name)
        both = (*new.hashes, present) if present else new.hashes
        self._note(owner, replace(new, hashes=both, rows="", style=""))
        return _Write(owner, new, content)

    def _write(self, write: _Write) -> None:
        file, place = write.file, locate(self._out, write.file.name)
        with disk.writing(place):
            try:
                if write.carried:
                    place.parent.mkdir(parents=True, exist_ok=True)
                    locate(self._out, write.carried).rename(place)
                elif write.content is not None:
                    with atomic_write(place) as temporary:
                        disk.write_file(temporary, write.content)
            except OSError as error:
                if error.errno not in BAD_NAME_ERRORS:
                    raise
                log.warning("%s cannot be written: %s. Change export.name.", place, error.strerror)
                self._note(write.owner, replace(file, refused=True))
                return
        self._note(write.owner, file if write.carried else replace(file, stamp=file_stamp(place)))
        for other in list(self._files(write.owner).values()):
            if other.kind == file.kind and other.name != file.name:
                if is_edited(self._out, other):
                    self._warn_edited(other.name, "It will not be updated again")
                    self._note(write.owner, replace(other, rows=file.rows))
                else:
                    self._delete(write.owner, other)

    def _park(self, record: Record, file: WrittenFile) -> WrittenFile:
        """Takes a file off its old name. Two recordings may have swapped theirs."""
        parked = replace(
            file, name=f"{PARKED}{record.id}-{digest(file.name)[:8]}.{file.kind}", rows=""
        )
        if is_edited(self._out, file):
            with disk.writing(place := locate(self._out, file.name)):
                place.rename(locate(self._out, parked.name))
        self._delete(record.id, file)
        self._note(record.id, parked)
        return parked

    def _delete(self, owner: int, file: WrittenFile) -> None:
        place, root = locate(self._out, file.name), self._out / "transcripts"
        with disk.writing(place):
            if not file.refused and file_stamp(place):
                place.unlink()
        del self._files(owner)[file.name]
        self._owners.pop(file.name.lower(), None)
        with contextlib.suppress(OSError):  # stops at the first folder that is not empty
            for parent in place.relative_to(root).parents[:-1]:
                (root / parent).rmdir()

    def _files(self, owner: int) -> dict[str, WrittenFile]:
        if owner not in self._changed:
            files = self._catalogue.records[owner].files
            for file in (each for each in files if not each.style and each.hashes):
                with disk.writing(place := locate(self._out, file.name)):
                    remove_leftovers(place)  # it was being written when a run died
            self._changed[owner] = {file.name: file for file in files}
        return self._changed[owner]

    def _note(self, owner: int, file: WrittenFile) -> None:
        self._files(owner)[file.name], self._owners[file.name.lower()] = file, owner

    def _commit(self, is_last: bool = True) -> None:
        records, changed = self._catalogue.records, self._changed
        self._changed = {} if is_last else changed
        self._store.commit(
            [replace(records[n], files=(*own.values(),)) for n, own in changed.items()]
        )

    def _warn_edited(self, name: str, advice: str) -> None:
        if name not in self._edited and len(self._edited) < _MAX_WARNINGS:
            log.warning("%s was edited, so it was left alone. %s.", locate(self._out, name), advice)
        elif name not in self._edited and len(self._edited) == _MAX_WARNINGS:
            log.warning("More edited files were left alone. `tapemill status` lists them.")
        self._edited.add(name)


def _rows_version(row: RecordingEntry | RecordingRow) -> str:
    return f"{row.result_key}@{row.run_id}"


@functools.lru_cache(maxsize=1024)
def _style_hash(layout: Options, kind: Format) -> str:
    """Hashes everything that affects a file, apart from its rows."""
    style = style_of(layout)
    limits = [style.subtitles.model_dump()] if kind in ("srt", "vtt") else []
    paragraphs = kind == "txt" and style.export.paragraphs
    return digest((writers.VERSIONS[kind], style.export.name, paragraphs), *limits)
