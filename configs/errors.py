"""The errors that users see. Each message names the file or setting, the cause and the way out."""

import errno
import os
import re


class TapemillError(Exception):
    """The base of every error that tapemill raises on purpose."""


class UsageError(TapemillError):
    """A wrong argument or setting, found before any work. Exit status 2."""

    def __init__(self, message: str, setting: str | None = None) -> None:
        super().__init__(message)
        self.setting = setting  # the `section.key` whose value was refused, if that is the cause


class RunError(TapemillError):
    """The run cannot go on: a locked folder, a full disk, a model out of reach. Exit status 3."""


class UnreachableError(RunError):
    """An input cannot be read now, as with a share that is not mounted."""


class BusyError(RunError):
    """Another run holds the output folder."""


class NotDownloadedError(RunError):
    """A model's weights are not on this machine, and this run may not download them."""


class RecordingError(TapemillError):
    """One recording's content cannot be transcribed. It becomes a `failed` row."""


class SourceError(RecordingError):
    """One recording could not be read this time, whatever it holds. A later run tries again."""


class DamagedError(SourceError):
    """What the output folder keeps for one recording cannot be read. Its rows stay as they are."""


class PostponedError(SourceError):
    """The file is not ready. That is no failure: it gets no row, and a later run takes it."""


class StillChangingError(PostponedError):
    """The file is being written."""


class ArchivedError(PostponedError):
    """The S3 object is in Glacier or another archive tier."""


class LostSourceError(SourceError):
    """A recording's samples had left the cache, and its file could not be read again."""

    def __init__(self, path: str, cause: RecordingError) -> None:
        super().__init__(path, cause)
        self.path = path
        self.cause = cause if isinstance(cause, SourceError) else SourceError(str(cause))


def storage_error(error: OSError, file: object = None) -> RunError:
    """Describes a failure of the system, which says nothing against the file's content."""
    if is_out_of_memory(error):
        return RunError(OUT_OF_MEMORY)
    cause = os.strerror(error.errno) if error.errno else str(error)
    return RunError(
        f"{file or error.filename or 'A file'} cannot be read: {cause}. Check its drive and its "
        "permissions, and run again."
    )


def stops_the_run(error: Exception) -> bool:
    """Says whether an error lies with the machine, so that every other recording would meet it."""
    return isinstance(error, RunError | OSError) or is_out_of_memory(error)


def as_failure(error: Exception) -> SourceError:
    """Turns an error in one recording's export into its failure, which a later run tries again."""
    if isinstance(error, TapemillError):
        return SourceError(str(error))
    return SourceError(f"Its export met an unforeseen error: {error!r:.300}. Please report that.")


def is_out_of_memory(error: BaseException) -> bool:
    """Says whether an error is for lack of memory, which C libraries may say only in words."""
    if isinstance(error, MemoryError) or getattr(error, "errno", None) == errno.ENOMEM:
        return True
    return bool(_NO_MEMORY.search(str(error)))


_NO_MEMORY = re.compile(
    "alloc(ate|ation)? (memory|error|fail)|bad_alloc|out of memory|not enough memory"
    "|(launch worker|start new) thread|failed to map segment",
    re.IGNORECASE,
)
OUT_OF_MEMORY = (
    "tapemill ran out of memory. Raise the limit (`ulimit -v`), or lower --threads or "
    "--batch-size. What is done is kept."
)
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
NOT_THERE = "The file is not there. Check its name, or put it back."
