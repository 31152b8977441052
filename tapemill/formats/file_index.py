"""Records which files in `transcripts` tapemill wrote, and the hash of what it wrote."""

import contextlib
import json
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import xxhash

from tapemill.configs.errors import storage_error
from tapemill.configs.values import WHISPER_FORMATS, Format
from tapemill.tables import disk
from tapemill.tables.commits import STATE


@dataclass(slots=True)
class IndexedFile:
    path: str  # of the recording
    kind: Format
    hashes: list[str]  # of the content; old and new while one file replaces another
    # What the file was made from. Both are empty until it is written, and when it must be redone.
    rows_version: str = ""
    style_hash: str = ""

    def to_json(self) -> list[Any]:
        made_from = f"{self.rows_version} {self.style_hash}".strip()
        return [self.path, self.kind, made_from, self.hashes]

    @classmethod
    def from_json(cls, stored: list[Any]) -> Self:
        path, kind, made_from, hashes = stored
        rows_version, _, style_hash = str(made_from).partition(" ")
        return cls(path, kind, hashes, rows_version, style_hash)


class FileIndex:
    """An append-only log with one line per change, so that a killed run loses nothing.

    The caller must hold the output folder's lock.
    """

    def __init__(self, out: Path) -> None:
        self._file, self._lines = out / STATE / "transcripts.jsonl", 0
        self.files: dict[str, IndexedFile] = {}  # by name below `transcripts`
        for name, indexed in self._read():
            self._apply(name, indexed)

    def record(self, name: str, indexed: IndexedFile | None) -> None:
        """Saves the entry for a file. None removes it from the index."""
        with disk.writing(self._file), self._file.open("a") as file:
            file.write(_line(name, indexed))
        self._apply(name, indexed)

    def compact(self) -> None:
        if self._lines > len(self.files):
            lines = (_line(name, indexed) for name, indexed in self.files.items())
            disk.replace_file(self._file, "".join(lines).encode())
            self._lines = len(self.files)

    def _apply(self, name: str, indexed: IndexedFile | None) -> None:
        self._lines += 1
        if indexed:
            self.files[name] = indexed
        else:
            self.files.pop(name, None)

    def _read(self) -> Iterator[tuple[str, IndexedFile | None]]:
        """Yields the log's entries, skipping damaged lines.

        A file whose line is lost counts as the user's, unless it equals what tapemill would write.
        """
        with disk.writing(self._file), contextlib.suppress(FileNotFoundError):
            for line in self._file.read_bytes().splitlines():
                with contextlib.suppress(ValueError, TypeError):
                    name, indexed = json.loads(line)
                    if not {"", ".."} & set(str(name).split("/")):
                        yield name, indexed and IndexedFile.from_json(indexed)


def edited_files(out: Path) -> list[tuple[Path, str]]:
    """Returns each file of text that a person has changed, with its recording's path."""
    files = ((locate(out, name), each) for name, each in sorted(FileIndex(out).files.items()))
    try:
        return [
            (file, each.path)
            for file, each in files
            if each.kind in WHISPER_FORMATS and file_hash(file) not in (None, *each.hashes)
        ]
    except OSError as error:
        raise storage_error(error) from error


def locate(out: Path, name: str) -> Path:
    """Returns the file whose name has these characters in UTF-8, whatever the locale."""
    return out / "transcripts" / os.fsdecode(name.encode(errors="surrogateescape"))


def file_hash(file: Path) -> str | None:
    try:
        return xxhash.xxh3_128_hexdigest(file.read_bytes())
    except FileNotFoundError:
        return None


def _line(name: str, indexed: IndexedFile | None) -> str:
    """The line feed comes first, so that a line torn by a crash cannot run into this one."""
    return f"\n{json.dumps([name, indexed and indexed.to_json()])}"
