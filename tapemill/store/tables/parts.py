"""Names, reads and writes the numbered Parquet files of a table, and tells ours from others.

Part N holds the same recordings in every table but `runs`. The format version of its `recordings`
file says which tables it has, as that file is the last that a commit replaces.
"""

import json
import os
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
import pyarrow.parquet as pq

from tapemill import disk
from tapemill.configs.errors import (
    OUT_OF_MEMORY,
    RunError,
    UsageError,
    is_out_of_memory,
    storage_error,
)
from tapemill.derived import DERIVED
from tapemill.store.tables import layout, migrations
from tapemill.store.tables.rows import Transcript
from tapemill.store.tables.schemas import (
    TABLES,
    all_tables,
    find_table,
    format_version,
    gather,
    recording_tables,
)

VERSION_KEY = b"tapemill.format_version"  # in every file's metadata
_DERIVATION_KEY = b"tapemill.derivation"  # in that of a derived table

_BATCH_SIZE = 200  # recordings whose rows are held as Python objects at once
_NAME = re.compile(r"part-(\d{5})\.parquet")


class Derivation(NamedTuple):
    """How a derived table's part was made, and how far."""

    recipe: str
    pending: Sequence[str]  # the paths of the recordings whose rows are still to be made

    def stamp(self, rows: pa.Table) -> pa.Table:
        return rows.replace_schema_metadata({_DERIVATION_KEY: json.dumps(self)})


def locate(root: Path, table: str, part: int) -> Path:
    return root / table / f"part-{part:05d}.parquet"


def numbers(root: Path, table: str) -> list[int]:
    matches = map(_NAME.fullmatch, disk.names(root / table))
    return sorted(int(match[1]) for match in matches if match)


def read(root: Path, table: str, part: int, columns: Sequence[str] | None = None) -> pa.Table:
    """Returns a part's rows in the current format, whichever format they are stored in."""
    described, file = find_table(table), locate(root, table, part)
    read_other = partial(read, root, part=part)
    if not disk.exists(file) and _predates(root, table, part):
        found = migrations.add_table(described, read_other)
    else:
        with _opened(file) as parquet:
            version = _version(file, parquet)
            has_all = columns and set(columns) <= set(parquet.schema_arrow.names)
            if has_all or not 0 < version < described.version:
                return parquet.read(columns)
            stored = parquet.read()
        found = migrations.add_columns(described, stored, version, read_other)
    return found.select(columns or found.column_names)


@contextmanager
def column_reader(root: Path, table: str, part: int) -> Iterator[Callable[[str], pa.Array]]:
    """Yields a function that reads a column, with text as a dictionary of its distinct values.

    All columns come from one version of the file, even if a run replaces it meanwhile.
    """
    texts = [each.name for each in find_table(table).schema if each.type == pa.string()]
    with _opened(file := locate(root, table, part), texts) as parquet:
        _version(file, parquet)
        names = parquet.schema_arrow.names
        yield cache(lambda name: parquet.reader.read_column(names.index(name)).combine_chunks())


def rows(root: Path, table: str, columns: Sequence[str]) -> Iterator[tuple[Any, ...]]:
    """Yields these columns of a whole table. It needs no lock."""
    for part in numbers(root, "recordings" if table in recording_tables() else table):
        found = read(root, table, part, columns)
        yield from zip(*(found[name].to_pylist() for name in columns), strict=True)


def transcripts(root: Path, paths: Collection[str]) -> Iterator[Transcript]:
    """Yields the rows of these recordings, a few at a time. It needs no lock."""
    for part in numbers(root, "recordings") if paths else ():
        yield from transcripts_in(root, part, paths)


def transcripts_in(root: Path, part: int, paths: Collection[str]) -> Iterator[Transcript]:
    listed = read(root, "recordings", part, ["path"])["path"].to_pylist()
    if wanted := [path for path in listed if path in paths]:
        tables = {name: read(root, name, part) for name in recording_tables()}
        for first in range(0, len(wanted), _BATCH_SIZE):
            yield from gather(tables, wanted[first : first + _BATCH_SIZE])


def write(file: Path, rows: pa.Table, replacing: Path, settled: bool) -> None:
    """Writes a part. `settled` says that no reader can still want the rows before the old ones."""
    now = None if settled else disk.now(file.parent)
    disk.write_file(file, memoryview(layout.arrange(_stamped(rows), replacing, now)))


def plain_copy(root: Path, table: str, part: int) -> bytes:
    """Returns a Parquet file with a part's current rows, and no bytes of earlier ones."""
    return layout.without_gaps(_stamped(read(root, table, part)))


def _stamped(rows: pa.Table) -> pa.Table:
    own = {
        key: text for key, text in (rows.schema.metadata or {}).items() if key == _DERIVATION_KEY
    }
    return rows.replace_schema_metadata({VERSION_KEY: str(format_version())} | own)


def derivation(root: Path, table: str, part: int) -> Derivation | None:
    """Returns that of a derived table's part, or None if there is no such part."""
    if not disk.exists(file := locate(root, table, part)):
        return None
    with _opened(file) as parquet:
        text = (parquet.metadata.metadata or {}).get(_DERIVATION_KEY)
    return Derivation(*json.loads(text)) if text else None


def stored_version(root: Path, table: str, part: int) -> int:
    """Returns the format version of a part's file, or 0 if tapemill did not write it."""
    with _opened(file := locate(root, table, part)) as parquet:
        return _version(file, parquet)


def outdated(root: Path) -> Iterator[list[tuple[str, int]]]:
    """Yields the (table, part) pairs that need migrating, in groups to be committed together."""
    for table in TABLES:
        if table.name == "recordings" or not table.by_recording:
            together = recording_tables() if table.by_recording else [table.name]
            for part in numbers(root, table.name):
                if any(_is_outdated(root, name, part) for name in together):
                    yield [(name, part) for name in together]


def uncompacted(root: Path) -> Iterator[tuple[str, int, float]]:
    """Yields each table and part that holds replaced rows, with the time of its file."""
    for table in all_tables():
        for part in numbers(root, table.name):
            with _opened(file := locate(root, table.name, part)) as parquet:
                status = file.stat()
                gaps = layout.has_gaps(parquet.metadata, status.st_size)
            if gaps:
                yield table.name, part, status.st_mtime


def check_output(root: Path) -> None:
    if not numbers(root, "recordings"):
        raise UsageError(f"{root} holds no tables. Give the folder that `tapemill run -o` wrote.")


def check_ours(root: Path, derived: Collection[str] = ()) -> None:
    """Refuses tables that a newer tapemill wrote, or whose folders hold somebody else's files.

    The name of a derived table is free, unless it has parts or is among those wanted, in `derived`.
    """
    ours: list[Path] = []
    others: list[Path] = []
    begun = [table.name for table in DERIVED if numbers(root, table.name)]
    names = sorted({*(table.name for table in TABLES), *begun, *derived})
    for folder in (root / name for name in names):
        if folder.is_dir():
            for file in sorted(folder.iterdir()):
                if not file.name.startswith("."):
                    (ours if _is_ours(file) else others).append(file)
        elif folder.exists():
            others.append(folder)
    if ours:
        # A file server's clutter in a table harms nobody, but readers take every Parquet file.
        others = [file for file in others if file.suffix == ".parquet" or file.parent == root]
    if others:
        raise UsageError(
            f"{others[0]} was not written by tapemill, which needs the folders "
            f"{', '.join(names)} in {root} for its tables. "
            "Move it away, or choose another output folder."
        )


def check_complete(root: Path) -> None:
    """Refuses a part that some tables lack, as its recordings would count as done without rows."""
    found = {table: set(numbers(root, table)) for table in recording_tables()}
    for table, present in found.items():
        for part in sorted(set().union(*found.values()) - present):
            if not _predates(root, table, part):
                file = locate(root, table, part)
                raise RunError(f"{file} is missing. {_remedy(file)}")


def _predates(root: Path, table: str, part: int) -> bool:
    """Says whether the part was written before this table existed."""
    if not disk.exists(locate(root, "recordings", part)):
        return False
    return 0 < stored_version(root, "recordings", part) < find_table(table).since


def _is_outdated(root: Path, table: str, part: int) -> bool:
    is_there = disk.exists(locate(root, table, part))
    return not is_there or stored_version(root, table, part) < format_version()


def _is_ours(file: Path) -> bool:
    if not _NAME.fullmatch(file.name):
        return False
    with _opened(file) as parquet:
        return _version(file, parquet) > 0


def _version(file: Path, parquet: pq.ParquetFile) -> int:
    version = int((parquet.metadata.metadata or {}).get(VERSION_KEY, 0))
    if version > format_version():
        raise RunError(
            f"{file} has format version {version}, and this tapemill knows up to "
            f"{format_version()}. Upgrade tapemill, or choose another output folder."
        )
    return version


@contextmanager
def _opened(file: Path, as_dictionaries: Sequence[str] | None = None) -> Iterator[pq.ParquetFile]:
    try:
        with pa.OSFile(os.fsencode(file)) as source:  # as bytes, for a name that is not UTF-8
            yield pq.ParquetFile(
                source, read_dictionary=as_dictionaries, page_checksum_verification=True
            )
    except (OSError, ValueError, pa.ArrowException) as error:
        if is_out_of_memory(error):
            raise RunError(OUT_OF_MEMORY) from error
        if isinstance(error, OSError) and error.errno:
            raise storage_error(error, file) from error
        cause = str(error).strip().rstrip(".")
        raise RunError(f"{file} is damaged or unreadable: {cause}. {_remedy(file)}") from error


def _remedy(file: Path) -> str:
    if file.parent.name in (table.name for table in DERIVED):
        return "Delete it, and the next run makes it anew."
    if file.parent.name not in recording_tables():
        return "Restore it, or delete it to lose only the statistics of those runs."
    return (
        f"Restore it, or delete {file.name} from each of {', '.join(sorted(recording_tables()))}, "
        "and the next run transcribes its recordings again."
    )
