"""What the commands that only look print."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from tapemill.configs.settings import CacheSettings
from tapemill.formatting import (
    escape_controls,
    format_counts,
    format_duration,
    pluralise,
    stage_lines,
)
from tapemill.runtime.stats import StageSummary

if TYPE_CHECKING:
    from tapemill.api.archive import Parameters

_SHOWN = 20


def size(count: int) -> str:
    return f"{count / 1e9:.1f} GB" if count >= 1e9 else f"{count / 1e6:.1f} MB"


def print_dry_run(parameters: "Parameters") -> None:
    from tapemill.archive.dry_run import dry_run

    with parameters.context() as context:
        found, planned = dry_run(context, parameters.inputs, Path(parameters.output))
        seconds, unknown = 0.0, 0
        for each in planned:
            seconds, unknown = seconds + (each.seconds or 0), unknown + (each.seconds is None)
            stages = " to ".join(dict.fromkeys([*each.stages[:1], *each.stages[-1:]])) or "nothing"
            length = "?" if each.seconds is None else format_duration(each.seconds)
            print(f"{length:>8}  {stages:<17} " + escape_controls(f"{each.path}: {each.why}"))
    for path in found.gone:
        print(f"{'':>8}  {'prune':<17} {escape_controls(path)}: gone")
    for folder, cause in found.listing.errors.items():
        print(f"{escape_controls(folder)}: {cause}", file=sys.stderr)
    others = format_counts(
        {"of unknown length": unknown, "done already": found.done, "to prune": len(found.gone)}
    )
    work = f"{pluralise(len(found.pending), 'file')}, {seconds / 3600:.2f} hours"
    print(f"Would work on {work}{'; ' if others else ''}{others}.")
    if found.listing.ignored:
        print(f"Skipped: {format_counts(found.listing.ignored)}.")


def print_status(out: Path, as_json: bool) -> None:
    from tapemill.commands.status import status

    found = status(out)
    if as_json:
        print(json.dumps(asdict(found), indent=2))
        return
    counts = format_counts(
        found.statuses | {"flagged": len(found.flagged), "forgotten": len(found.forgotten)}
    )
    print(
        f"{pluralise(found.recordings, 'recording')}, {found.hours:.2f} hours: {counts or 'none'}."
    )
    for title, lines in (
        ("Failed", [f"{each.path}: {each.error}" for each in found.failed]),
        ("Flagged", [f"{each.path}: {', '.join(each.flags)}" for each in found.flagged]),
    ):
        more = [f"and {len(lines) - _SHOWN} more; --json lists all"] if len(lines) > _SHOWN else []
        if lines:
            print(f"\n{title}:", *map(escape_controls, lines[:_SHOWN] + more), sep="\n  ")
    for run in found.runs[:3]:
        stages = (
            StageSummary(row["stage"], row["computed"], row["reused"], row["seconds"])
            for row in run.stages
        )
        print(f"\nRun {run.run_id}, started {run.started_at}", *stage_lines(stages), sep="\n")


def print_hits(out: Path, phrase: str) -> None:
    from tapemill.commands.search import search

    hit = None
    for hit in search(out, phrase):
        whole, hundredths = divmod(round(hit.start_time * 100), 100)
        print(
            escape_controls(hit.path),
            f"{format_duration(whole)}.{hundredths:02}",
            escape_controls(hit.context),
            sep="\t",
        )
    if hit is None:
        print("No hits.", file=sys.stderr)


def print_cache(cache: CacheSettings) -> None:
    from tapemill.commands.cache import usage

    kinds = usage(cache.folder)
    limit = "no limit" if cache.limit is None else f"a limit of {size(cache.limit)}"
    print(f"{cache.folder}: {size(sum(kind.size for kind in kinds))}, with {limit}.")
    for kind in kinds:
        print(f"{kind.kind:<10}{kind.entries:>9} entries{size(kind.size):>12}")
