"""A record of files by name, kept as a log with a line for each change, so a kill loses nothing."""

import contextlib
import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, Generic, TypeVar

from tapemill.tables import disk

Entry = TypeVar("Entry")


class Journal(Generic[Entry]):
    """It skips damaged lines. To change it, the caller must hold the output folder's lock."""

    def __init__(
        self, file: Path, from_json: Callable[[Any], Entry], to_json: Callable[[Entry], Any]
    ) -> None:
        self._file, self._to_json, self._lines = file, to_json, 0
        self.entries: dict[str, Entry] = {}  # by a relative path
        with disk.writing(file), contextlib.suppress(FileNotFoundError):
            for line in file.read_bytes().splitlines():
                with contextlib.suppress(ValueError, TypeError):
                    name, stored = json.loads(line)
                    if not {"", ".."} & set(str(name).split("/")):
                        self._apply(name, None if stored is None else from_json(stored))

    def record(self, name: str, entry: Entry | None) -> None:
        """Saves the entry for a file. None removes it."""
        with disk.writing(self._file), self._file.open("a") as file:
            file.write(self._line(name, entry))
        self._apply(name, entry)

    def compact(self) -> None:
        """Drops the lines that later ones have overtaken, and with them the names that are gone."""
        if self._lines > len(self.entries):
            lines = (self._line(name, entry) for name, entry in self.entries.items())
            disk.replace_file(self._file, "".join(lines).encode())
            self._lines = len(self.entries)

    def _apply(self, name: str, entry: Entry | None) -> None:
        self._lines += 1
        if entry is None:
            self.entries.pop(name, None)
        else:
            self.entries[name] = entry

    def _line(self, name: str, entry: Entry | None) -> str:
        """The line feed comes first, so that a line torn by a crash cannot run into this one."""
        return f"\n{json.dumps([name, None if entry is None else self._to_json(entry)])}"
