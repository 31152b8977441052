"""Reads the catalogue, and turns changes to it into files for a commit.

A file has a line for each record, with a checksum, so that damage costs only the lines that it
hits. The sets of options that those records share stand both before and after them. A forgotten
recording has no rows that would show the loss of its record, so the folder's own file holds that
record too.
"""

import json
import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from tapemill import disk
from tapemill.configs.errors import RunError, storage_error
from tapemill.configs.options import Options
from tapemill.inputs.paths import on_disk
from tapemill.store.records import NONE, FolderRecord, Record
from tapemill.store.tables import corrections
from tapemill.store.tables.commits import STATE

CATALOGUE = f"{STATE}/catalogue"
RECORDS_IN_FILE = 500

_FOLDER, _RECORDS = "folder", re.compile(r"records-\d+")
_RECORD, _FOLDER_RECORD = TypeAdapter(Record), TypeAdapter(FolderRecord)


class Catalogue:
    """It needs no lock to be read. `Store` changes it, together with the rows."""

    def __init__(self, out: Path) -> None:
        self.out, self.folder = out, FolderRecord()
        self.records: dict[int, Record] = {}
        self.stored: dict[str, Record] = {}  # those that have rows, by path
        self.damaged: set[str] = set()  # the names of files that have lost lines
        self.unsaved: dict[str, bytes | None] = {}  # what a migration or a repair has to commit
        self._next_id, self._options = 0, {NONE.id: NONE}

    def load(self) -> bool:
        """Reads every record. Returns False if the folder has no catalogue."""
        names = self._names()
        for name in filter(_RECORDS.fullmatch, names):
            self.apply(self._records_in(name))
        if not self.load_folder():
            if not any(map(_RECORDS.fullmatch, names)):
                return False
            self.damaged.add(_FOLDER)
        return True

    def load_folder(self) -> bool:
        """Reads only the folder's record and the forgotten ones. Returns False without those."""
        if not disk.exists(self.out / file_of(_FOLDER)):
            return False
        found = list(self._records_in(_FOLDER))
        if not found or not isinstance(found[-1], FolderRecord):
            raise RunError(
                f"{self.out / file_of(_FOLDER)} is damaged. Restore it, or delete it and give "
                "--redact, --publish, --cache and the options for new recordings again."
            )
        self.apply(found[:-1], found[-1])
        return True

    def indexes(self) -> list[str]:
        return [name for name in self._names() if name != _FOLDER and not _RECORDS.fullmatch(name)]

    def _names(self) -> list[str]:
        return sorted(name.removesuffix(".jsonl") for name in disk.names(self.out / CATALOGUE))

    def new_id(self) -> int:
        self._next_id += 1
        return self._next_id - 1

    def correction_file(self, record: Record) -> Path | None:
        return self.out / corrections.FOLDER / record.correction if record.correction else None

    def caches(self) -> list[Path]:
        return [Path(on_disk(cache)) for cache in self.folder.caches]

    def roots(self) -> list[str]:
        return list(map(on_disk, self.folder.roots))

    def apply(self, records: Iterable[Record], folder: FolderRecord | None = None) -> None:
        """Changes the catalogue in memory."""
        self.folder = folder or self.folder
        for record in records:
            if (old := self.records.get(record.id)) and self.stored.get(old.path) is old:
                del self.stored[old.path]
            self.records[record.id], self._next_id = record, max(self._next_id, record.id + 1)
            if record.state == "stored":
                self.stored[record.path] = record

    def files(
        self, records: Sequence[Record], folder: FolderRecord | None = None
    ) -> dict[str, bytes | None]:
        """Returns the files to commit for these changes. A correction goes with its last record."""
        changed, files = {each.id: each for each in records}, dict[str, bytes | None]()
        before = [self.records[number] for number in changed if number in self.records]
        for number in {number // RECORDS_IN_FILE for number in changed}:
            ids = range(number * RECORDS_IN_FILE, (number + 1) * RECORDS_IN_FILE)
            own = [each for n in ids if (each := changed.get(n) or self.records.get(n))]
            files[file_of(f"records-{number:05}")] = _serialise(own)
        if folder or any(each.state == "forgotten" for each in (*before, *records)):
            after = (self.records | changed).values()
            forgotten = [each for each in after if each.state == "forgotten"]
            files[file_of(_FOLDER)] = _serialise(forgotten, folder or self.folder)
        if dropped := {each.correction for each in before} - {e.correction for e in records}:
            dropped -= {None, *(each.correction for each in (self.records | changed).values())}
            files |= dict.fromkeys(f"{corrections.FOLDER}/{name}" for name in dropped)
        return files

    def read_index(self, name: str) -> Any:
        """Returns what `index_file` stored under a name, or None if that is missing or damaged."""
        return next((value for _, value in self._lines(name)), None)

    def _records_in(self, name: str) -> Iterator[Any]:
        shared = self._options
        for kind, value in sorted(self._lines(name), key=lambda line: line[0] != "options"):
            try:
                if kind == "options":
                    options = Options(**value | {"lost": tuple(value["lost"])})
                    shared.setdefault(options.id, options)
                else:
                    adapter = _FOLDER_RECORD if kind == "folder" else _RECORD
                    yield adapter.validate_python(value, context=shared)
            except KeyError:  # the line with its options is lost
                self.damaged.add(name)

    def _lines(self, name: str) -> Iterator[tuple[str, Any]]:
        content, file = self.unsaved.get(file_of(name)), self.out / file_of(name)
        try:
            content = content or file.read_bytes()
        except (FileNotFoundError, NotADirectoryError):
            return
        except OSError as error:
            raise storage_error(error, file) from error
        lines = content.splitlines()
        sound = [line[9:] for line in lines if line[9:] and line[:8] == _checksum(line[9:])]
        if not 0 < len(sound) == len(lines):
            self.damaged.add(name)
        yield from json.loads(b"[%b]" % b",".join(sound))


def file_of(name: str) -> str:
    return f"{CATALOGUE}/{name}.jsonl"


def index_file(name: str, value: object) -> dict[str, bytes | None]:
    """Returns the file to commit for an index: something that a run can find out again."""
    return {file_of(name): _line("index", value)}


def _serialise(records: Sequence[Record], folder: FolderRecord | None = None) -> bytes:
    shared = {o for each in records for o in (each.options, each.kept, each.pinned, each.layout)}
    shared |= {file.layout for each in records for file in each.files}
    lines = [_line("record", _RECORD.dump_python(each, exclude_defaults=True)) for each in records]
    last = []
    if folder:  # it comes last, so that a file that was cut short lacks it
        shared |= {folder.options, *(each.options for each in folder.inputs)}
        last.append(_line("folder", _FOLDER_RECORD.dump_python(folder)))
    options = sorted(_line("options", asdict(each)) for each in shared - {NONE})
    return b"".join([*options, *lines, *options, *last])


def _line(kind: str, value: object) -> bytes:
    text = json.dumps([kind, value], ensure_ascii=False, separators=(",", ":"))
    content = text.encode(errors="backslashreplace")  # which JSON reads back
    return b"%b %b\n" % (_checksum(content), content)


def _checksum(content: bytes) -> bytes:
    return b"%08x" % zlib.crc32(content)
