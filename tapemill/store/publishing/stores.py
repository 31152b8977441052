"""The places that an output folder is published to. Every failure is raised as an OSError."""

import contextlib
import os
import posixpath
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

from tapemill import disk
from tapemill.configs.settings import S3Settings
from tapemill.inputs.filesystem import FileSystem, as_os_error
from tapemill.inputs.paths import S3, below, printable
from tapemill.inputs.s3 import connect


class Store(Protocol):
    """Names are relative paths. A file appears whole or not at all."""

    def stamps(self, folder: str) -> Iterator[tuple[str, str]]:
        """Yields the name of each file below a folder, with its size and time as one text."""

    def read(self, name: str) -> bytes: ...

    def write(self, name: str, content: bytes) -> None: ...

    def delete(self, name: str) -> None:
        """Deletes a file, and the folders above it that this leaves empty, except the top one."""


def open_store(location: str, s3: S3Settings) -> Store:
    return _Bucket(location, s3) if location.startswith(S3) else _Folder(Path(location))


class _Folder:
    def __init__(self, root: Path) -> None:
        self._root = root

    def stamps(self, folder: str) -> Iterator[tuple[str, str]]:
        def fail(error: OSError) -> None:
            if not isinstance(error, FileNotFoundError):
                raise error

        for parent, _, names in os.walk(self._root / folder, onerror=fail):
            for file in (Path(parent, name) for name in names):
                if disk.TEMPORARY.fullmatch(file.name):  # a killed run left it
                    file.unlink()
                else:
                    status = file.lstat()
                    stamp = f"{status.st_size} {status.st_mtime_ns}"
                    yield printable(file.relative_to(self._root)), stamp

    def read(self, name: str) -> bytes:
        return self._file(name).read_bytes()

    def write(self, name: str, content: bytes) -> None:
        with disk.atomic_write(self._file(name)) as temporary:
            disk.write_durably(temporary, content)

    def delete(self, name: str) -> None:
        self._file(name).unlink(missing_ok=True)
        with contextlib.suppress(OSError):  # stops at the first folder that is not empty
            for parent in _parents(name):
                self._file(parent).rmdir()

    def _file(self, name: str) -> Path:
        return self._root / os.fsdecode(name.encode())


class _Bucket:
    def __init__(self, location: str, s3: S3Settings) -> None:
        self._location, self._files = location, FileSystem(s3)
        self._root = location.removeprefix(S3)
        with as_os_error():
            self._client = connect(s3, self._root.partition("/")[0])

    def stamps(self, folder: str) -> Iterator[tuple[str, str]]:
        with contextlib.suppress(FileNotFoundError):
            for each in self._files.walk(f"{self._location}/{folder}", lambda _: True):
                yield below(each.location, self._location), f"{each.size} {each.mtime_ns}"

    def read(self, name: str) -> bytes:
        with self._files.open(f"{self._location}/{name}") as file:
            return file.read()

    def write(self, name: str, content: bytes) -> None:
        with (
            as_os_error(),
            self._client.open_output_stream(f"{self._root}/{name}", compression=None) as stream,
        ):
            stream.write(content)

    def delete(self, name: str) -> None:
        """Arrow marks the folder above with an empty object, whose name should not linger."""
        with as_os_error(), contextlib.suppress(FileNotFoundError):
            self._client.delete_file(f"{self._root}/{name}")
            for parent in _parents(name):
                if self._list(parent):
                    break
                self._client.delete_dir(f"{self._root}/{parent}")

    def _list(self, folder: str) -> list[object]:
        from pyarrow.fs import FileSelector

        return list(self._client.get_file_info(FileSelector(f"{self._root}/{folder}")))


def _parents(name: str) -> Iterator[str]:
    while "/" in (name := posixpath.dirname(name)):
        yield name
