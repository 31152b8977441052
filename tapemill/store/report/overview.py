"""Computes the figures and the list of recordings for the report's first page."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tapemill.configs.languages import language_name
from tapemill.inputs.paths import printable
from tapemill.store.report.flags import CONCERNS, find_concerns
from tapemill.store.report.recording import page_name
from tapemill.store.tables import parts
from tapemill.store.tables.rows import CURATED

_COLUMNS = ("path", "status", "flags", "duration", "language", "error", "confidence", "metadata")
_SUMMED = ("seconds", "computed", "reused")  # columns of `runs`
_MAX_LANGUAGES = 8
_MAX_MENUS, _MAX_CHOICES = 8, 300


class Bar(NamedTuple):
    label: str
    value: float
    share: float  # of the largest value in its chart
    note: str


class _Listed(NamedTuple):
    """A recording, in the order that the page's script reads."""

    path: str
    page: str
    tags: list[str]  # its concerns or else its status, and then whether it was curated
    seconds: int
    language: str | None
    note: str
    confidence: float | None
    metadata: dict[str, str]


def describe(out: Path) -> tuple[dict[str, Any], list[_Listed]]:
    """Returns the values for the page's template, and the recordings with the gravest first.

    Among equally grave ones, the least confident comes first.
    """
    listed, statuses, languages = list[_Listed](), _DurationTotals(), _DurationTotals()
    total = to_check = 0.0  # seconds
    for path, status, flags, seconds, language, error, confidence, metadata in parts.rows(
        out, "recordings", _COLUMNS
    ):
        tags = (find_concerns(status, flags, confidence) or [status]) + sorted(CURATED & {*flags})
        for tag in set(tags) - CURATED:  # as the filters count them
            statuses.add(tag, seconds)
        total += seconds or 0
        to_check += (seconds or 0) * (tags[0] in CONCERNS)
        if spoken := language and language_name(language):
            languages.add(spoken, seconds)
        note = error or ", ".join(flag for flag in flags if flag not in tags)
        own = None if "corrected" in flags else confidence and round(confidence, 5)
        known = {name: value for name, value in metadata if value}
        listed.append(
            _Listed(path, page_name(path), tags, round(seconds or 0), spoken, note, own, known)
        )
    listed.sort(key=_rank)
    counts = Counter(tag for each in listed for tag in each.tags)
    scored = [(each.confidence, each.seconds or 1) for each in listed if each.confidence]
    figures = {
        "name": printable(out.resolve().name),
        "count": len(listed),
        "seconds": total,
        "confidence": statistics.fmean(*zip(*scored, strict=True)) if scored else None,
        "to_check": sum(each.tags[0] in CONCERNS for each in listed),
        "seconds_to_check": to_check,
        "corrected": counts["corrected"],
        "concerns": [
            (tag, counts[tag])
            for tag in (*CONCERNS, "ok", "no_speech", *sorted(CURATED))
            if counts[tag] or tag == "ok"
        ],
        "has_metadata": any(each.metadata for each in listed),
        "choices": _choices(listed),
        "statuses": statuses.bars(),
        "languages": languages.bars(_MAX_LANGUAGES),
        "stages": _stage_bars(out),
    }
    return figures, listed


def _rank(row: _Listed) -> tuple[int, float, str]:
    gravity = CONCERNS.index(row.tags[0]) if row.tags[0] in CONCERNS else len(CONCERNS)
    return gravity, row.confidence or 1, row.path


def _choices(listed: Sequence[_Listed]) -> dict[str, list[str]]:
    """Returns the metadata's columns that have few enough values for a menu, with those values."""
    values = defaultdict[str, set[str]](set)
    for each in listed:
        for name, value in each.metadata.items():
            values[name].add(value)
    few = [(name, sorted(own)) for name, own in values.items() if len(own) <= _MAX_CHOICES]
    return dict(sorted(few)[:_MAX_MENUS])


class _DurationTotals:
    def __init__(self) -> None:
        self.seconds, self._files = defaultdict[str, float](float), Counter[str]()

    @property
    def total(self) -> float:
        return sum(self.seconds.values())

    def add(self, label: str, seconds: float | None) -> None:
        self.seconds[label] += seconds or 0
        self._files[label] += 1

    def bars(self, limit: int | None = None) -> list[Bar]:
        shown = dict(sorted(self.seconds.items(), key=lambda each: -each[1])[:limit])
        files = {label: self._files[label] for label in shown}
        if len(shown) < len(self.seconds):
            shown["Others"] = self.total - sum(shown.values())
            files["Others"] = self._files.total() - sum(files.values())
        top = max([1, *shown.values()])
        return [Bar(name, value, value / top, f"{files[name]:,}") for name, value in shown.items()]


def _stage_bars(out: Path) -> list[Bar]:
    totals = _stage_totals(out)
    longest = max((total["seconds"] for total in totals.values()), default=0) or 1
    return [
        Bar(stage, total["seconds"], total["seconds"] / longest, _reuse_rate(total))
        for stage, total in totals.items()
    ]


def _stage_totals(out: Path) -> dict[str, dict[str, float]]:
    """Sums the rows of `runs` by stage.

    Stages are in the order of the latest run, followed by those that only older runs have.
    """
    totals = defaultdict[str, dict[str, float]](lambda: dict.fromkeys(_SUMMED, 0.0))
    stages_by_run = defaultdict[str, list[str]](list)  # the table has the oldest run first
    for run_id, stage, *values in parts.rows(out, "runs", ("run_id", "stage", *_SUMMED)):
        stages_by_run[run_id].append(stage)
        for name, value in zip(_SUMMED, values, strict=True):
            totals[stage][name] += value or 0
    return {stage: totals[stage] for stages in reversed(stages_by_run.values()) for stage in stages}


def _reuse_rate(total: dict[str, float]) -> str:
    return f"{total['reused'] / max(total['reused'] + total['computed'], 1):.0%}"
