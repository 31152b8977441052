"""Brings the derived tables up to date with the rows that they are made from."""

import functools
import itertools
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import pyarrow as pa

from tapemill.configs.errors import TapemillError
from tapemill.configs.options import Options
from tapemill.configs.settings import Settings
from tapemill.derived import DERIVED
from tapemill.store.folder import Store
from tapemill.store.tables import parts
from tapemill.store.tables.parts import Derivation
from tapemill.store.tables.rows import Transcript
from tapemill.store.tables.table import Derive, DerivedTable

_BATCH_SECONDS = 1800  # of audio, between looks at the clock


def check_derivable(out: Path, settings: Settings, load: bool = True) -> None:
    """Refuses a new recipe that cannot be followed, before the folder remembers it."""
    for table in DERIVED:
        if (recipe := table.recipe(settings)) and recipe not in _recipes(out, table):
            parts.check_ours(out, [table.name])
            if load:
                table.load(settings)


def changes_derived_tables(out: Path, settings: Settings, command: Options) -> bool:
    """Says whether a command asks for work on a derived table, which needs no audio."""
    sections = {key.partition(".")[0] for key in command.named()}
    return any(
        any(backlog(out, table, recipe)) if recipe else parts.numbers(out, table.name)
        for table in DERIVED
        for recipe in [table.recipe(settings)]
        if table.name in sections
    )


def derive(store: Store, settings: Settings, deadline: float) -> set[str]:
    """Makes the missing rows, and deletes unwanted tables. Returns the paths that must wait.

    After the `deadline`, it takes only the recordings that this command has written. A table whose
    model cannot be had counts as a failure, and holds up nothing else.
    """
    left = set[str]()
    for table in DERIVED:
        if (recipe := table.recipe(settings)) is None:
            for part in parts.numbers(store.path, table.name):
                store.tables.replace_derived(table.name, part, None)
            continue
        load = functools.cache(functools.partial(table.load, settings))
        try:
            for part, state in backlog(store.path, table, recipe):
                left.update(_fill(store, table, part, state, load, deadline))
        except _UnavailableError as error:
            store.failures[table.name] = str(error)
    return left


def backlog(out: Path, table: DerivedTable, recipe: str) -> Iterator[tuple[int, Derivation]]:
    """Yields each part that is not finished by this recipe, with the paths that it lacks."""
    for part in parts.numbers(out, "recordings"):
        state = parts.derivation(out, table.name, part)
        if state is None or state.recipe != recipe:
            paths = parts.read(out, "recordings", part, ["path"])["path"].to_pylist()
            yield part, Derivation(recipe, paths)
        elif state.pending:
            yield part, state


class _UnavailableError(Exception):
    pass


def _recipes(out: Path, table: DerivedTable) -> Iterator[str]:
    found = (parts.derivation(out, table.name, part) for part in parts.numbers(out, table.name))
    return (each.recipe for each in found if each)


def _fill(
    store: Store,
    table: DerivedTable,
    part: int,
    state: Derivation,
    load: Callable[[], Derive],
    deadline: float,
) -> set[str]:
    """Commits the part with the rows that there is time for. Returns the paths that it lacks."""
    pending, new = set(state.pending), list[pa.Table]()
    urgent = pending & store.tables.written
    for batch in itertools.chain(
        _batches(store.path, part, urgent, float("inf")),
        _batches(store.path, part, pending - urgent, deadline),
    ):
        try:
            new.append(table.to_arrow(load()(batch)))
        except TapemillError as error:
            raise _UnavailableError(error) from error
        pending.difference_update(each.recording.path for each in batch)
    if new or not pending:
        before = parts.derivation(store.path, table.name, part)
        is_kept = before and before.recipe == state.recipe
        kept = parts.read(store.path, table.name, part) if is_kept else table.to_arrow(())
        rows = pa.concat_tables([*new, kept]).sort_by("path")
        store.tables.replace_derived(
            table.name, part, Derivation(state.recipe, sorted(pending)).stamp(rows)
        )
    return pending


def _batches(out: Path, part: int, paths: set[str], deadline: float) -> Iterator[list[Transcript]]:
    if not paths or time.monotonic() >= deadline:
        return
    batch, seconds = list[Transcript](), 0.0
    for each in parts.transcripts_in(out, part, paths):
        batch.append(each)
        if (seconds := seconds + (each.recording.duration or 0)) >= _BATCH_SECONDS:
            yield batch
            batch, seconds = [], 0.0
            if time.monotonic() >= deadline:
                return
    if batch:
        yield batch
