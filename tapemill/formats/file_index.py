"""Remembers which files in `transcripts` are tapemill's, and what they held when it wrote them."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tapemill.configs.values import Format
from tapemill.tables import disk
from tapemill.tables.commits import STATE


class IndexedFile(NamedTuple):
    path: str  # of the recording
    kind: Format
    made_from: str  # a hash of the rows' identity and the settings; empty until the file is there
    hashes: list[str]  # hashes: two while one file replaces another


class FileIndex:
    """A line for each change, so a run that is killed loses none. Under the folder's lock only."""

    def __init__(self, out: Path) -> None:
        self._file, self._lines = out / STATE / "transcripts.jsonl", 0
        self.files: dict[str, IndexedFile] = {}  # by name below `transcripts`
        for name, indexed in self._read():
            self._apply(name, indexed)

    def record(self, name: str, indexed: IndexedFile | None) -> None:
        with disk.writing(self._file), self._file.open("a") as file:
            file.write(f"\n{json.dumps([name, indexed])}")  # a torn line before it stays apart
        self._apply(name, indexed)

    def compact(self) -> None:
        if self._lines > len(self.files):
            lines = (f"\n{json.dumps(each)}" for each in self.files.items())
            disk.replace_file(self._file, "".join(lines).encode())
            self._lines = len(self.files)

    def _apply(self, name: str, indexed: IndexedFile | None) -> None:
        self._lines += 1
        if indexed:
            self.files[name] = indexed
        else:
            self.files.pop(name, None)

    def _read(self) -> Iterator[tuple[str, IndexedFile | None]]:
        """A file whose line is lost counts as somebody else's, unless it is as it would be made."""
        with disk.writing(self._file), contextlib.suppress(FileNotFoundError):
            for line in self._file.read_bytes().splitlines():
                with contextlib.suppress(ValueError, TypeError):
                    name, indexed = json.loads(line)
                    if not {"", ".."} & set(str(name).split("/")):
                        yield name, indexed and IndexedFile(*indexed)
