"""Records which files in `transcripts` tapemill wrote, and the hash of what it wrote."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import xxhash

from tapemill.configs.errors import storage_error
from tapemill.configs.values import WHISPER_FORMATS, Format
from tapemill.tables.commits import STATE
from tapemill.tables.journal import Journal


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


def file_index(out: Path) -> Journal[IndexedFile]:
    """Returns the files by their names below `transcripts`.

    A file whose line is lost counts as the user's, unless it equals what tapemill would write.
    """
    return Journal(out / STATE / "transcripts.jsonl", IndexedFile.from_json, IndexedFile.to_json)


def edited_files(out: Path, kinds: Collection[Format] = WHISPER_FORMATS) -> list[tuple[Path, str]]:
    """Returns each file of these formats that a person has changed, with its recording's path."""
    files = ((locate(out, name), each) for name, each in sorted(file_index(out).entries.items()))
    try:
        return [
            (file, each.path)
            for file, each in files
            if each.kind in kinds and file_hash(file) not in (None, *each.hashes)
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
