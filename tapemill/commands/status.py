"""What an output folder holds. It takes no lock, so it answers during a run too."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

from tapemill.inputs.paths import printable
from tapemill.store.file_names import edited_files
from tapemill.store.folder import read_catalogue
from tapemill.store.publication import Publication
from tapemill.store.tables import parts
from tapemill.store.tables.folder import is_busy
from tapemill.store.tables.rows import CURATED, Outcome, Status

_RUNS = 5


@dataclass(frozen=True)
class FailedRecording:
    path: str
    error: str
    retry: bool


@dataclass(frozen=True)
class FlaggedRecording:
    path: str
    flags: list[str]
    confidence: float | None


@dataclass(frozen=True)
class PastRun:
    run_id: str
    started_at: str  # ISO 8601
    ended_at: str | None  # None, like the outcome, for a run from before format version 3
    outcome: Outcome | None
    stages: list[dict[str, Any]]  # its rows of `runs`


@dataclass(frozen=True)
class FolderStatus:
    format_version: int
    recordings: int
    hours: float
    statuses: dict[str, int]
    failed: list[FailedRecording]
    flagged: list[FlaggedRecording]  # the least confident first
    forgotten: list[str]
    runs: list[PastRun]  # the latest first
    corrected: list[str]
    edited: list[str]  # files in `transcripts` that `correct` has not taken in
    unpublished: list[str]  # a sentence, if the published copy is behind


def status(out: Path) -> FolderStatus:
    parts.check_output(out)
    counts = Counter(dict.fromkeys(get_args(Status), 0))
    seconds, failed, flagged, corrected = 0.0, [], [], []
    columns = ["path", "status", "duration", "error", "retry", "flags", "confidence"]
    for path, outcome, duration, error, retry, flags, confidence in sorted(
        parts.rows(out, "recordings", columns), key=lambda row: row[0]
    ):
        counts[outcome] += 1
        seconds += duration or 0
        failed += [FailedRecording(path, error, retry)] if outcome == "failed" else []
        flagged += [FlaggedRecording(path, flags, confidence)] if set(flags) - CURATED else []
        corrected += [path] if "corrected" in flags else []
    flagged.sort(key=lambda each: each.confidence or 0)
    runs: dict[str, PastRun] = {}
    for part in parts.numbers(out, "runs")[-2:]:
        for row in parts.read(out, "runs", part).to_pylist():
            run_id, started = row.pop("run_id"), row.pop("started_at").isoformat(timespec="seconds")
            ended, outcome = row.pop("ended_at"), row.pop("outcome")
            ended = ended and ended.isoformat(timespec="seconds")
            runs.setdefault(run_id, PastRun(run_id, started, ended, outcome, [])).stages.append(row)
    catalogue = read_catalogue(out)
    forgotten = (each for each in catalogue.records.values() if each.state == "forgotten")
    unpublished = [] if is_busy(out) else Publication(catalogue).problems()
    return FolderStatus(
        min(parts.stored_version(out, "recordings", n) for n in parts.numbers(out, "recordings")),
        counts.total(),
        seconds / 3600,
        dict(counts),
        failed,
        flagged,
        list(dict.fromkeys(each.path for each in forgotten)),
        list(runs.values())[::-1][:_RUNS],
        corrected,
        [printable(file.relative_to(out)) for file, _ in edited_files(catalogue)],
        list(unpublished),
    )
