"""The five tables. A row class's fields are its table's columns, in order.

Times are seconds from where a player starts. Any change here raises `FORMAT_VERSION`, and adds
a step to `migrations.py`.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Annotated, Any, Literal, get_type_hints

import pyarrow as pa
import pyarrow.compute as pc

FORMAT_VERSION = 1
VERSION_KEY = b"tapemill.format_version"  # in every file's metadata

Status = Literal["ok", "no_speech", "partial", "failed"]
RegionKind = Literal["speech", "not_speech", "missed", "damaged"]

_TEXT = pa.string()
_INT32 = pa.int32()
_INT64 = pa.int64()
_FLOAT = pa.float64()
_UTC = pa.timestamp("us", tz="UTC")


@dataclass(frozen=True, kw_only=True, slots=True)
class RecordingRow:
    path: Annotated[str, _TEXT]
    result_key: Annotated[str, _TEXT]
    source: Annotated[str, _TEXT]
    size: Annotated[int | None, _INT64] = None
    mtime_ns: Annotated[int | None, _INT64] = None
    content_hash: Annotated[str | None, _TEXT] = None
    status: Annotated[Status, _TEXT]
    error: Annotated[str | None, _TEXT] = None
    # The failure was in reading, not in the content, so a later run tries again.
    retry: Annotated[bool, pa.bool_()] = False
    flags: Annotated[tuple[str, ...], pa.list_(_TEXT)] = ()
    duration: Annotated[float | None, _FLOAT] = None
    speech_seconds: Annotated[float | None, _FLOAT] = None
    codec: Annotated[str | None, _TEXT] = None
    sample_rate: Annotated[int | None, _INT32] = None
    channels: Annotated[int | None, _INT32] = None
    language: Annotated[str | None, _TEXT] = None
    language_probability: Annotated[float | None, _FLOAT] = None
    text: Annotated[str | None, _TEXT] = None
    model: Annotated[str, _TEXT]
    settings: Annotated[str, _TEXT]  # JSON
    metadata: Annotated[Mapping[str, str], pa.map_(_TEXT, _TEXT)] = field(default_factory=dict)
    run_id: Annotated[str, _TEXT]
    processed_at: Annotated[datetime, _UTC]
    tapemill_version: Annotated[str, _TEXT]


@dataclass(frozen=True, kw_only=True, slots=True)
class SegmentRow:
    path: Annotated[str, _TEXT]
    result_key: Annotated[str, _TEXT]
    channel: Annotated[int, _INT32]
    speaker: Annotated[str | None, _TEXT] = None
    segment: Annotated[int, _INT32]
    start_time: Annotated[float, _FLOAT]
    end_time: Annotated[float, _FLOAT]
    text: Annotated[str, _TEXT]
    language: Annotated[str, _TEXT]
    tokens: Annotated[tuple[int, ...], pa.list_(_INT32)]
    avg_logprob: Annotated[float, _FLOAT]
    no_speech_prob: Annotated[float, _FLOAT]
    compression_ratio: Annotated[float, _FLOAT]
    temperature: Annotated[float, _FLOAT]
    flags: Annotated[tuple[str, ...], pa.list_(_TEXT)] = ()


@dataclass(frozen=True, kw_only=True, slots=True)
class WordRow:
    path: Annotated[str, _TEXT]
    result_key: Annotated[str, _TEXT]
    channel: Annotated[int, _INT32]
    speaker: Annotated[str | None, _TEXT] = None
    segment: Annotated[int, _INT32]
    word_index: Annotated[int, _INT32]
    start_time: Annotated[float, _FLOAT]
    end_time: Annotated[float, _FLOAT]
    word: Annotated[str, _TEXT]
    term: Annotated[str, _TEXT]
    probability: Annotated[float, _FLOAT]


@dataclass(frozen=True, kw_only=True, slots=True)
class RegionRow:
    path: Annotated[str, _TEXT]
    result_key: Annotated[str, _TEXT]
    channel: Annotated[int, _INT32]
    start_time: Annotated[float, _FLOAT]
    end_time: Annotated[float, _FLOAT]
    kind: Annotated[RegionKind, _TEXT]


@dataclass(frozen=True, kw_only=True, slots=True)
class RunRow:
    run_id: Annotated[str, _TEXT]
    started_at: Annotated[datetime, _UTC]
    stage: Annotated[str, _TEXT]
    computed: Annotated[int, _INT64]
    reused: Annotated[int, _INT64]
    seconds: Annotated[float, _FLOAT]
    tokens: Annotated[int | None, _INT64] = None
    target_passes: Annotated[int | None, _INT64] = None
    drafted_tokens: Annotated[int | None, _INT64] = None
    accepted_tokens: Annotated[int | None, _INT64] = None
    fallbacks: Annotated[int | None, _INT64] = None


@dataclass(frozen=True, slots=True)
class Transcript:
    """Every row of one recording."""

    recording: RecordingRow
    segments: tuple[SegmentRow, ...] = ()
    words: tuple[WordRow, ...] = ()
    regions: tuple[RegionRow, ...] = ()


def _schema(row: type[Any]) -> pa.Schema:
    hints = get_type_hints(row, include_extras=True)
    columns = [(column.name, hints[column.name].__metadata__[0]) for column in fields(row)]
    return pa.schema(columns, metadata={VERSION_KEY: str(FORMAT_VERSION)})


# In the order in which a commit publishes them: `recordings` says what is done, so it comes last.
_ROWS: Mapping[str, type[Any]] = {
    "segments": SegmentRow,
    "words": WordRow,
    "regions": RegionRow,
    "runs": RunRow,
    "recordings": RecordingRow,
}
SCHEMAS: Mapping[str, pa.Schema] = {table: _schema(row) for table, row in _ROWS.items()}


def from_arrow(table: str, rows: pa.Table) -> list[Any]:
    def frozen(row: Mapping[str, Any]) -> dict[str, Any]:
        return {name: tuple(cell) if isinstance(cell, list) else cell for name, cell in row.items()}

    return [_ROWS[table](**frozen(row)) for row in rows.to_pylist(maps_as_pydicts="lossy")]


def gather(tables: Mapping[str, pa.Table], paths: Iterable[str]) -> list[Transcript]:
    """These recordings, from one part of each table."""
    wanted, found = pa.array(list(paths), _TEXT), defaultdict(list)

    def rows(table: str) -> list[Any]:
        return from_arrow(table, tables[table].filter(pc.is_in(tables[table]["path"], wanted)))

    for table in ("segments", "words", "regions"):
        for row in rows(table):
            # By key too: during a run, these tables can be ahead of `recordings`.
            found[table, row.path, row.result_key].append(row)
    return [
        Transcript(
            row,
            segments=tuple(found["segments", row.path, row.result_key]),
            words=tuple(found["words", row.path, row.result_key]),
            regions=tuple(found["regions", row.path, row.result_key]),
        )
        for row in rows("recordings")
    ]


def to_arrow(table: str, rows: Iterable[object]) -> pa.Table:
    schema = SCHEMAS[table]
    listed = list(rows)
    return pa.table({name: [getattr(row, name) for row in listed] for name in schema.names}, schema)
