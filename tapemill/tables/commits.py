"""Replaces several parts together, so that a kill at any step leaves all of them or none.

Parts are written to `staging`. Renaming that to `ready` is the commit. Each file is then moved
into its table, by this run or else by the next.
"""

import shutil
from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa

from tapemill.tables import disk, parts
from tapemill.tables.schemas import TABLES

STATE = ".tapemill"


def commit(
    root: Path, contents: Iterable[tuple[str, int, pa.Table]], settled: bool = False
) -> None:
    """Replaces each (table, part) with its rows. Call `recover` after a commit that raised."""
    staging = root / STATE / "staging"
    with disk.writing(staging):
        try:
            for table, part, rows in contents:
                (staging / table).mkdir(parents=True, exist_ok=True)
                old = parts.locate(root, table, part)
                parts.write(parts.locate(staging, table, part), rows, old, settled)
            for folder in (*staging.iterdir(), staging):
                disk.sync_folder(folder)
            disk.rename(staging, root / STATE / "ready")
        finally:
            shutil.rmtree(staging, ignore_errors=True)  # gives a full disk its space back
        _publish(root)


def recover(root: Path) -> None:
    """Finishes a commit that was ready, and drops one that was not."""
    with disk.writing(root / STATE):
        if disk.exists(root / STATE / "ready"):
            parts.check_ours(root / STATE / "ready")
            _publish(root)
        if disk.exists(root / STATE / "staging"):
            shutil.rmtree(root / STATE / "staging")


def _publish(root: Path) -> None:
    ready = root / STATE / "ready"
    # `recordings` says what is done, and in which format, so it comes last.
    for table in sorted((table.name for table in TABLES), key=lambda name: name == "recordings"):
        (root / table).mkdir(exist_ok=True)
        for part in parts.numbers(ready, table):
            disk.rename(parts.locate(ready, table, part), parts.locate(root, table, part))
    disk.sync_folder(root)
    shutil.rmtree(ready)
