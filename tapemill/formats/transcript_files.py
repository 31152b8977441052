"""Keeps `OUT/transcripts` in step with the tables, and spares every file that was edited."""

import contextlib
import errno
import itertools
import logging
import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterable

import xxhash

from tapemill.configs.files import replacing
from tapemill.configs.hashing import digest
from tapemill.configs.settings import ExportSettings, SubtitleSettings
from tapemill.configs.values import FORMATS, Format
from tapemill.formats import writers
from tapemill.formats.file_index import FileIndex, Written
from tapemill.formats.result import written_language
from tapemill.formats.styles import Style, settle_styles
from tapemill.tables import disk
from tapemill.tables.folder import Entry, OutputFolder
from tapemill.tables.schemas import RecordingRow, Transcript

log = logging.getLogger(__name__)

_NOTICES = 20  # of edited files, in one run
_BAD_NAMES = (errno.ENAMETOOLONG, errno.ENOTDIR, errno.EISDIR, errno.EEXIST, errno.EINVAL)


def _identity(row: Entry | RecordingRow) -> str:
    return f"{row.result_key}@{row.run_id}"


def _stem(path: str) -> str:
    return posixpath.splitext(path)[0].lower()


def _look(kind: Format, style: Style) -> str:
    """A hash of all that decides a file besides its rows."""
    limits = [style.limits.model_dump()] if kind in ("srt", "vtt") else []
    return digest((writers.VERSION, style.name), *limits)


class TranscriptFiles:
    def __init__(
        self, folder: OutputFolder, export: ExportSettings, limits: SubtitleSettings
    ) -> None:
        self._folder, self._asked = folder, export.formats
        self._styles = settle_styles(folder.path, export, limits)
        self._root, self._ledger = folder.path / "transcripts", FileIndex(folder.path)
        self._names: dict[str, set[str]] = defaultdict(set)  # by recording
        for name, written in self._ledger.files.items():
            self._names[written.path].add(name)
        # In lower case, as some file systems tell no difference.
        self._owners = {name.lower(): each.path for name, each in self._ledger.files.items()}
        self._met: set[str] = set()
        self._edited = 0
        self._looks = {kind: _look(kind, style) for kind, style in self._styles.items()}

    def write(self, transcripts: Iterable[Transcript]) -> None:
        """In the formats asked for, and in those that a recording has from earlier runs."""
        for transcript in transcripts:
            row = transcript.recording
            self._met.add(row.path)
            if row.status == "failed":
                self.remove([row.path])
                continue
            for kind in self._due(row):
                self._put(
                    row, kind, writers.render_rows(kind, transcript, self._styles[kind].limits)
                )

    def catch_up(self) -> None:
        """For the recordings that this run did not store. It needs nothing but the tables."""
        entries = self._folder.entries()
        self._release([path for path in self._names if path not in entries])
        due = [
            entry.path
            for entry in entries.values()
            if entry.status != "failed" and entry.path not in self._met and self._due(entry)
        ]
        for _, paths in itertools.groupby(sorted(due, key=self._folder.part), self._folder.part):
            self.write(self._folder.transcripts(list(paths)).values())
        if self._edited > _NOTICES:
            log.warning("%d more edited files were left as they are.", self._edited - _NOTICES)
        self._ledger.compact()

    def remove(self, paths: Collection[str], even_edited: bool = False) -> None:
        for name in [name for path in paths for name in self._names.get(path, ())]:
            self._delete(name, even_edited)
        if even_edited:
            self._ledger.compact()  # its earlier lines name them

    def _release(self, gone: Collection[str]) -> None:
        """A namesake of a recording that is gone, as after a rename, may now have its name."""
        self.remove(gone)
        for name in [name for path in gone for name in self._names[path]]:
            self._note(name, None)  # edited, and the user's own from now on
        stems = set(map(_stem, gone))
        for path in [path for path in self._names if _stem(path) in stems] if gone else ():
            self._met.discard(path)
            for name in list(self._names[path]):
                self._note(name, self._ledger.files[name]._replace(made_from=""))

    def _due(self, row: Entry | RecordingRow) -> list[Format]:
        """A format that this run does not ask for follows the rows, in the style that it had."""
        current, outdated = set(), set()
        for name in self._names.get(row.path, ()):
            written = self._ledger.files[name]
            rows, _, look = written.made_from.partition(" ")
            if rows != _identity(row):
                outdated.add(written.kind)
            elif look == self._looks.get(written.kind) and (self._root / name).exists():
                current.add(written.kind)
        wanted = {*self._asked, *outdated} - current
        return [kind for kind in FORMATS if kind in wanted]

    def _put(self, row: RecordingRow, kind: Format, content: bytes) -> None:
        name, new = self._name(row, kind), xxhash.xxh3_128_hexdigest(content)
        file, known = self._root / name, self._ledger.files.get(name)
        with disk.writing(file):
            try:
                present = self._hash(name)
                if present not in (None, new, *(known.contents if known else ())):
                    self._leave(name, "delete or rename it to get a new one")
                    return
                if present != new:
                    both = [new, present] if present else [new]
                    self._note(name, Written(row.path, kind, "", both))
                    with replacing(file) as temporary:
                        disk.write_file(temporary, content)
            except OSError as error:
                if error.errno not in _BAD_NAMES:
                    raise
                log.warning("%s cannot be written: %s. Change export.name.", file, error.strerror)
                self._note(name, known)
                return
        for other in self._names[row.path] - {name}:
            if self._ledger.files[other].kind == kind:
                self._delete(other, even_edited=False)
        self._note(name, Written(row.path, kind, f"{_identity(row)} {self._looks[kind]}", [new]))

    def _name(self, row: RecordingRow, kind: Format) -> str:
        """Two recordings never share one: the second keeps its extension, or gets its key."""
        stem, language = posixpath.splitext(row.path)[0], written_language(row) or "und"
        keyed, template = f"{row.path}.{digest(row.path)[:8]}", self._styles[kind].name
        for path, short in ((row.path, stem), (row.path, row.path), (keyed, keyed)):
            filled = template.format(path=path, stem=short, language=language, format=kind)
            name = "/".join("_" if part in ("", ".", "..") else part for part in filled.split("/"))
            if self._owners.get(name.lower(), row.path) == row.path:
                break
        return name

    def _delete(self, name: str, even_edited: bool) -> None:
        file, ours = self._root / name, self._ledger.files[name].contents
        with disk.writing(file):
            try:
                if not even_edited and self._hash(name) not in (None, *ours):
                    self._leave(name, "it is no longer kept up")
                    return
                file.unlink(missing_ok=True)
            except OSError as error:
                if error.errno not in _BAD_NAMES:  # under such a name, no file was ever written
                    raise
        self._note(name, None)
        with contextlib.suppress(OSError):  # it stops at the first that holds something
            for parent in file.relative_to(self._root).parents[:-1]:
                (self._root / parent).rmdir()

    def _note(self, name: str, written: Written | None) -> None:
        if before := self._ledger.files.get(name):
            self._names[before.path].discard(name)
            self._owners.pop(name.lower(), None)
        self._ledger.note(name, written)
        if written:
            self._names[written.path].add(name)
            self._owners[name.lower()] = written.path

    def _hash(self, name: str) -> str | None:
        try:
            return xxhash.xxh3_128_hexdigest((self._root / name).read_bytes())
        except FileNotFoundError:
            return None

    def _leave(self, name: str, advice: str) -> None:
        self._edited += 1
        if self._edited <= _NOTICES:
            log.warning("%s was edited, and is left as it is; %s.", self._root / name, advice)
