"""Opens an output folder with its catalogue, and commits changes to both at once."""

import itertools
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from types import MappingProxyType
from typing import Self

from tapemill.configs.options import Options
from tapemill.store.adoption import repair
from tapemill.store.catalogue import Catalogue, file_of
from tapemill.store.migration import migrate, remembered_options
from tapemill.store.records import FolderRecord, Record
from tapemill.store.tables.commits import Files
from tapemill.store.tables.folder import OutputFolder, RecordingEntry, peek_entries
from tapemill.store.tables.rows import RunRow, Transcript

log = logging.getLogger(__name__)

Entries = Mapping[str, RecordingEntry]


class Store:
    """Holds the folder's lock from entering to leaving. Use it from one thread at a time."""

    def __init__(self, path: Path) -> None:
        self.path, self.tables = path, OutputFolder(path)
        self.failures: dict[str, str] = {}  # by path: what `reconcile` could not do for each

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            stack.enter_context(self.tables)
            self.catalogue = catalogue = read_catalogue(self.path, self.entries)
            for name in sorted(catalogue.damaged):
                log.warning("%s was damaged, and is written anew.", self.path / file_of(name))
            forgotten = [path for path in self.entries if path not in catalogue.stored]
            self.tables.commit(removed=forgotten, files=catalogue.unsaved)
            catalogue.unsaved, self._in_doubt = {}, False
            self._held = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._held.close()

    @property
    def entries(self) -> Entries:
        return self.tables.entries()

    def has_rows(self, record: Record) -> bool:
        return record.state == "stored" and self.tables.part(record.path) is not None

    def by_part(self, records: Iterable[Record]) -> Iterator[list[Record]]:
        """Yields the records in groups whose rows are in one part, and those without rows first."""

        def part(record: Record) -> int:
            return (self.tables.part(record.path) or 0) if self.has_rows(record) else -1

        return (list(own) for _, own in itertools.groupby(sorted(records, key=part), part))

    def commit(
        self,
        records: Sequence[Record] = (),
        folder: FolderRecord | None = None,
        *,
        transcripts: Sequence[Transcript] = (),
        moved: Entries = MappingProxyType({}),
        removed: Sequence[str] = (),
        runs: Sequence[RunRow] = (),
        files: Files = MappingProxyType({}),
    ) -> None:
        """Stores all of this or none of it. `OutputFolder.commit` says what the keywords do."""
        catalogue = self.catalogue
        if self._in_doubt:  # the commit that failed may have got far enough to count
            self.tables.entries()
            catalogue.load()
        records = [each for each in records if catalogue.records.get(each.id) != each]
        folder = None if folder == catalogue.folder else folder
        changes, self._in_doubt = catalogue.files(records, folder) | dict(files), True
        self.tables.commit(transcripts, runs, moved, removed, changes)
        catalogue.apply(records, folder)
        self._in_doubt = False


def read_catalogue(out: Path, entries: Entries | None = None) -> Catalogue:
    """Returns the catalogue, migrated or repaired in memory if need be. It takes no lock.

    Read the `entries` first: a commit moves the catalogue into place before the rows.
    """
    entries, catalogue = peek_entries(out) if entries is None else entries, Catalogue(out)
    if not catalogue.load():
        migrate(catalogue, entries)
    elif (lacking := entries.keys() - catalogue.stored.keys()) or catalogue.damaged:
        records = repair(catalogue, [entries[path] for path in sorted(lacking)])
        catalogue.unsaved = dict.fromkeys(map(file_of, catalogue.damaged))
        catalogue.unsaved |= catalogue.files(
            [*catalogue.records.values(), *records], catalogue.folder
        )
        catalogue.apply(records)
    return catalogue


def folder_options(out: Path) -> Options:
    """Returns the options that the folder remembers for itself, without reading its records."""
    catalogue = Catalogue(out)
    return catalogue.folder.options if catalogue.load_folder() else remembered_options(out)
