"""Matches recordings with files of their names in another folder, such as RTTM or references."""

import os
import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from tapemill.configs.errors import UsageError
from tapemill.inputs.paths import printable


@dataclass(frozen=True)
class Companions:
    """A kind of file that goes with a recording."""

    suffixes: tuple[str, ...]  # of two files with one stem, the earlier suffix counts
    description: str
    flag: str
    setting: str | None = None

    def match(
        self, paths: Sequence[str], folder: Path, others: Iterable[str] = ()
    ) -> dict[str, Path]:
        """Returns each path's file: `a/x.wav.txt`, `a/x.txt`, or else one so named in any folder.

        `others` are the paths of further recordings, whose files are not lent by stem.
        """
        listed = self.list_files(folder)
        loosely = defaultdict(list)
        for name in listed:
            loosely[name.casefold()].append(name)
        found = {}
        for path in {*paths, *others}:
            own = (
                each for name in _names(path) for each in (name, *loosely.get(name.casefold(), ()))
            )
            if exact := next((listed[name] for name in own if name in listed), None):
                found[path] = exact

        unclaimed, claimed = defaultdict(list), set(found.values())
        for name, file in listed.items():
            if file not in claimed:
                unclaimed[posixpath.basename(name).casefold()].append(file)
        takers: dict[Path, str] = {}
        for path in (path for path in paths if path not in found):
            names = _names(posixpath.basename(path).casefold())
            if files := next((unclaimed[name] for name in names if name in unclaimed), None):
                better = f"{folder}/{path}{files[0].suffix}"
                if len(files) > 1:
                    _refuse(f"{files[0]} and {files[1]} could both be for {path}", better)
                if (other := takers.setdefault(files[0], path)) != path:
                    _refuse(f"{files[0]} could be for {other} or for {path}", better)
                found[path] = files[0]
        return found

    def list_files(self, folder: Path) -> Mapping[str, Path]:
        """Returns the files below a folder, by their paths from it without the suffix."""

        def fail(error: OSError) -> NoReturn:
            raise UsageError(
                f"{self.flag}: {error.filename} cannot be listed: {error.strerror}. "
                f"Give the folder that holds the {self.description}.",
                self.setting,
            ) from error

        found: dict[str, Path] = {}
        for parent, folders, names in os.walk(folder, onerror=fail):
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            for suffix in reversed(self.suffixes):
                for name in sorted(names):
                    if name.lower().endswith(suffix) and not name.startswith("._"):  # macOS's own
                        file = Path(parent, name)
                        found[_names(printable(file.relative_to(folder).as_posix()))[1]] = file
        return found


def _names(path: str) -> tuple[str, str]:
    """Returns the path with its extension, and without."""
    whole = unicodedata.normalize("NFC", path)
    return whole, posixpath.splitext(whole)[0]


def _refuse(doubt: str, better: str) -> NoReturn:
    raise UsageError(f"{doubt}. Name the file for its recording's path, as {better}.")
