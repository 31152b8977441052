"""Gets at a recording's bytes, and notices when they are still being written."""

import contextlib
import secrets
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from tapemill.configs.errors import NOT_THERE, SourceError
from tapemill.inputs.filesystem import FileSystem
from tapemill.inputs.paths import S3
from tapemill.model.threads import raise_if_cancelled
from tapemill.runtime.cache import Cache
from tapemill.types import Recording, StillChangingError


def refreshed(filesystem: FileSystem, recording: Recording) -> Recording:
    """As it is now, which may be hours after it was listed."""
    with _reading():
        now = filesystem.stat(recording.source)
    if (now.size, now.mtime_ns) == (recording.size, recording.mtime_ns):
        return recording
    return replace(recording, size=now.size, mtime_ns=now.mtime_ns, content_hash=None)


def check_unchanged(filesystem: FileSystem, recording: Recording) -> None:
    if refreshed(filesystem, recording) is not recording:
        raise StillChangingError("The file changed while it was read. Run again once it is whole.")


@contextlib.contextmanager
def local_file(filesystem: FileSystem, cache: Cache, recording: Recording) -> Iterator[Path]:
    """The file itself, or for an object in S3 a temporary copy in the cache."""
    if not recording.source.startswith(S3):
        yield Path(recording.source)
        return
    copy = cache.path("samples", "00").with_name(f".{secrets.token_hex(8)}.tmp")
    try:
        with cache.writing():
            copy.parent.mkdir(parents=True, exist_ok=True)
            with copy.open("wb") as file:
                file.writelines(_download(filesystem, recording.source))
        yield copy
    finally:
        with contextlib.suppress(OSError):
            copy.unlink()


def _download(filesystem: FileSystem, source: str) -> Iterator[bytes]:
    with _reading(), filesystem.open(source) as remote:
        while block := remote.read(16 << 20):
            raise_if_cancelled()
            yield block


@contextlib.contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise SourceError(NOT_THERE) from error
    except OSError as error:
        raise SourceError(
            f"The file could not be read ({error.strerror or error}). "
            "Check its permissions and its storage."
        ) from error
