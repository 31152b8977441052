"""Writes that survive a power cut, and errors that say which file could not be written."""

import errno
import fcntl
import glob
import os
import re
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tapemill.configs.errors import NO_ROOM, RunError, storage_error

TEMPORARY = re.compile(r"\..{1,32}\.[0-9a-f]{16}\.tmp", re.DOTALL)  # the names of `atomic_write`


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        full = error.errno in NO_ROOM
        raise RunError(
            f"Cannot write {error.filename2 or error.filename or path}: {error.strerror or error}. "
            f"{'Free some space' if full else 'Make the output folder writable'} and run again; "
            "finished recordings are kept."
        ) from error


def exists(path: Path) -> bool:
    """Raises if it cannot tell, where pathlib may say no. A part would then be taken for empty."""
    try:
        path.stat()
    except (FileNotFoundError, NotADirectoryError):
        return False
    except OSError as error:
        raise storage_error(error) from error
    return True


def names(folder: Path) -> list[str]:
    """Raises if the folder cannot be listed, where `glob` would find nothing in it."""
    try:
        return [file.name for file in folder.iterdir()]
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        raise storage_error(error) from error


def write_file(file: Path, content: bytes | memoryview) -> None:
    with writing(file):
        write_durably(file, content)


def write_durably(file: Path, content: bytes | memoryview) -> None:
    with file.open("wb") as stream:
        stream.write(content)
        stream.flush()
        _sync(stream.fileno())


def _sync(descriptor: int) -> None:
    """On macOS, `fsync` leaves the data in the drive's own cache, where a power cut loses it."""
    if hasattr(fcntl, "F_FULLFSYNC"):
        with suppress(OSError):  # some file systems lack it
            fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            return
    os.fsync(descriptor)


def now(folder: Path) -> float:
    """Returns the time by the clock that dates this folder's files. A NAS has one of its own."""
    with tempfile.TemporaryFile(dir=folder) as file:
        return os.fstat(file.fileno()).st_mtime


def sync_folder(folder: Path) -> None:
    """Makes the names in a folder durable."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        _sync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some network shares cannot
            raise
    finally:
        os.close(descriptor)


def rename(source: Path, target: Path) -> None:
    """Replaces `target` atomically, and makes that durable before any later rename."""
    source.replace(target)
    sync_folder(target.parent)


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yields a temporary path to write to, and renames it to `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f"{_prefix(path)}{secrets.token_hex(8)}.tmp")
    try:
        yield temporary
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def remove_leftovers(path: Path) -> None:
    """Deletes what a process that was killed in `atomic_write` has left beside `path`."""
    for file in path.parent.glob(f"{glob.escape(_prefix(path))}{'[0-9a-f]' * 16}.tmp"):
        file.unlink(missing_ok=True)


def _prefix(path: Path) -> str:
    return f".{path.name[:32]}."
