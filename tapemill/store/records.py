"""What the catalogue holds: a record for each recording, and one for the folder."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import PlainSerializer, PlainValidator

from tapemill.configs.options import Options
from tapemill.configs.values import Format
from tapemill.inputs.paths import printable
from tapemill.store.tables.folder import RecordingEntry
from tapemill.store.tables.rows import RecordingRow
from tapemill.types import Recording

# A file of the catalogue holds each set of options once, and its records name them by their ids.
SharedOptions = Annotated[
    Options,
    PlainValidator(lambda name, info: info.context[name]),
    PlainSerializer(lambda options: options.id),
]
NONE = Options()

# Values of `WrittenFile.rows` that stand for no version of the rows.
MOVED = "moved"  # the file still has the name from before its recording moved
TAKEN = "taken"  # `correct` has taken its text, so it stays as it was saved
LEFT = "left"  # it was edited, and has outlived its recording's rows


@dataclass(frozen=True, slots=True)
class WrittenFile:
    """A file in `transcripts`. It is noted before it is written, so a kill leaves none unknown."""

    name: str
    kind: Format
    hashes: tuple[str, ...] = ()  # of what tapemill wrote; old and new while one replaces the other
    rows: str = ""  # the version of the rows that it was made from, once it is written
    layout: SharedOptions = NONE
    style: str = ""  # a hash of what else decides its content
    stamp: str = ""  # its `file_stamp` when it was last seen unedited
    wanted_name: str = ""  # set if another recording had that name
    refused: bool = False  # the file system does not allow its name


@dataclass(frozen=True, slots=True)
class Record:
    """One recording. Its `id` is its identity: all else may change, and no record is deleted."""

    id: int
    path: str
    source: str
    size: int | None = None
    mtime_ns: int | None = None
    content: str | None = None  # the hash of its file
    # An absent recording has no rows: it was pruned, or has not got as far as `export`.
    state: Literal["stored", "absent", "forgotten"] = "absent"
    earlier_paths: tuple[str, ...] = ()
    other_contents: tuple[str, ...] = ()  # of its file at other times, which a cache may hold

    # What people have decided. Later options outrank earlier ones, and a manifest comes second.
    options: SharedOptions = NONE  # those that it was last run with
    kept: SharedOptions = NONE  # from `redo`
    pinned: SharedOptions = NONE  # those that its correction was timed with
    correction: str | None = None  # a file's name; copies share one, as only redaction rewrites it
    redact: tuple[str, ...] = ()  # rules from `redo`, on top of the folder's

    # What has been done about that.
    layout: SharedOptions = NONE  # its options for transcript files, with no file left to read
    files: tuple[WrittenFile, ...] = ()
    undone: tuple[str, ...] = ()  # the files that hold the text of corrections that were undone
    redacted: str = ""  # the summary of the rules that its rows and correction have had
    redo_due: bool = False
    failure: str = ""  # of the last attempt, if that left its earlier rows in place
    damaged: bool = False  # its record was lost, and this one was made from its rows

    @property
    def contents(self) -> tuple[str, ...]:
        return (*self.other_contents, self.content) if self.content else self.other_contents

    def content_of(self, file: Recording) -> str | None:
        """Returns the hash of a file that has the place, the size and the time that it had."""
        is_same = file.mtime_ns == self.mtime_ns and file.size == self.size
        return self.content if is_same and printable(file.source) == self.source else None

    def at(
        self, path: str, source: str, size: int | None, mtime_ns: int | None, content: str | None
    ) -> Self:
        """Returns the record with its file as it is now, and with its history added to."""
        files = self.files
        if path != self.path:
            files = tuple(replace(file, rows=MOVED) for file in files)
        return replace(
            self,
            path=path,
            source=source,
            size=size,
            mtime_ns=mtime_ns,
            content=content,
            earlier_paths=_others([*self.earlier_paths, self.path], path),
            other_contents=_others(self.contents, content),
            files=files,
        )

    def stored_as(self, row: RecordingRow | RecordingEntry) -> Self:
        found = self.at(row.path, row.source, row.size, row.mtime_ns, row.content_hash)
        return replace(found, state="stored")


@dataclass(frozen=True)
class InputOptions:
    """What one command named for a folder of recordings. New recordings there take it too."""

    location: str
    include: tuple[str, ...]
    exclude: tuple[str, ...]
    options: SharedOptions


@dataclass(frozen=True)
class Destination:
    location: str
    owner: str  # the output folder, so that a copy of it leaves the published one alone
    endpoint: str | None = None
    region: str | None = None


@dataclass(frozen=True)
class FolderRecord:
    """Its locations are spelled as the tables' `source` is, so that any locale finds them."""

    roots: tuple[str, ...] = ()  # oldest first, like the others
    caches: tuple[str, ...] = ()
    inputs: tuple[InputOptions, ...] = ()
    options: SharedOptions = NONE  # its cache, how S3 is reached, and its derived tables
    redact: tuple[str, ...] = ()
    config: str | None = None  # the settings file that every run reads further rules from
    destination: Destination | None = None
    earlier_destinations: tuple[str, ...] = ()
    publishers: tuple[Destination, ...] = ()  # who published to each place that it has left
    must_compact: bool = False  # parts still hold the bytes of rows that were removed or redacted

    def with_cache(self, folder: Path) -> Self:
        return replace(self, caches=tuple(dict.fromkeys([*self.caches, printable(folder)])))


def _others(values: Iterable[str], present: str | None) -> tuple[str, ...]:
    return tuple(value for value in dict.fromkeys(values) if value != present)
