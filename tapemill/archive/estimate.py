"""Estimates the time and the disk that planned work takes, from a folder's earlier runs."""

import itertools
import operator
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

from tapemill.archive.dry_run import PlannedRecording
from tapemill.configs.settings import Settings
from tapemill.runtime.summary import Plan
from tapemill.store.folder import Entries
from tapemill.store.tables import parts
from tapemill.store.tables.schemas import all_tables
from tapemill.threads import available_cores

# Without earlier runs, these rough figures serve: the seconds of one core with AVX2 for a second of
# talk. The model's own stages are given for small, and scale with the model's size.
_USUAL = {"audio": 0.003, "segmentation": 0.005, "embeddings": 0.015, "export": 0.0003}
_OF_SMALL = {"encode": 0.055, "decode": 0.025, "align": 0.003}
_SIZES = {
    "tiny": 0.15,
    "base": 0.35,
    "small": 1,
    "parakeet": 1.3,
    "turbo": 4,
    "medium": 3,
    "large": 6,
}
_USUAL_WEIGHT = 30  # seconds of audio that they count for, beside those of earlier runs
_RECENT = 20  # runs
_START_SECONDS = 8
_OUTPUT_BYTES, _CACHE_BYTES = 200, 150_000  # for a second of audio
_ENOUGH_AUDIO = 600  # seconds; in less, a folder's size is mostly that of empty tables


def estimate(
    out: Path, entries: Entries, settings: Settings, planned: Sequence[PlannedRecording]
) -> tuple[Plan, bool]:
    """Returns the plan, and whether earlier runs with its models have informed its time."""
    spent, heard = _earlier_work(out)
    work, cores = Counter[tuple[str, str]](), settings.engine.threads or available_cores()
    for each in planned:
        work.update({(each.model, stage): round(each.seconds or 0) for stage in each.stages})
    seconds = sum(
        audio * (spent[key] + _USUAL_WEIGHT * _usual(*key) / cores) / (heard[key] + _USUAL_WEIGHT)
        for key, audio in work.items()
    )
    new = sum(each.seconds or 0 for each in planned if each.path not in entries)
    cached = _CACHE_BYTES * sum(audio for (_, stage), audio in work.items() if stage == "encode")
    plan = Plan(
        {each.path: tuple(each.stages) for each in planned},
        sum(each.seconds or 0 for each in planned),
        _START_SECONDS + seconds,
        round(new * _output_bytes(out, entries)) if new else 0,
        cached if settings.cache.limit is None else min(cached, int(settings.cache.limit)),
    )
    return plan, any(heard[key] for key in work)


def _usual(model: str, stage: str) -> float:
    size = next((size for name, size in _SIZES.items() if name in model.lower()), 1)
    return _USUAL.get(stage, size * _OF_SMALL.get(stage, 0))


def _earlier_work(out: Path) -> list[defaultdict[tuple[str, str], float]]:
    """Returns the seconds that each model's stages took, and those of the audio they computed."""
    columns = ["run_id", "model", "audio_seconds", "compile_seconds"]
    rows = parts.rows(out, "runs", [*columns, "stage", "computed", "reused", "seconds"])
    grouped = itertools.groupby(rows, operator.itemgetter(slice(len(columns))))
    runs = [(run, [row[len(run) :] for row in own]) for run, own in grouped if all(run[1:3])]
    spent, heard = (defaultdict[tuple[str, str], float](float) for _ in range(2))
    for (_, model, audio, compiling), stages in runs[-_RECENT:]:
        working = max(1 - compiling / sum(seconds for *_, seconds in stages), 0)
        # A recording's stage counts the recordings that were done already as reused.
        _, exported, skipped, _ = stages[-1]
        for stage, computed, reused, seconds in stages:
            if computed:
                items = exported if computed + reused == exported + skipped else computed + reused
                spent[model, stage] += seconds * working
                heard[model, stage] += audio * computed / max(items, computed)
    return [spent, heard]


def _output_bytes(out: Path, entries: Entries) -> float:
    """Returns what the folder's tables and transcripts take for a second of audio."""
    if (seconds := sum(each.duration or 0 for each in entries.values())) < _ENOUGH_AUDIO:
        return _OUTPUT_BYTES
    names = "transcripts", *(table.name for table in all_tables() if table.by_recording)
    files = (file for name in names for file in (out / name).rglob("*") if file.is_file())
    return sum(file.stat().st_size for file in files) / seconds
