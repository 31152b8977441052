"""Finds what a monitor should alert on. It takes no lock, so it answers during a run too."""

import contextlib
import os
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from tapemill.configs.errors import TapemillError
from tapemill.configs.values import Tolerance
from tapemill.formatting import format_duration
from tapemill.inputs.paths import S3, on_disk
from tapemill.stages.pipeline import graph
from tapemill.store.catalogue import Catalogue, file_of
from tapemill.store.folder import read_catalogue
from tapemill.store.inputs import InputHistory
from tapemill.store.reconcile import owed
from tapemill.store.redactor import Redactor
from tapemill.store.resolver import Resolver, damage_of
from tapemill.store.tables import corrections, parts
from tapemill.store.tables.folder import is_busy, peek_entries
from tapemill.store.tables.schemas import all_tables


def problems(
    out: Path, max_age: float | None = None, max_failed: Tolerance | None = None
) -> list[str]:
    """Returns a line for all that is damaged, failed, owed or overdue, or would stop a run."""
    if not any(parts.numbers(out, table.name) for table in all_tables()):
        parts.check_output(out)
    found, failed, runs, count = list[str](), dict[str, str](), list[dict[str, Any]](), 0

    @contextlib.contextmanager
    def reported() -> Iterator[None]:
        try:
            yield
        except TapemillError as error:
            found.append(str(error))

    with reported():
        parts.check_complete(out)
    for table, part in (
        (each.name, n) for each in all_tables() for n in parts.numbers(out, each.name)
    ):
        with reported():
            rows = parts.read(out, table, part)  # which verifies every page's checksum
            runs += rows.to_pylist() if table == "runs" else ()
            if table == "recordings":
                count, own = count + len(rows), rows.select(["path", "status", "error"]).to_pylist()
                failed |= {row["path"]: row["error"] for row in own if row["status"] == "failed"}
    was_busy = is_busy(out)
    with reported():
        catalogue = read_catalogue(out, entries := peek_entries(out))
        failed |= {path: each.failure for path, each in catalogue.stored.items() if each.failure}
        found += _damage(catalogue, was_busy)
        with reported():
            _read_named_files(catalogue)
        unfinished = [] if was_busy else list(owed(catalogue, entries, graph()))
        if unfinished and not is_busy(out):  # a command that is at work will finish it
            found += [*unfinished, "The next run finishes what a command has left undone."]
    if not (max_failed and max_failed.allows(len(failed), count)):
        found += (f"Failed: {path}: {cause}" for path, cause in failed.items())
    return list(
        dict.fromkeys([*found, *_of_runs(runs, max_age, bool(max_failed and max_failed.amount))])
    )


def _damage(catalogue: Catalogue, is_changing: bool) -> Iterator[str]:
    for name in catalogue.indexes():
        catalogue.read_index(name)
    for name in sorted(catalogue.damaged):
        yield f"{catalogue.out / file_of(name)} is damaged. Restore it, or let a run mend it."
    for record in () if is_changing else catalogue.records.values():
        if record.damaged and record.state == "stored":
            yield f"{record.path}: {damage_of(catalogue.out)}"
        try:
            if file := catalogue.correction_file(record):
                corrections.read(file)
        except TapemillError as error:
            yield f"{record.path}: {error}"


def _read_named_files(catalogue: Catalogue) -> None:
    """Reads every file that a run without flags would need."""
    resolver, history = Resolver(catalogue), InputHistory(catalogue.folder.inputs)
    Redactor(catalogue).clean_folder(catalogue.folder)
    used = {own for each in catalogue.stored.values() for own in (each.options, each.kept)}
    places = {each.location for each in catalogue.folder.inputs}
    present = (each for each in places if each.startswith(S3) or os.path.lexists(on_disk(each)))
    for options in used.union(map(history.options_for, present)):
        resolver.check(options)


def _of_runs(runs: list[dict[str, Any]], max_age: float | None, may_fail: bool) -> Iterator[str]:
    if runs and runs[-1]["outcome"] == "error":
        yield "The last run ended with an error. Its own output says which."
    outcomes = ("ok", "failed") if may_fail else ("ok",)
    good = [row["ended_at"] for row in runs if row["outcome"] in outcomes]
    if max_age is not None and not good:
        yield "No run has ended well yet. See `tapemill status`."
    elif max_age is not None and (age := (datetime.now(UTC) - max(good)).total_seconds()) > max_age:
        yield f"The last good run ended {format_duration(age)} ago. See `tapemill status`."
