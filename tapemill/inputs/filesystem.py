"""Lists and opens files, locally or in S3. Every failure is raised as an OSError."""

import contextlib
import errno
import functools
import io
import os
import stat
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

from tapemill.configs import settings
from tapemill.inputs.paths import S3, below
from tapemill.inputs.s3 import connect, look_up

FileKind = Literal["file", "folder", "special", "dangling", "unlistable"]


class FileInfo(NamedTuple):
    location: str
    kind: FileKind
    size: int | None = None
    mtime_ns: int | None = None
    cause: str = ""  # why it is unlistable


class FileSystem:
    def __init__(self, s3: settings.S3Settings) -> None:
        self._s3 = s3

    def stat(self, location: str) -> FileInfo:
        if not location.startswith(S3):
            status = os.stat(location)  # noqa: PTH116
            if stat.S_ISREG(status.st_mode):
                return FileInfo(location, "file", status.st_size, _storable(status.st_mtime_ns))
            return FileInfo(location, "folder" if stat.S_ISDIR(status.st_mode) else "special")
        with as_os_error():
            info = look_up(self._bucket(location), location.removeprefix(S3))
        if info.type.name == "NotFound":
            raise FileNotFoundError(2, "No such key or prefix")
        return _s3_file_info(info) if info.is_file else FileInfo(location, "folder")

    def walk(self, folder: str, enter: Callable[[str], bool]) -> Iterator[FileInfo]:
        """Yields the files below `folder`, skipping each subfolder for which `enter` is false.

        A folder is yielded only if it cannot be listed.
        """
        if not folder.startswith(S3):
            yield from self._walk_local(folder, enter)
            return
        from pyarrow.fs import FileSelector

        enter = functools.cache(enter)
        with as_os_error():
            listed = self._bucket(folder).get_file_info(
                FileSelector(folder.removeprefix(S3), recursive=True)
            )
        for info in listed:
            parents = below(S3 + info.path, folder).split("/")[:-1]
            if info.is_file and all(
                enter("/".join([folder, *parents[: n + 1]])) for n in range(len(parents))
            ):
                yield _s3_file_info(info)

    def open(self, location: str) -> io.BufferedIOBase:
        if not location.startswith(S3):
            return Path(location).open("rb")
        with as_os_error():
            file: io.BufferedIOBase = self._bucket(location).open_input_file(
                location.removeprefix(S3)
            )
        return file

    def _walk_local(self, top: str, enter: Callable[[str], bool]) -> Iterator[FileInfo]:
        """Walks real folders first and linked ones after them, visiting no folder twice."""
        real, linked, visited = [top], list[str](), set()
        while real or linked:
            folder = real.pop() if real else linked.pop(0)
            if (target := os.path.realpath(folder)) in visited:
                continue
            visited.add(target)
            try:
                with os.scandir(folder) as listing:
                    entries = sorted(listing, key=lambda entry: entry.name)
            except OSError as error:
                yield FileInfo(folder, "unlistable", cause=error.strerror or str(error))
                continue
            for entry in entries:
                try:
                    found = self.stat(entry.path)
                except OSError as error:
                    missing = error.errno in (errno.ENOENT, errno.ELOOP)
                    # Reading a plain file will say what is wrong with it.
                    plain = entry.is_file(follow_symlinks=False)
                    kind: FileKind = "dangling" if missing or plain else "unlistable"
                    found = FileInfo(entry.path, kind, cause=error.strerror or "")
                if found.kind != "folder":
                    yield found
                elif enter(entry.path):
                    (linked if entry.is_symlink() else real).append(entry.path)

    def _bucket(self, location: str) -> Any:
        return connect(self._s3, location.removeprefix(S3).partition("/")[0])


@contextlib.contextmanager
def as_os_error() -> Iterator[None]:
    """Turns the ValueError that Arrow raises for an odd key or endpoint into an OSError."""
    try:
        yield
    except ValueError as error:
        raise OSError(str(error)) from error


def _storable(mtime_ns: int) -> int:
    """Brings a time outside 1678 to 2262 into 64 bits, such that a change still changes it."""
    if abs(mtime_ns) < 2**63:
        return mtime_ns
    return (2**63 - 1 - mtime_ns % 10**17) * (1 if mtime_ns > 0 else -1)


def _s3_file_info(info: Any) -> FileInfo:
    """Truncates the time to whole seconds, as a listing may be more precise than a lookup."""
    return FileInfo(S3 + info.path, "file", info.size, info.mtime_ns // 10**9 * 10**9)
