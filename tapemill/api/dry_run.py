"""Prints what a run or a redo would do."""

import itertools
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rich.filesize import decimal

from tapemill.archive.dry_run import PlannedRecording, dry_run
from tapemill.archive.estimate import estimate
from tapemill.archive.scan import scan
from tapemill.commands import redo
from tapemill.derived import DERIVED
from tapemill.flows.parameters import FlowParameters
from tapemill.formatting import escape_controls, format_counts, format_duration, pluralise
from tapemill.inputs.paths import printable
from tapemill.runtime.context import RunContext
from tapemill.runtime.summary import Summary
from tapemill.store.catalogue import Catalogue
from tapemill.store.deriving import backlog
from tapemill.store.folder import Entries, read_catalogue
from tapemill.store.redactor import Redactor
from tapemill.store.tables import parts
from tapemill.store.tables.folder import peek_entries

_TEXTS_SHOWN, _IDLE_RULES_SHOWN = 5, 20


def print_dry_run(parameters: FlowParameters) -> Summary:
    with parameters.context(dry_run=True) as context:
        return _print_plan(context, parameters, parameters.inputs, *_read(parameters))


def print_redo(
    parameters: FlowParameters, patterns: Sequence[str], flags: Mapping[str, Any], undo: bool
) -> None:
    parts.check_output(Path(parameters.output))
    with parameters.context(dry_run=True) as context:
        catalogue, entries = _read(parameters)
        found = redo.plan(context, catalogue, entries, patterns, flags, undo)
        catalogue.apply(found.records)
        for path in found.gone:
            _print_line("", "later", f"{path}: its file is not there")
        if found.sources and (set(flags) != {redo.REDACT} or parameters.from_stage):
            _print_plan(context, parameters, found.sources, catalogue, entries)
        elif not _print_redaction(Redactor(catalogue)):
            print("Would work on 0 files.")


def print_skipped(parameters: FlowParameters) -> None:
    with parameters.context(dry_run=True) as context:
        found = scan(context, parameters.inputs, parameters.command(), *_read(parameters))
    for location, reason in sorted(found.listing.skipped):
        print(escape_controls(printable(location)), reason, sep="\t")


def _read(parameters: FlowParameters) -> tuple[Catalogue, Entries]:
    entries = peek_entries(out := Path(parameters.output))
    return read_catalogue(out, entries), entries


def _print_plan(
    context: RunContext,
    parameters: FlowParameters,
    inputs: Sequence[str],
    catalogue: Catalogue,
    entries: Entries,
) -> Summary:
    found, plans = dry_run(context, inputs, parameters.command(), catalogue, entries)
    planned = []
    for each in plans:
        planned.append(each)
        length = "?" if each.seconds is None else format_duration(each.seconds)
        _print_line(length, _stage_ranges(each), f"{each.path}: {each.why}")
    moved = {old: new.path for old, new in found.moved.items() if old != new.path}
    for old, new in moved.items():
        _print_line("", "move", f"{new}: it was {old}")
    for path in found.overwritten:
        _print_line("", "remove", f"{path}: another recording has taken its place")
    for record in found.gone:
        _print_line("", "prune", f"{record.path}: gone")
    for place, cause in (found.listing.errors | found.refused).items():
        print(escape_controls(f"{place}: {cause}"), file=sys.stderr)
    others = format_counts(
        {
            "of unknown length": sum(each.seconds is None for each in planned),
            "done already": len(found.done - {*moved.values()}) - found.failed_before,
            "failed before": found.failed_before,
            "to move": len(moved),
            "to prune": len(found.gone),
        }
    )
    plan, is_informed = estimate(catalogue.out, entries, context.settings, planned)
    work = f"{pluralise(len(found.pending), 'file')}, {plan.audio_seconds / 3600:.2f} hours"
    is_redacting = _print_redaction(found.redactor)
    if found.pending or not is_redacting:
        print(f"Would work on {work}{'; ' if others else ''}{others}.")
    elif others:
        print(f"Would transcribe nothing; {others}.")
    if plan.audio_seconds:
        basis = "this folder's earlier runs" if is_informed else "a typical CPU, so only roughly"
        print(
            f"That would take about {format_duration(plan.seconds)}, going by {basis}. It would "
            f"add {decimal(plan.output_bytes)} to the output and {decimal(plan.cache_bytes)} to "
            "the cache."
        )
    for table in DERIVED:
        if not (recipe := table.recipe(context.settings)):
            if parts.numbers(catalogue.out, table.name):
                print(f"Would delete the table {table.name}.")
        elif count := sum(len(own.pending) for _, own in backlog(catalogue.out, table, recipe)):
            print(
                f"Would fill the table {table.name} for {pluralise(count, 'finished recording')}."
            )
    if copy := found.folder.destination:
        print(f"Would then publish to {escape_controls(printable(copy.location))}.")
    for caveat in sorted({caveat for each in planned for caveat in each.caveats}):
        print(caveat)
    if found.listing.ignored:
        print(f"Skipped: {format_counts(found.listing.ignored)}.")
    return Summary(
        run_id=context.run_id,
        seconds=time.monotonic() - context.started,
        audio_seconds=0,
        statuses={},
        skipped=len(found.done),
        ignored=dict(found.listing.ignored),
        left=len(planned),
        pruned=0,
        failures=found.listing.errors | found.refused,
        stages=(),
        decoding=context.stats.decoding,
        failed_before=found.failed_before,
        output=str(catalogue.out),
        plan=plan,
    )


def _print_redaction(redactor: Redactor) -> bool:
    """Prints what each rule would take out of finished rows. Returns False if no rule is due."""
    if not (counts := redactor.preview()):
        return False
    paths = set().union(*(count.paths for count in counts.values()))
    print(f"Would redact {pluralise(len(paths), 'finished recording')}:")
    idle = [rule for rule, count in counts.items() if not count.words]
    for rule, count in sorted(counts.items(), key=lambda each: -each[1].words):
        if count.words:
            texts = (f'"{text}" ({n})' for text, n in count.texts.most_common(_TEXTS_SHOWN))
            found = (
                f"{pluralise(count.words, 'word')} in {pluralise(len(count.paths), 'recording')}"
            )
            print(escape_controls(f"  {rule}: {found}, such as {', '.join(texts)}"))
    for rule in idle[:_IDLE_RULES_SHOWN]:
        print(escape_controls(f"  {rule}: 0 words"))
    if idle[_IDLE_RULES_SHOWN:]:
        print(f"  {len(idle) - _IDLE_RULES_SHOWN} more patterns match nothing.")
    return True


def _print_line(length: str, action: str, text: str) -> None:
    print(f"{length:>8}  {action:<17} {escape_controls(text)}")


def _stage_ranges(planned: PlannedRecording) -> str:
    """Returns text such as `audio, decode to export`, for neighbours among the enabled stages."""
    groups = itertools.groupby(planned.enabled, lambda name: name in planned.stages)
    runs = [list(names) for computes, names in groups if computes]
    return ", ".join(" to ".join(dict.fromkeys([run[0], run[-1]])) for run in runs) or "nothing"
