"""Prints the results of the commands that change nothing."""

import itertools
import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from rich.filesize import decimal

from tapemill.configs.settings import CacheSettings
from tapemill.flows.parameters import FlowParameters
from tapemill.formatting import (
    escape_controls,
    format_counts,
    format_duration,
    format_table,
    pluralise,
)
from tapemill.runtime.summary import StageSummary, stage_table

if TYPE_CHECKING:
    from tapemill.archive.dry_run import PlannedRecording
    from tapemill.commands.status import FlaggedRecording

_SHOWN = 20


def print_dry_run(parameters: FlowParameters) -> None:
    from tapemill.archive.dry_run import dry_run

    with parameters.context(dry_run=True) as context:
        found, planned = dry_run(context, parameters.inputs, Path(parameters.output))
        seconds, unknown, caveats = 0.0, 0, set[str]()
        for each in planned:
            seconds, unknown = seconds + (each.seconds or 0), unknown + (each.seconds is None)
            caveats.update(each.caveats)
            length = "?" if each.seconds is None else format_duration(each.seconds)
            why = escape_controls(f"{each.path}: {each.why}")
            print(f"{length:>8}  {_stage_ranges(each):<17} {why}")
    for path in found.gone:
        print(f"{'':>8}  {'prune':<17} {escape_controls(path)}: gone")
    for folder, cause in found.listing.errors.items():
        print(f"{escape_controls(folder)}: {cause}", file=sys.stderr)
    others = format_counts(
        {
            "of unknown length": unknown,
            "done already": found.done - found.failed_before,
            "failed before": found.failed_before,
            "to prune": len(found.gone),
        }
    )
    work = f"{pluralise(len(found.pending), 'file')}, {seconds / 3600:.2f} hours"
    print(f"Would work on {work}{'; ' if others else ''}{others}.")
    if place := context.settings.run.publish:
        print(f"Would then publish to {escape_controls(place)}.")
    for caveat in sorted(caveats):
        print(caveat)
    if found.listing.ignored:
        print(f"Skipped: {format_counts(found.listing.ignored)}.")


def print_skipped(parameters: FlowParameters) -> None:
    from tapemill.archive.scan import scan
    from tapemill.inputs.paths import printable
    from tapemill.tables.folder import peek_entries

    with parameters.context(dry_run=True) as context:
        out = Path(parameters.output)
        found = scan(context, parameters.inputs, out, peek_entries(out))
    for location, reason in sorted(found.listing.skipped):
        print(escape_controls(printable(location)), reason, sep="\t")


def _stage_ranges(planned: "PlannedRecording") -> str:
    """Returns text such as `audio, decode to export`, for neighbours among the enabled stages."""
    groups = itertools.groupby(planned.enabled, lambda name: name in planned.stages)
    runs = [list(names) for computes, names in groups if computes]
    return ", ".join(" to ".join(dict.fromkeys([run[0], run[-1]])) for run in runs) or "nothing"


def print_status(out: Path, as_json: bool) -> None:
    from tapemill.commands.status import status
    from tapemill.publishing.destinations import unfinished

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
    for sentence in unfinished(out):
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
