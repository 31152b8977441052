"""The numbered Parquet files of a table: naming, reading, writing, and telling ours from others."""

import os
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from tapemill.configs.errors import RunError, UsageError
from tapemill.tables import disk, layout, migrations, schemas
from tapemill.tables.schemas import SCHEMAS, VERSION_KEY

# The tables in which part N holds the same recordings.
RECORDING_TABLES = tuple(table for table in SCHEMAS if table != "runs")

_NAME = re.compile(r"part-(\d{5})\.parquet")


def locate(root: Path, table: str, part: int) -> Path:
    return root / table / f"part-{part:05d}.parquet"


def numbers(root: Path, table: str) -> list[int]:
    matches = (_NAME.fullmatch(file.name) for file in (root / table).glob("*.parquet"))
    return sorted(int(match[1]) for match in matches if match)


def read(file: Path, columns: Sequence[str] | None = None) -> pa.Table:
    """In the current format, whichever it is stored in."""
    with _opened(file) as parquet:
        if (version := _version(file, parquet)) in (0, schemas.FORMAT_VERSION):
            return parquet.read(columns)
        rows = migrations.upgrade(file.parent.name, parquet.read(), version)
    return rows.select(columns or rows.column_names)


def rows(root: Path, table: str, columns: Sequence[str]) -> Iterator[tuple[Any, ...]]:
    """These columns of a whole table. It needs no lock."""
    for part in numbers(root, table):
        found = read(locate(root, table, part), columns)
        yield from zip(*(found[name].to_pylist() for name in columns), strict=True)


def check_output(root: Path) -> None:
    if not numbers(root, "recordings"):
        raise UsageError(f"{root} holds no tables. Give the folder that `tapemill run -o` wrote.")


def outdated(root: Path) -> list[tuple[str, int]]:
    """The table and number of each part in an older format."""
    found = []
    for table in SCHEMAS:
        for part in numbers(root, table):
            with _opened(file := locate(root, table, part)) as parquet:
                found += [(table, part)] if _version(file, parquet) < schemas.FORMAT_VERSION else []
    return found


def write(file: Path, rows: pa.Table, replacing: Path) -> None:
    disk.write_file(file, memoryview(layout.arrange(rows, replacing)))


def uncompacted(root: Path, idle_seconds: float) -> Iterator[tuple[str, int]]:
    """The table and number of each part that holds earlier rows, and has been left for so long."""
    for table in SCHEMAS:
        for part in numbers(root, table):
            with _opened(file := locate(root, table, part)) as parquet:
                status = file.stat()
                gaps = layout.has_gaps(parquet.metadata, status.st_size)
            if gaps and (not idle_seconds or time.time() - status.st_mtime > idle_seconds):
                yield table, part


def check_ours(root: Path) -> None:
    """Refuse tables that a newer tapemill wrote, or whose folders hold somebody else's files."""
    ours: list[Path] = []
    others: list[Path] = []
    for folder in (root / table for table in SCHEMAS):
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
            f"{', '.join(sorted(SCHEMAS))} in {root} for its tables. "
            "Move it away, or choose another output folder."
        )


def check_complete(root: Path) -> None:
    """Refuse a part that some tables lack: its recordings would pass for done without rows."""
    found = {table: set(numbers(root, table)) for table in RECORDING_TABLES}
    for table in RECORDING_TABLES:
        if missing := set().union(*found.values()) - found[table]:
            file = locate(root, table, min(missing))
            raise RunError(f"{file} is missing. {_remedy(file)}")


def _is_ours(file: Path) -> bool:
    if not _NAME.fullmatch(file.name):
        return False
    with _opened(file) as parquet:
        return _version(file, parquet) > 0


def _version(file: Path, parquet: pq.ParquetFile) -> int:
    version = int((parquet.metadata.metadata or {}).get(VERSION_KEY, 0))
    if version > schemas.FORMAT_VERSION:
        raise RunError(
            f"{file} has format version {version}, and this tapemill knows up to "
            f"{schemas.FORMAT_VERSION}. Upgrade tapemill, or choose another output folder."
        )
    return version


@contextmanager
def _opened(file: Path) -> Iterator[pq.ParquetFile]:
    try:
        with pa.OSFile(os.fsencode(file)) as source:  # as bytes, for a name that is not UTF-8
            yield pq.ParquetFile(source, page_checksum_verification=True)
    except (OSError, ValueError, pa.ArrowException) as error:
        cause = str(error).strip().rstrip(".")
        raise RunError(f"{file} is damaged or unreadable: {cause}. {_remedy(file)}") from error


def _remedy(file: Path) -> str:
    if file.parent.name == "runs":
        return "Restore it, or delete it to lose only the statistics of those runs."
    return (
        f"Restore it, or delete {file.name} from each of {', '.join(sorted(RECORDING_TABLES))}, "
        "and the next run transcribes its recordings again."
    )
