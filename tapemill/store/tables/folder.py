"""The writer of an output folder. It knows what is done, and which part new rows go to."""

import errno
import fcntl
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path
from types import MappingProxyType
from typing import NamedTuple, Self

import filelock
import pyarrow as pa
import pyarrow.compute as pc

from tapemill import disk
from tapemill.configs.errors import BusyError, RunError, UsageError
from tapemill.derived import DERIVED
from tapemill.store.tables import commits, layout, parts
from tapemill.store.tables.rows import RecordingRow, RunRow, Status, Transcript
from tapemill.store.tables.schemas import (
    TABLES,
    find_table,
    gather,
    recording_tables,
)

# A commit rewrites whole parts, so these bound its time and memory.
PART_RECORDINGS = 1000
PART_SECONDS = 25 * 3600
PART_RUN_ROWS = 8000
IDLE_SECONDS = 600  # longer than any query that began before a part was replaced
_LOCK_WAIT = 0.5  # seconds; `is_busy` holds the lock for a moment
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.ENOTSUP)

_Contents = Iterator[tuple[str, int, pa.Table]]


class RecordingEntry(NamedTuple):
    """The columns of `recordings` that decide whether a recording needs work."""

    path: str
    source: str
    size: int | None
    mtime_ns: int | None
    content_hash: str | None
    result_key: str
    status: Status
    retry: bool
    duration: float | None
    flags: Sequence[str] = ()
    run_id: str = ""  # these sort by time

    @classmethod
    def of(cls, row: RecordingRow) -> Self:
        return cls(*(getattr(row, name) for name in cls._fields))


class OutputFolder:
    """Holds the folder's lock from entering to leaving. Use it from one thread at a time."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._state = path / commits.STATE
        self._entries: dict[str, RecordingEntry] = {}
        self._part_of: dict[str, int] = {}
        self._changed: set[int] = set()  # the parts that this writer has committed to
        self.written: set[str] = set()  # the paths that this writer has given new rows
        self._loaded = False  # no commit is half done, and the two above agree with the disk

    def __enter__(self) -> Self:
        with ExitStack() as stack, disk.writing(self.path):
            for place in (self.path, *self.path.parents):
                if place.exists() and not place.is_dir():
                    raise UsageError(f"{place} is a file. The output needs a folder: name another.")
            if not self._state.exists():
                parts.check_ours(self.path)  # before leaving anything in somebody else's folder
            self._state.mkdir(parents=True, exist_ok=True)
            try:
                lock = filelock.FileLock(
                    self._state / "lock", timeout=_LOCK_WAIT, thread_local=False
                )
                stack.enter_context(lock)
            except filelock.Timeout:
                raise BusyError(
                    f"Another run is writing to {self.path}. "
                    "Wait for it to end, or choose another output folder."
                ) from None
            except (OSError, NotImplementedError) as error:
                if getattr(error, "errno", errno.ENOSYS) not in _NO_LOCKS:
                    raise
                raise RunError(
                    f"{self.path} is on a file system without locks, so a second run could damage "
                    "it. Turn locking on for that share, or choose a local output folder."
                ) from error
            parts.check_ours(self.path)
            self._loaded = False
            self._recover()
            self._held = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._held.close()

    def entries(self) -> Mapping[str, RecordingEntry]:
        """Returns every recording by its path, as a view that later commits change."""
        self._recover()
        return MappingProxyType(self._entries)

    def commit(
        self,
        transcripts: Sequence[Transcript] = (),
        runs: Sequence[RunRow] = (),
        moved: Mapping[str, RecordingEntry] = MappingProxyType({}),
        removed: Sequence[str] = (),
        files: commits.Files | None = None,
    ) -> None:
        """Stores all of this or none of it.

        A transcript replaces every earlier row of its path. `moved` gives stored recordings, by
        their present paths, a new `path`, `source`, `size` and `mtime_ns`. A removed path loses
        its rows.
        """
        if not (transcripts or runs or moved or removed or files):
            return
        self._recover()
        placed = self._assign_parts({each.recording.path: each for each in transcripts})
        stats: dict[int, dict[str, RecordingEntry]] = defaultdict(dict)
        for path, entry in moved.items():
            stats[self._part_of[path]][path] = entry
        gone: dict[int, list[str]] = defaultdict(list)
        for path in removed:
            gone[self._part_of[path]].append(path)
        changed = sorted({*placed, *stats, *gone})

        def contents() -> _Contents:
            for part in changed:
                yield from self._rewrite(part, placed.get(part, []), stats[part], gone[part])
            if runs:
                yield from self._append(runs)

        self._loaded = False
        commits.commit(self.path, contents(), files=files)
        for path in (*removed, *moved):
            del self._entries[path], self._part_of[path]
        self._load(changed)
        self._changed.update(changed)
        self.written.update(each.recording.path for each in transcripts)
        self._loaded = True

    def replace_derived(self, table: str, part: int, rows: pa.Table | None) -> None:
        """Commits a derived table's part, or with None deletes it."""
        self._recover()
        self._loaded = False
        if rows is None:
            self._delete_derived(table, part)
        else:
            commits.commit(self.path, [(table, part, rows)])
        self._loaded = True

    def _delete_derived(self, table: str, part: int) -> None:
        with disk.writing(folder := self.path / table):
            parts.locate(self.path, table, part).unlink()
            if not disk.names(folder):
                folder.rmdir()

    def compact(self, now: bool) -> None:
        """Drops the bytes of replaced rows from idle parts, or with `now` from all parts.

        The first rewrite leaves a second copy of the current rows for readers, and the next none.
        A part that this writer changed is not idle, or a long run would write every part twice.
        """
        for _ in range(2 if now else 1):
            with disk.writing(self._state):
                clock = disk.now(self._state)
            due = defaultdict(list)
            for table, part, written in parts.uncompacted(self.path):
                if now or not (part in self._changed or 0 <= clock - written <= IDLE_SECONDS):
                    due[part].append(table)
            time.sleep(layout.GRACE_SECONDS if now and due else 0)
            for part, tables in due.items():
                stored = ((table, part, self._stored(table, part)) for table in tables)
                commits.commit(self.path, stored, settled=True)

    def part(self, path: str) -> int | None:
        """Returns the number of the part that holds a recording, if it has rows."""
        return self._part_of.get(path)

    def filling(self) -> int:
        """Returns the number of recordings in the part that the next new one would go to."""
        _, count, seconds = self._last_part()
        return 0 if _is_full(count, seconds) else count

    def transcripts(self, paths: Collection[str]) -> dict[str, Transcript]:
        """Returns the stored rows of these recordings, by path."""
        found: dict[str, Transcript] = {}
        for part in {self._part_of[path] for path in paths}:
            stored = {table: self._stored(table, part) for table in recording_tables()}
            found |= {each.recording.path: each for each in gather(stored, paths)}
        return found

    def _recover(self) -> None:
        """Finishes any commit that was cut short, migrates older parts and loads the entries."""
        if self._loaded:
            return
        commits.recover(self.path)
        parts.check_complete(self.path)
        for table in (each.name for each in DERIVED):  # a person may have deleted a damaged part
            for part in {*parts.numbers(self.path, table)} - {
                *parts.numbers(self.path, "recordings")
            }:
                self._delete_derived(table, part)
        for group in parts.outdated(self.path):
            commits.commit(self.path, ((*each, parts.read(self.path, *each)) for each in group))
        if empty := [table for table in TABLES if not parts.numbers(self.path, table.name)]:
            commits.commit(self.path, [(table.name, 0, table.to_arrow(())) for table in empty])
        self._entries.clear()
        self._part_of.clear()
        self._load(parts.numbers(self.path, "recordings"))
        self._loaded = True

    def _load(self, numbers: Sequence[int]) -> None:
        for part in numbers:
            for entry in _entries_of(self.path, part):
                self._entries[entry.path] = entry
                self._part_of[entry.path] = part

    def _assign_parts(self, transcripts: Mapping[str, Transcript]) -> dict[int, list[Transcript]]:
        """Groups transcripts by part. A known path keeps its part; new ones fill the last."""
        last, count, seconds = self._last_part() if transcripts else (0, 0, 0.0)
        placed = defaultdict(list)
        for path, transcript in transcripts.items():
            if path not in self._part_of:
                if _is_full(count, seconds):
                    last, count, seconds = last + 1, 0, 0.0
                count += 1
                seconds += transcript.recording.duration or 0.0
            placed[self._part_of.get(path, last)].append(transcript)
        return placed

    def _last_part(self) -> tuple[int, int, float]:
        """Returns its number, and how many recordings and seconds of audio it holds."""
        last = parts.numbers(self.path, "recordings")[-1]
        durations = self._stored("recordings", last, ["duration"])["duration"]
        return last, len(durations), pc.sum(durations, min_count=0).as_py()

    def _rewrite(
        self,
        part: int,
        transcripts: Sequence[Transcript],
        moved: Mapping[str, RecordingEntry],
        gone: list[str],
    ) -> _Contents:
        paths = pa.array([each.recording.path for each in transcripts] + gone, pa.string())
        renamed = {path: entry.path for path, entry in moved.items() if entry.path != path}
        for table in recording_tables() if len(paths) or renamed else ["recordings"]:
            kept = self._stored(table, part)
            kept = kept.filter(pc.invert(pc.is_in(kept["path"], paths)))
            if table == "recordings":
                for name in ("source", "size", "mtime_ns", "run_id"):
                    kept = _updated(kept, name, {p: getattr(e, name) for p, e in moved.items()})
                kept = _updated(kept, "processed_at", dict.fromkeys(renamed, datetime.now(UTC)))
            kept = _updated(kept, "path", renamed)
            new = find_table(table).to_arrow(
                row for each in transcripts for row in each.by_table()[table]
            )
            # The sort is stable, so each recording's rows keep their order.
            yield table, part, pa.concat_tables([new, kept]).sort_by("path")
        for table in (each.name for each in DERIVED if len(paths) or renamed):
            if state := parts.derivation(self.path, table, part):
                kept = self._stored(table, part).filter(~pc.field("path").isin(paths))
                waiting = {renamed.get(path, path) for path in set(state.pending) - set(gone)}
                waiting.update(each.recording.path for each in transcripts)
                rows = _updated(kept, "path", renamed).sort_by("path")
                yield table, part, state._replace(pending=sorted(waiting)).stamp(rows)

    def _append(self, runs: Sequence[RunRow]) -> _Contents:
        last = parts.numbers(self.path, "runs")[-1]
        stored, added = self._stored("runs", last), find_table("runs").to_arrow(runs)
        # A run that fails after its rows were stored, as in publishing, stores them again.
        earlier = stored.filter(pc.field("run_id") != runs[0].run_id)
        if len(earlier) == len(stored) >= PART_RUN_ROWS:
            yield "runs", last + 1, added
        else:
            yield "runs", last, pa.concat_tables([earlier, added])

    def _stored(self, table: str, part: int, columns: Sequence[str] | None = None) -> pa.Table:
        if not disk.exists(parts.locate(self.path, table, part)):
            return find_table(table).to_arrow(())
        return parts.read(self.path, table, part, columns)


def peek_entries(out: Path) -> dict[str, RecordingEntry]:
    """Returns every recording by its path, without taking the lock or creating anything."""
    parts.check_ours(out)
    return {
        entry.path: entry
        for part in parts.numbers(out, "recordings")
        for entry in _entries_of(out, part)
    }


def is_busy(out: Path) -> bool:
    """Says whether a command is writing to the folder just now."""
    try:
        with (out / commits.STATE / "lock").open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _is_full(recordings: int, seconds: float) -> bool:
    return recordings >= PART_RECORDINGS or seconds >= PART_SECONDS


def _entries_of(out: Path, part: int) -> Iterator[RecordingEntry]:
    names = RecordingEntry._fields
    columns = parts.read(out, "recordings", part, names).to_pydict()
    columns["flags"] = map(tuple, columns["flags"])
    return map(RecordingEntry, *(columns[name] for name in names))


def _updated(rows: pa.Table, name: str, values: Mapping[str, object]) -> pa.Table:
    """Returns the rows with new values in one column, which are given by path."""
    if not values:
        return rows
    places = pc.index_in(rows["path"], pa.array(list(values), pa.string()))
    new = pa.array(list(values.values()), rows[name].type).take(places)
    column = pc.if_else(pc.is_valid(places), new, rows[name])
    return rows.set_column(rows.schema.get_field_index(name), name, column)
