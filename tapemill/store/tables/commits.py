"""Replaces several parts and other files together, so that a kill leaves all of them or none.

They are written to `staging`. Renaming that to `ready` is the commit. Each file is then moved
into its place, by this run or else by the next.
"""

import json
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

import pyarrow as pa

from tapemill import disk
from tapemill.store.tables import parts
from tapemill.store.tables.schemas import all_tables

STATE = ".tapemill"
SCRATCH = f"{STATE}/scratch"  # for files that matter only until their command commits or dies

Files = Mapping[str, bytes | None]  # by their paths below the output folder; None deletes one

_PLACES = "files.json"  # the paths of a commit's other files, which are staged under numbers


def commit(
    root: Path,
    contents: Iterable[tuple[str, int, pa.Table]],
    settled: bool = False,
    files: Files | None = None,
) -> None:
    """Replaces each (table, part) with its rows. Call `recover` after a commit that raised."""
    staging = root / STATE / "staging"
    with disk.writing(staging):
        try:
            for table, part, rows in contents:
                (staging / table).mkdir(parents=True, exist_ok=True)
                old = parts.locate(root, table, part)
                parts.write(parts.locate(staging, table, part), rows, old, settled)
            if files:
                _stage(staging / "files", files)
            for folder in (*staging.iterdir(), staging):
                disk.sync_folder(folder)
            disk.rename(staging, root / STATE / "ready")
        finally:
            shutil.rmtree(staging, ignore_errors=True)  # gives a full disk its space back
        _move_in(root)


def recover(root: Path) -> None:
    """Finishes a commit that was ready, and drops one that was not."""
    with disk.writing(root / STATE):
        if disk.exists(root / STATE / "ready"):
            parts.check_ours(root / STATE / "ready")
            _move_in(root)
        for folder in (root / STATE / "staging", root / SCRATCH):
            if disk.exists(folder):
                shutil.rmtree(folder)


def is_unfinished(root: Path) -> bool:
    """Says whether `recover` has anything to do."""
    return any(disk.exists(root / name) for name in (f"{STATE}/ready", f"{STATE}/staging", SCRATCH))


def table_order() -> list[str]:
    """Returns the tables' names with `recordings` last, as that says what is done."""
    return sorted((table.name for table in all_tables()), key="recordings".__eq__)


def _stage(folder: Path, files: Files) -> None:
    folder.mkdir(parents=True)
    for number, content in enumerate(files.values()):
        if content is not None:
            disk.write_file(folder / str(number), content)
    places = [[name, content is not None] for name, content in files.items()]
    disk.write_file(folder / _PLACES, json.dumps(places).encode())


def _move_in(root: Path) -> None:
    ready = root / STATE / "ready"
    if disk.exists(places := ready / "files" / _PLACES):
        for number, (name, is_written) in enumerate(json.loads(places.read_bytes())):
            if not is_written:
                (root / name).unlink(missing_ok=True)
            elif disk.exists(staged := places.with_name(str(number))):
                (root / name).parent.mkdir(exist_ok=True)
                disk.rename(staged, root / name)
    for table in table_order():
        for part in parts.numbers(ready, table):
            (root / table).mkdir(exist_ok=True)
            disk.rename(parts.locate(ready, table, part), parts.locate(root, table, part))
    disk.sync_folder(root)
    shutil.rmtree(ready)
