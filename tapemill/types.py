"""What the stages pass to each other: keys and places, never arrays. Times count samples."""

from dataclasses import dataclass
from typing import Any

from tapemill.configs.errors import RecordingError, SourceError
from tapemill.model.shapes import SAMPLE_RATE

Span = tuple[int, int]  # from a sample, up to but without another


@dataclass(frozen=True, slots=True)
class Recording:
    path: str  # below the root; its name in the tables
    source: str  # an absolute path, or an s3:// address
    size: int | None  # None, as is the time, for a file that could not even be looked at
    mtime_ns: int | None
    content_hash: str | None = None  # known from the audio stage on
    overrides: tuple[tuple[str, Any], ...] = ()  # settings of its own, from the manifest
    metadata: tuple[tuple[str, str], ...] = ()
    channel: int | None = None  # set on the copies that stand for its channels; None is the mix


@dataclass(frozen=True, slots=True)
class Window:
    recording: Recording
    key: str  # the hash of its samples; for a part of a window, that of the whole and its place
    spans: tuple[Span, ...]  # of the recording, joined; each join is a splice
    voters: tuple["Window", ...] = ()  # the windows that decide its language, in their turn
    # The draft model that a stage is to work for, or in `decode`, with. A shard's plan sets it.
    draft: str | None = None

    @property
    def path(self) -> str:
        return self.recording.path

    @property
    def owner(self) -> str:
        """The key of the whole window, by which `forget` and eviction know a part's results."""
        return self.key.partition(":")[0]

    @property
    def samples(self) -> int:
        return sum(end - start for start, end in self.spans)

    @property
    def seconds(self) -> float:
        return self.samples / SAMPLE_RATE


class StillChangingError(SourceError):
    """The file is being written. That is no failure: it gets no row, and a later run takes it."""


class LostSourceError(SourceError):
    """A recording's samples had left the cache, and its file could not be read again."""

    def __init__(self, path: str, cause: RecordingError) -> None:
        super().__init__(path, cause)
        self.path = path
        self.cause = cause if isinstance(cause, SourceError) else SourceError(str(cause))
