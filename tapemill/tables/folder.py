"""The output folder as its one writer sees it: what is done, and which part new rows go to."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, fields
from pathlib import Path
from types import MappingProxyType
from typing import Self

import filelock
import pyarrow as pa
import pyarrow.compute as pc

from tapemill.configs.errors import BusyError, UsageError
from tapemill.tables import commits, disk, layout, parts, state
from tapemill.tables.schemas import SCHEMAS, RunRow, Status, Transcript, gather, to_arrow

# A commit rewrites whole parts, so these bound its time and memory.
PART_RECORDINGS = 1000
PART_SECONDS = 25 * 3600
PART_RUN_ROWS = 8000
IDLE_SECONDS = 600  # longer than any query that began before a part was replaced

_Contents = Iterator[tuple[str, int, pa.Table]]


@dataclass(frozen=True, slots=True)
class Entry:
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


class OutputFolder:
    """Holds the folder's lock from entering to leaving. For one thread at a time."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._state = path / commits.STATE
        self._entries: dict[str, Entry] = {}
        self._part_of: dict[str, int] = {}
        self._settled = False  # no commit is half done, and the two above agree with the disk

    def __enter__(self) -> Self:
        with ExitStack() as stack, disk.writing(self.path):
            for place in (self.path, *self.path.parents):
                if place.exists() and not place.is_dir():
                    raise UsageError(f"{place} is a file. The output needs a folder: name another.")
            if not self._state.exists():
                parts.check_ours(self.path)  # before leaving anything in somebody else's folder
            self._state.mkdir(parents=True, exist_ok=True)
            try:
                lock = filelock.FileLock(self._state / "lock", timeout=0, thread_local=False)
                stack.enter_context(lock)
            except filelock.Timeout:
                raise BusyError(
                    f"Another run is writing to {self.path}. "
                    "Wait for it to end, or choose another output folder."
                ) from None
            parts.check_ours(self.path)
            self._settled = False
            self._settle()
            self._held = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._held.close()

    def entries(self) -> Mapping[str, Entry]:
        """Every recording by path. The mapping is a view that later commits change."""
        self._settle()
        return MappingProxyType(self._entries)

    def commit(
        self,
        transcripts: Sequence[Transcript] = (),
        runs: Sequence[RunRow] = (),
        touched: Sequence[Entry] = (),
        removed: Sequence[str] = (),
    ) -> None:
        """Store all of this or none of it.

        A transcript replaces every earlier row of its path. A touched entry changes only the
        `source`, `size` and `mtime_ns` of a stored recording. A removed path loses its rows.
        """
        if not (transcripts or runs or touched or removed):
            return
        self._settle()
        placed = self._place({each.recording.path: each for each in transcripts})
        stats: dict[int, dict[str, Entry]] = defaultdict(dict)
        for entry in touched:
            stats[self._part_of[entry.path]][entry.path] = entry
        gone: dict[int, list[str]] = defaultdict(list)
        for path in removed:
            gone[self._part_of[path]].append(path)
        changed = sorted({*placed, *stats, *gone})

        def contents() -> _Contents:
            for part in changed:
                yield from self._rewrite(part, placed.get(part, []), stats[part], gone[part])
            if runs:
                yield from self._append(runs)

        self._settled = False
        commits.commit(self.path, contents())
        for path in removed:
            del self._entries[path], self._part_of[path]
        self._load(changed)
        self._settled = True

    def compact(self, now: bool) -> None:
        """Drop what parts keep of their earlier rows: `now`, or where they are long idle."""
        if now:
            time.sleep(2 * layout.GRACE_SECONDS)
        for table, part in list(parts.uncompacted(self.path, 0 if now else IDLE_SECONDS)):
            commits.commit(self.path, [(table, part, self._stored(table, part))])

    def part(self, path: str) -> int:
        return self._part_of[path]

    def transcripts(self, paths: Collection[str]) -> dict[str, Transcript]:
        """The stored rows of these recordings."""
        found: dict[str, Transcript] = {}
        for part in {self._part_of[path] for path in paths}:
            stored = {table: self._stored(table, part) for table in parts.RECORDING_TABLES}
            found |= {each.recording.path: each for each in gather(stored, paths)}
        return found

    def note(self, name: state.Name, add: Collection[str] = (), drop: Collection[str] = ()) -> None:
        before = state.read(self.path, name)
        after = tuple(value for value in dict.fromkeys([*before, *add]) if value not in drop)
        if after != before:
            state.write(self.path, name, after)

    def _settle(self) -> None:
        """Catch up after a commit that was cut short, in an earlier process or in this one."""
        if self._settled:
            return
        commits.recover(self.path)
        parts.check_complete(self.path)
        for table, part in parts.outdated(self.path):
            commits.commit(self.path, [(table, part, self._stored(table, part))])
        if empty := [table for table in SCHEMAS if not parts.numbers(self.path, table)]:
            commits.commit(self.path, [(table, 0, to_arrow(table, ())) for table in empty])
        self._entries.clear()
        self._part_of.clear()
        self._load(parts.numbers(self.path, "recordings"))
        self._settled = True

    def _load(self, numbers: Sequence[int]) -> None:
        for part in numbers:
            for entry in _entries_of(self.path, part):
                self._entries[entry.path] = entry
                self._part_of[entry.path] = part

    def _place(self, transcripts: Mapping[str, Transcript]) -> dict[int, list[Transcript]]:
        """A known path keeps its part; new ones join the last part until it is full."""
        last = parts.numbers(self.path, "recordings")[-1]
        durations = self._stored("recordings", last, ["duration"])["duration"]
        count, seconds = len(durations), pc.sum(durations, min_count=0).as_py()
        placed = defaultdict(list)
        for path, transcript in transcripts.items():
            if path not in self._part_of:
                if count >= PART_RECORDINGS or seconds >= PART_SECONDS:
                    last, count, seconds = last + 1, 0, 0.0
                count += 1
                seconds += transcript.recording.duration or 0.0
            placed[self._part_of.get(path, last)].append(transcript)
        return placed

    def _rewrite(
        self,
        part: int,
        transcripts: Sequence[Transcript],
        touched: Mapping[str, Entry],
        gone: list[str],
    ) -> _Contents:
        paths = pa.array([each.recording.path for each in transcripts] + gone, pa.string())
        for table in parts.RECORDING_TABLES if len(paths) else ["recordings"]:
            kept = self._stored(table, part)
            kept = kept.filter(pc.invert(pc.is_in(kept["path"], paths)))
            if table == "recordings":
                kept = _restat(kept, touched)
                rows = [each.recording for each in transcripts]
            else:
                rows = [row for each in transcripts for row in getattr(each, table)]
            # The sort is stable, so each recording's rows keep their order.
            yield table, part, pa.concat_tables([to_arrow(table, rows), kept]).sort_by("path")

    def _append(self, runs: Sequence[RunRow]) -> _Contents:
        last = parts.numbers(self.path, "runs")[-1]
        stored, added = self._stored("runs", last), to_arrow("runs", runs)
        if len(stored) >= PART_RUN_ROWS:
            yield "runs", last + 1, added
        else:
            yield "runs", last, pa.concat_tables([stored, added])

    def _stored(self, table: str, part: int, columns: Sequence[str] | None = None) -> pa.Table:
        file = parts.locate(self.path, table, part)
        return parts.read(file, columns) if file.exists() else to_arrow(table, ())


def peek_entries(out: Path) -> dict[str, Entry]:
    """Without the lock, and without creating anything."""
    parts.check_ours(out)
    return {
        entry.path: entry
        for part in parts.numbers(out, "recordings")
        for entry in _entries_of(out, part)
    }


def _entries_of(out: Path, part: int) -> Iterator[Entry]:
    names = [column.name for column in fields(Entry)]
    columns = parts.read(parts.locate(out, "recordings", part), names).to_pydict()
    columns["flags"] = map(tuple, columns["flags"])
    return map(Entry, *(columns[name] for name in names))


def _restat(recordings: pa.Table, touched: Mapping[str, Entry]) -> pa.Table:
    paths = recordings["path"].to_pylist()
    for name in ("source", "size", "mtime_ns"):
        values = [
            getattr(touched[path], name) if path in touched else old
            for path, old in zip(paths, recordings[name].to_pylist(), strict=True)
        ]
        index = recordings.schema.get_field_index(name)
        recordings = recordings.set_column(index, name, pa.array(values, recordings[name].type))
    return recordings
