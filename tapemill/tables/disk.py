"""Writes that survive a power cut, and errors that say which file could not be written."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tapemill.configs.errors import RunError


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT)
        raise RunError(
            f"Cannot write {error.filename2 or error.filename or path}: {error.strerror or error}. "
            f"{'Free some space' if full else 'Make the output folder writable'} and run again; "
            "finished recordings are kept."
        ) from error


def write_file(file: Path, content: bytes | memoryview) -> None:
    with writing(file), file.open("wb") as stream:
        stream.write(content)
        stream.flush()
        os.fsync(stream.fileno())


def replace_file(file: Path, content: bytes) -> None:
    """Replaces a file atomically. Hold the folder's lock, as the temporary name is fixed."""
    with writing(file):
        write_file(new := file.with_suffix(".new"), content)
        rename(new, file)


def sync_folder(folder: Path) -> None:
    """Makes the names in a folder durable."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some network shares cannot
            raise
    finally:
        os.close(descriptor)


def rename(source: Path, target: Path) -> None:
    """Replaces `target` atomically, and makes that durable before any later rename."""
    source.replace(target)
    sync_folder(target.parent)
