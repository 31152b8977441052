"""The figures of the report's first page, and its list of recordings."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tapemill.configs.languages import language_name
from tapemill.configs.settings import STAGES
from tapemill.inputs.paths import printable
from tapemill.report.recording import page_name
from tapemill.tables import parts

CONCERNS = ("failed", "missed", "damaged", "doubtful")  # the gravest first

_COLUMNS = ("path", "status", "flags", "duration", "language", "error")
_MAX_LANGUAGES = 8


class Bar(NamedTuple):
    label: str
    value: float
    share: float  # of the largest
    note: str


def describe(out: Path) -> tuple[dict[str, Any], list[list[Any]]]:
    """What the page shows, and [path, page, concerns, status, seconds, language, note] in order."""
    listed, concerns = list[list[Any]](), Counter[str]()
    statuses, languages = _DurationTotals(), _DurationTotals()
    for path, status, flags, seconds, language, error in parts.rows(out, "recordings", _COLUMNS):
        own = _concerns(status, flags)
        concerns.update(own)
        statuses.add(status, seconds)
        if spoken := language and language_name(language):
            languages.add(spoken, seconds)
        note = error or ", ".join(flag for flag in flags if flag not in own)
        listed.append([path, page_name(path), own, status, round(seconds or 0), spoken, note])
    listed.sort(key=lambda row: (CONCERNS.index(row[2][0]) if row[2] else len(CONCERNS), row[0]))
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


def _concerns(status: str, flags: Sequence[str]) -> list[str]:
    found = {status, *flags, *(["doubtful"] if "repetitive" in flags else [])}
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
    """Over all runs."""
    names = ("seconds", "computed", "reused", "tokens", "target_passes")
    sums = {stage: dict.fromkeys(names, 0.0) for stage in STAGES}
    for stage, *values in parts.rows(out, "runs", ("stage", *names)):
        for name, value in zip(names, values, strict=True):
            sums[stage][name] += value or 0
    top, decode = max(each["seconds"] for each in sums.values()) or 1, sums["decode"]
    stages = [
        Bar(stage, each["seconds"], each["seconds"] / top, _reuse_rate(each))
        for stage, each in sums.items()
    ]
    passes = decode["target_passes"]
    return {
        "stages": stages,
        "reuse": _reuse_rate(sums["encode"]),
        "tokens_per_pass": f"{decode['tokens'] / passes:.2f}" if passes else "\N{EN DASH}",
    }


def _reuse_rate(sums: dict[str, float]) -> str:
    return f"{sums['reused'] / max(sums['reused'] + sums['computed'], 1):.0%}"
