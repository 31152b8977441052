"""Computes the figures and the list of recordings for the report's first page."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tapemill.configs.languages import language_name
from tapemill.inputs.paths import printable
from tapemill.report.recording import page_name
from tapemill.tables import parts
from tapemill.tables.schemas import LOW_CONFIDENCE

CONCERNS = ("failed", "missed", "damaged", "doubtful")  # the gravest first

_COLUMNS = ("path", "status", "flags", "duration", "language", "error", "confidence")
_SUMMED = ("seconds", "computed", "reused", "tokens", "target_passes")  # columns of `runs`
_MAX_LANGUAGES = 8
_NO_FIGURE = "\N{EN DASH}"


class Bar(NamedTuple):
    label: str
    value: float
    share: float  # of the largest value in its chart
    note: str


def describe(out: Path) -> tuple[dict[str, Any], list[list[Any]]]:
    """Returns the values for the page's template, and the recordings with the gravest first.

    Each recording is [path, page, concerns, status, seconds, language, note, confidence]. Among
    equally grave ones, the least confident comes first.
    """
    listed, concerns = list[list[Any]](), Counter[str]()
    statuses, languages = _DurationTotals(), _DurationTotals()
    for path, status, flags, seconds, language, error, confidence in parts.rows(
        out, "recordings", _COLUMNS
    ):
        own = _concerns(status, flags, confidence)
        concerns.update(own)
        statuses.add(status, seconds)
        if spoken := language and language_name(language):
            languages.add(spoken, seconds)
        note = error or ", ".join(flag for flag in flags if flag not in own)
        length, rounded = round(seconds or 0), confidence and round(confidence, 3)
        listed.append([path, page_name(path), own, status, length, spoken, note, rounded])
    listed.sort(key=_rank)
    figures = {
        "name": printable(out.resolve().name),
        "count": len(listed),
        "seconds": statuses.total,
        "to_check": sum(bool(row[2]) for row in listed),
        "concerns": [(name, concerns[name]) for name in CONCERNS],
        "statuses": statuses.bars(),
        "languages": languages.bars(_MAX_LANGUAGES),
    }
    return figures | _stage_figures(out), listed


def _rank(row: list[Any]) -> tuple[int, float, str]:
    path, _, concerns, *_, confidence = row
    return CONCERNS.index(concerns[0]) if concerns else len(CONCERNS), confidence or 1, path


def _concerns(status: str, flags: Sequence[str], confidence: float | None) -> list[str]:
    doubtful = "repetitive" in flags or (confidence or 1) < LOW_CONFIDENCE
    found = {status, *flags, *(["doubtful"] if doubtful else [])}
    return [concern for concern in CONCERNS if concern in found]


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


def _stage_figures(out: Path) -> dict[str, Any]:
    totals = _stage_totals(out)
    longest = max((total["seconds"] for total in totals.values()), default=0) or 1
    tokens = sum(total["tokens"] for total in totals.values())
    passes = sum(total["target_passes"] for total in totals.values())
    return {
        "stages": [
            Bar(stage, total["seconds"], total["seconds"] / longest, _reuse_rate(total))
            for stage, total in totals.items()
        ],
        "reuse": _reuse_rate(totals["encode"]) if "encode" in totals else _NO_FIGURE,
        "tokens_per_pass": f"{tokens / passes:.2f}" if passes else _NO_FIGURE,
    }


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
