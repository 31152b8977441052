"""The rows of the tables. A row class's fields are its table's columns, in order.

Times are seconds from where a player starts.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from datetime import datetime
from typing import Annotated, Any, Literal

import pyarrow as pa
import pyarrow.compute as pc

from tapemill.store.tables.table import Added, ReadTable
from tapemill.text.turns import Turn

Status = Literal["ok", "no_speech", "partial", "failed"]
Outcome = Literal["ok", "failed", "stopped", "error"]
RegionKind = Literal["speech", "not_speech", "missed", "damaged", "redacted"]
CURATED = frozenset(["corrected", "redacted"])  # flags that are no reason to check a recording
LOW_CONFIDENCE = 0.7  # a mean probability of words, under which a text wants checking

_TEXT = pa.string()
_INT32 = pa.int32()
_INT64 = pa.int64()
_FLOAT = pa.float64()
_UTC = pa.timestamp("us", tz="UTC")


def _mean_word_probabilities(recordings: pa.Table, read: ReadTable) -> pa.Array:
    means = read("words").group_by("path").aggregate([("probability", "mean")])
    return means["probability_mean"].take(pc.index_in(recordings["path"], means["path"]))


def _models_of_recordings(segments: pa.Table, read: ReadTable) -> pa.Array:
    rows = read("recordings").select(["path", "model", "flags"]).to_pylist()
    models = {row["path"]: row["model"] for row in rows if "corrected" not in row["flags"]}
    return pa.array(list(map(models.get, segments["path"].to_pylist())), _TEXT)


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
    confidence: Annotated[float | None, _FLOAT, Added(2, _mean_word_probabilities)] = None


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
    model: Annotated[str | None, _TEXT, Added(4, _models_of_recordings)] = None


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
class TurnRow:
    path: Annotated[str, _TEXT]
    result_key: Annotated[str, _TEXT]
    channel: Annotated[int, _INT32]
    speaker: Annotated[str | None, _TEXT] = None
    start_time: Annotated[float, _FLOAT]
    end_time: Annotated[float, _FLOAT]


def turn_rows(path: str, result_key: str, turns: Iterable[Turn]) -> Iterator[TurnRow]:
    for turn in turns:
        yield TurnRow(
            path=path,
            result_key=result_key,
            channel=turn.channel,
            speaker=turn.speaker,
            start_time=turn.start,
            end_time=turn.end,
        )


@dataclass(frozen=True, kw_only=True, slots=True)
class PassageRow:
    path: Annotated[str, _TEXT]
    result_key: Annotated[str, _TEXT]
    channel: Annotated[int, _INT32]
    start_time: Annotated[float, _FLOAT]
    end_time: Annotated[float, _FLOAT]
    text: Annotated[str, _TEXT]
    embedding: Annotated[Iterable[float], pa.list_(pa.float32())]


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
    ended_at: Annotated[datetime | None, _UTC, Added(3)] = None
    outcome: Annotated[Outcome | None, _TEXT, Added(3)] = None
    # These three are the whole run's. They give later dry runs its speed.
    model: Annotated[str | None, _TEXT, Added(4)] = None
    audio_seconds: Annotated[float | None, _FLOAT, Added(4)] = None
    compile_seconds: Annotated[float | None, _FLOAT, Added(4)] = None


@dataclass(frozen=True, slots=True)
class Transcript:
    """Every row of one recording."""

    recording: RecordingRow
    segments: tuple[SegmentRow, ...] = ()
    words: tuple[WordRow, ...] = ()
    regions: tuple[RegionRow, ...] = ()
    turns: tuple[TurnRow, ...] = ()

    @classmethod
    def from_tables(cls, tables: Mapping[str, Iterable[Any]]) -> "Transcript":
        (recording,) = tables["recordings"]
        return cls(recording, *(tuple(tables[each.name]) for each in fields(cls)[1:]))

    def relabelled(self, **labels: str) -> "Transcript":
        """Returns the rows under another `path` or `result_key`."""
        tables = self.by_table().items()
        return self.from_tables({n: [replace(row, **labels) for row in rows] for n, rows in tables})

    def by_table(self) -> Mapping[str, tuple[Any, ...]]:
        return {
            "recordings": (self.recording,),
            "segments": self.segments,
            "words": self.words,
            "regions": self.regions,
            "turns": self.turns,
        }
