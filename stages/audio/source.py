"""The bytes of a recording. Decoders never see its name, so the result depends on content alone."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tapemill.configs.errors import NOT_THERE, RecordingError, SourceError


@dataclass
class ByteSource:
    """A file object for a byte range of an open file.

    Decoders mistake a failed read for bad content or for the end of the file, so read errors are
    collected in `errors` instead of raised.
    """

    descriptor: int
    start: int
    size: int
    errors: list[OSError]
    position: int = 0

    def part(self, start: int, end: int) -> "ByteSource":
        return ByteSource(self.descriptor, self.start + start, end - start, self.errors)

    def read_at(self, position: int, count: int) -> bytes:
        count = min(count, self.size - position)
        if count <= 0 or position < 0 or self.errors:
            return b""
        try:
            return os.pread(self.descriptor, count, self.start + position)
        except OSError as error:
            self.errors.append(error)
            return b""

    def find(self, pattern: bytes, position: int) -> int | None:
        """Returns the next offset of `pattern`, or None. It reads little if that is near."""
        count = len(pattern)
        while len(chunk := self.read_at(position, count)) >= len(pattern):
            if (at := chunk.find(pattern)) >= 0:
                return position + at
            position, count = position + len(chunk) - len(pattern) + 1, min(16 * count, 1 << 20)
        return None

    def read(self, count: int) -> bytes:
        chunk = self.read_at(self.position, count)
        self.position += len(chunk)
        return chunk

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self.position = (0, self.position, self.size)[whence] + offset
        return self.position

    def tell(self) -> int:
        return self.position


@contextmanager
def open_source(path: Path) -> Iterator[ByteSource]:
    """Opens a recording. On exit, a read error is raised in place of any error from the decoder."""
    errors: list[OSError] = []
    try:
        with path.open("rb", buffering=0) as file:
            if not (size := os.fstat(file.fileno()).st_size):
                raise RecordingError("The file is empty. Copy it again from its source.")
            try:
                yield ByteSource(file.fileno(), 0, size, errors)
            finally:
                if errors:
                    raise errors[0]
    except FileNotFoundError as error:
        raise SourceError(NOT_THERE) from error
    except IsADirectoryError as error:
        raise SourceError("It is a folder. Name its files, or use `tapemill run`.") from error
    except OSError as error:
        what = "permissions" if isinstance(error, PermissionError) else "storage"
        raise SourceError(
            f"The file could not be read ({error.strerror}). Check its {what}, then run again."
        ) from error
