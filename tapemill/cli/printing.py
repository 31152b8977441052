"""Prints the results of the commands that change nothing."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from rich.filesize import decimal

from tapemill.configs.settings import CacheSettings
from tapemill.formatting import (
    escape_controls,
    format_counts,
    format_table,
    pluralise,
)
from tapemill.runtime.summary import StageSummary, stage_table

if TYPE_CHECKING:
    from tapemill.commands.status import FlaggedRecording

_SHOWN = 20


def print_status(out: Path, as_json: bool) -> None:
    from tapemill.commands.status import status

    found = status(out)
    if as_json:
        print(json.dumps(asdict(found), indent=2))
        return
    counts = format_counts(
        found.statuses
        | {
            "flagged": len(found.flagged),
            "corrected": len(found.corrected),
            "forgotten": len(found.forgotten),
        }
    )
    print(
        f"{pluralise(found.recordings, 'recording')}, {found.hours:.2f} hours: {counts or 'none'}."
    )
    for sentence in found.unpublished:
        print(escape_controls(sentence))
    for title, lines in (
        ("Failed", [f"{each.path}: {each.error}" for each in found.failed]),
        ("Flagged, the least confident first", [_flagged_line(each) for each in found.flagged]),
        (f"Edited, and not in the tables until `tapemill correct {out}`", found.edited),
    ):
        more = [f"and {len(lines) - _SHOWN} more; --json lists all"] if len(lines) > _SHOWN else []
        if lines:
            print(f"\n{title}:", *map(escape_controls, lines[:_SHOWN] + more), sep="\n  ")
    for run in found.runs[:3]:
        stages = (
            StageSummary(row["stage"], row["computed"], row["reused"], row["seconds"])
            for row in run.stages
        )
        end = f", ended {run.ended_at}: {run.outcome}" if run.outcome else ""
        print(f"\nRun {run.run_id}, started {run.started_at}{end}", stage_table(stages), sep="\n")


def _flagged_line(flagged: "FlaggedRecording") -> str:
    note = "" if flagged.confidence is None else f" (confidence {flagged.confidence:.0%})"
    return f"{flagged.path}: {', '.join(flagged.flags)}{note}"


def print_cache(cache: CacheSettings) -> None:
    from tapemill.commands.cache import usage

    kinds = usage(cache.folder)
    limit = "no limit" if cache.limit is None else f"a limit of {decimal(cache.limit)}"
    print(f"{cache.folder}: {decimal(sum(kind.size for kind in kinds))}, with {limit}.")
    rows = (
        (kind.kind, pluralise(kind.entries, "entry", "entries"), decimal(kind.size))
        for kind in kinds
    )
    print(format_table(rows, "<>>"))
