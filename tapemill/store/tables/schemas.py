"""The tables of an output folder.

A new table or column names the format version that brings it, and older folders are migrated from
that alone.
"""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tapemill.derived import DERIVED
from tapemill.store.tables.rows import (
    RecordingRow,
    RegionRow,
    RunRow,
    SegmentRow,
    Transcript,
    TurnRow,
    WordRow,
    turn_rows,
)
from tapemill.store.tables.table import ReadTable, Table
from tapemill.text.turns import Turn, join_turns


def _turns_of_channels(read: ReadTable) -> Iterator[TurnRow]:
    """Derives turns from the words of the recordings whose channels were split or named."""
    spoken: dict[tuple[str, str], list[Turn]] = {}
    for row in read("recordings").to_pylist():
        settings = json.loads(row["settings"])
        names, channels = len(settings.get("audio.channel_names", ())), row["channels"] or 0
        split = settings.get("audio.channels") == "split" and channels > 1
        if names <= channels - ("duplicate_channel" in row["flags"]) and (names or split):
            spoken[row["path"], row["result_key"]] = []
    columns = ["path", "result_key", "start_time", "end_time", "channel", "speaker"]
    for table in ("words", "segments"):  # segments serve where there are no word times
        if wanted := [path for (path, _), own in spoken.items() if not own]:
            rows = read(table).select(columns).filter(pc.field("path").isin(wanted))
            for path, key, *turn in zip(*rows.to_pydict().values(), strict=True):
                spoken.setdefault((path, key), []).append(Turn(*turn))
    for (path, key), own in spoken.items():
        yield from turn_rows(path, key, join_turns(own))


TABLES = [
    Table("recordings", RecordingRow),
    Table("segments", SegmentRow),
    Table("words", WordRow),
    Table("regions", RegionRow),
    Table("turns", TurnRow, since=3, backfill=_turns_of_channels),
    Table("runs", RunRow),
]


def all_tables() -> list[Table]:
    return [*TABLES, *DERIVED]


def format_version() -> int:
    return max(table.version for table in all_tables())


def find_table(name: str) -> Table:
    return {table.name: table for table in all_tables()}[name]


def recording_tables() -> list[str]:
    """Returns the names of the tables that hold a transcript's rows."""
    return [table.name for table in TABLES if table.by_recording]


def gather(tables: Mapping[str, pa.Table], paths: Iterable[str]) -> list[Transcript]:
    """Returns the transcripts of these recordings, from one part of each table."""
    wanted = pa.array(list(paths), pa.string())
    # By key too: during a run, the other tables can be ahead of `recordings`.
    found: dict[tuple[str, str], dict[str, list[Any]]] = defaultdict(
        lambda: {name: [] for name in tables}
    )
    for name, rows in tables.items():
        for row in find_table(name).from_arrow(rows.filter(pc.is_in(rows["path"], wanted))):
            found[row.path, row.result_key][name].append(row)
    return [Transcript.from_tables(own) for own in found.values() if own["recordings"]]
