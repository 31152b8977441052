"""Keeps `OUT/transcripts` in step with the tables, and never overwrites a file that was edited."""

import contextlib
import errno
import logging
import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

import xxhash

from tapemill.configs.files import atomic_write
from tapemill.configs.hashing import digest
from tapemill.configs.settings import ExportSettings, SubtitleSettings
from tapemill.configs.values import FORMATS, WHISPER_FORMATS, Format
from tapemill.formats import writers
from tapemill.formats.file_index import IndexedFile, file_hash, file_index, locate
from tapemill.formats.result import written_language
from tapemill.formats.styles import FormatStyle, update_styles
from tapemill.tables import disk
from tapemill.tables.folder import OutputFolder, RecordingEntry
from tapemill.tables.schemas import RecordingRow, Transcript

log = logging.getLogger(__name__)

_MAX_WARNINGS = 20  # about edited files, in one run
_BAD_NAME_ERRORS = (errno.ENAMETOOLONG, errno.ENOTDIR, errno.EISDIR, errno.EEXIST, errno.EINVAL)


def _rows_version(row: RecordingEntry | RecordingRow) -> str:
    return f"{row.result_key}@{row.run_id}"


def _stem(path: str) -> str:
    return posixpath.splitext(path)[0].lower()


def _style_hash(kind: Format, style: FormatStyle) -> str:
    """Hashes everything that affects a file, apart from its rows."""
    limits = [style.limits.model_dump()] if kind in ("srt", "vtt") else []
    return digest((writers.VERSION, style.name, kind == "txt" and style.paragraphs), *limits)


class TranscriptFiles:
    def __init__(
        self, folder: OutputFolder, export: ExportSettings, limits: SubtitleSettings
    ) -> None:
        self._folder, self._requested = folder, export.formats
        self._styles = update_styles(folder.path, export, limits)
        self._root, self._index = folder.path / "transcripts", file_index(folder.path)
        self._names: dict[str, set[str]] = defaultdict(set)  # by recording
        for name, indexed in self._index.entries.items():
            self._names[indexed.path].add(name)
        # In lower case, as some file systems ignore case.
        self._owners = {name.lower(): each.path for name, each in self._index.entries.items()}
        self._handled: set[str] = set()
        self._kept: set[str] = set()
        self._edited = 0
        self._style_hashes = {
            kind: _style_hash(kind, style) for kind, style in self._styles.items()
        }

    def write(self, transcripts: Iterable[Transcript]) -> None:
        """Writes the requested formats, and updates those that earlier runs wrote."""
        for transcript in transcripts:
            row = transcript.recording
            self._handled.add(row.path)
            if row.status == "failed":
                self.remove([row.path])
                continue
            renderer = writers.RowRenderer(transcript)
            for kind in self._stale_formats(row):
                style = self._styles[kind]
                self._write_file(row, kind, renderer.render(kind, style.limits, style.paragraphs))

    def find_stale(self) -> list[RecordingEntry]:
        """Returns the recordings that this run did not write and whose files are due, by part.

        It first removes the files of recordings that are gone, whose names the others may take.
        """
        entries = self._folder.entries()
        self._release([path for path in self._names if path not in entries])
        stale = [
            entry
            for entry in entries.values()
            if entry.status != "failed"
            and entry.path not in self._handled
            and self._stale_formats(entry)
        ]
        return sorted(stale, key=lambda entry: self._folder.part(entry.path) or 0)

    def foreign(self) -> Iterator[tuple[Path, str | None]]:
        """Yields each file that is not as tapemill wrote it, with its recording's path if known."""
        known = {self._file(name): each for name, each in self._index.entries.items()}
        for file in sorted(self._root.rglob("*")):
            indexed = known.get(file)
            if file.is_file() and not (indexed and file_hash(file) in indexed.hashes):
                yield file, indexed.path if indexed else None

    def take_in(self, path: str, hashes: Mapping[Path, str | None], keep: bool) -> None:
        """Counts a recording's edited files as tapemill's own again, as their text is now its text.

        With `keep`, the next `write` leaves them as they were saved, and only a later one does not.
        """
        for name in list(self._names.get(path, ())):
            if taken := hashes.get(self._file(name).resolve()):
                self._record(name, IndexedFile(path, self._index.entries[name].kind, [taken]))
                self._kept.update([name] if keep else [])

    def finish(self) -> None:
        if self._edited > _MAX_WARNINGS:
            log.warning("More edited files were left alone: %d.", self._edited - _MAX_WARNINGS)
        self._index.compact()

    def remove(self, paths: Collection[str], even_edited: bool = False) -> None:
        for name in [name for path in paths for name in self._names.get(path, ())]:
            self._delete(name, even_edited)
        if even_edited:
            self._index.compact()  # or the log's earlier lines would still name these recordings

    def _release(self, gone: Collection[str]) -> None:
        """Removes the files of recordings that are gone, and frees their names.

        Recordings with the same stem, as after a rename, are marked stale so that they can take
        those names.
        """
        self.remove(gone)
        for name in [name for path in gone for name in self._names[path]]:
            self._record(name, None)  # it was edited, so it now belongs to the user
        stems = set(map(_stem, gone))
        for path in [path for path in self._names if _stem(path) in stems] if gone else ():
            self._handled.discard(path)
            for name in list(self._names[path]):
                self._record(
                    name, replace(self._index.entries[name], rows_version="", style_hash="")
                )

    def _stale_formats(self, row: RecordingEntry | RecordingRow) -> list[Format]:
        """Returns the formats whose files must be written for this recording.

        A format that this run did not request is rewritten only if the rows changed, and keeps its
        earlier style.
        """
        current, outdated = set(), set()
        for name in self._names.get(row.path, ()):
            indexed = self._index.entries[name]
            same_style = indexed.style_hash == self._style_hashes.get(indexed.kind)
            if indexed.rows_version != _rows_version(row):
                outdated.add(indexed.kind)
            elif same_style and self._file(name).exists():
                current.add(indexed.kind)
        wanted = {*self._requested, *outdated} - current
        return [kind for kind in FORMATS if kind in wanted]

    def _write_file(self, row: RecordingRow, kind: Format, content: bytes) -> None:
        name, new = self._file_name(row, kind), xxhash.xxh3_128_hexdigest(content)
        file, known = self._file(name), self._index.entries.get(name)
        with disk.writing(file):
            try:
                present = self._hash(name)
                if present not in (None, new, *(known.hashes if known else ())):
                    takes = "`tapemill correct` takes it in. " * (kind in WHISPER_FORMATS)
                    self._warn_edited(name, f"{takes}Delete it to get the new version")
                    return
                if present and name in self._kept:
                    new = present
                    self._kept.remove(name)
                if present != new:
                    both = [new, present] if present else [new]
                    self._record(name, IndexedFile(row.path, kind, both))
                    with atomic_write(file) as temporary:
                        disk.write_file(temporary, content)
            except OSError as error:
                if error.errno not in _BAD_NAME_ERRORS:
                    raise
                log.warning("%s cannot be written: %s. Change export.name.", file, error.strerror)
                self._record(name, known)
                return
        for other in self._names[row.path] - {name}:
            if self._index.entries[other].kind == kind:
                self._delete(other, even_edited=False)
        self._record(
            name,
            IndexedFile(row.path, kind, [new], _rows_version(row), self._style_hashes[kind]),
        )

    def _file_name(self, row: RecordingRow, kind: Format) -> str:
        """Returns a name that no other recording has.

        After a clash, the name keeps the recording's extension, or else gains a hash of its path.
        """
        stem, language = posixpath.splitext(row.path)[0], written_language(row) or "und"
        keyed, template = f"{row.path}.{digest(row.path)[:8]}", self._styles[kind].name
        for path, short in ((row.path, stem), (row.path, row.path), (keyed, keyed)):
            filled = template.format(path=path, stem=short, language=language, format=kind)
            name = "/".join("_" if part in ("", ".", "..") else part for part in filled.split("/"))
            if self._owners.get(name.lower(), row.path) == row.path:
                break
        return name

    def _delete(self, name: str, even_edited: bool) -> None:
        file, ours = self._file(name), self._index.entries[name].hashes
        with disk.writing(file):
            try:
                if not even_edited and self._hash(name) not in (None, *ours):
                    self._warn_edited(name, "It will not be updated again")
                    return
                file.unlink(missing_ok=True)
            except OSError as error:
                if error.errno not in _BAD_NAME_ERRORS:  # a bad name never had a file
                    raise
        self._record(name, None)
        with contextlib.suppress(OSError):  # stops at the first folder that is not empty
            for parent in file.relative_to(self._root).parents[:-1]:
                (self._root / parent).rmdir()

    def _record(self, name: str, indexed: IndexedFile | None) -> None:
        if before := self._index.entries.get(name):
            self._names[before.path].discard(name)
            self._owners.pop(name.lower(), None)
        self._index.record(name, indexed)
        if indexed:
            self._names[indexed.path].add(name)
            self._owners[name.lower()] = indexed.path

    def _file(self, name: str) -> Path:
        return locate(self._folder.path, name)

    def _hash(self, name: str) -> str | None:
        return file_hash(self._file(name))

    def _warn_edited(self, name: str, advice: str) -> None:
        self._edited += 1
        if self._edited <= _MAX_WARNINGS:
            log.warning("%s was edited, so it was left alone. %s.", self._root / name, advice)
