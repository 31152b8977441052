"""Gives access to a recording's bytes, and notices when they are still being written."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from tapemill.configs.errors import NOT_THERE, ArchivedError, SourceError, StillChangingError
from tapemill.inputs.filesystem import FileSystem
from tapemill.inputs.s3 import is_archived
from tapemill.threads import raise_if_cancelled
from tapemill.types import Recording


def refreshed(filesystem: FileSystem, recording: Recording) -> Recording:
    """Returns the recording with its file's present size and time, and no hash if they changed."""
    with _reading():
        now = filesystem.stat(recording.source)
    if (now.size, now.mtime_ns) == (recording.size, recording.mtime_ns):
        return recording
    return replace(recording, size=now.size, mtime_ns=now.mtime_ns, content_hash=None)


def check_unchanged(filesystem: FileSystem, recording: Recording) -> None:
    if refreshed(filesystem, recording) is not recording:
        raise StillChangingError("The file changed while it was read. Run again once it is whole.")


def read_blocks(filesystem: FileSystem, source: str) -> Iterator[memoryview]:
    """Reads into zeros: Arrow parses an S3 error in the buffer, and stray bytes lose its cause."""
    with _reading(), filesystem.open(source) as remote:
        while size := remote.readinto(block := np.zeros(16 << 20, np.uint8).data):
            raise_if_cancelled()
            yield block[:size]


@contextlib.contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise SourceError(NOT_THERE) from error
    except OSError as error:
        if is_archived(error):
            raise ArchivedError("The object is archived (Glacier). Restore it first.") from error
        raise SourceError(
            f"The file could not be read ({error.strerror or error}). "
            "Check its permissions and its storage."
        ) from error
