"""What `correct` and `redo` do at the terminal."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

from tapemill.api.dry_run import print_redo
from tapemill.cli.terminal import Terminal
from tapemill.commands import correct, redo
from tapemill.configs.errors import UsageError
from tapemill.configs.folders import expand_user
from tapemill.configs.loading import config_values, overrides
from tapemill.configs.values import FORMATS, READABLE
from tapemill.flows.parameters import FlowParameters
from tapemill.formatting import escape_controls, format_duration, pluralise
from tapemill.runtime.summary import Summary
from tapemill.store.file_names import edited_files
from tapemill.store.folder import read_catalogue

_SHOWN = 10


def run_correct(
    out: Path, name: str | None, file: str | None, undo: bool, cache: str | None
) -> bool:
    """Returns False if an edited file was refused."""
    if (undo and (file or not name)) or (not undo and name and not file):
        raise UsageError(
            "Give OUT PATH FILE, or OUT PATH --undo, or OUT alone for all edited files."
        )
    with Terminal(progress=False):
        if name and undo:
            path, kept = correct.undo(out, name, cache)
            _say(f"{path} has the model's text again. The corrected text is kept in {kept}.")
            return True
        if name and file:
            _describe(correct.correct(out, name, expand_user(file), cache))
            return True
        outcomes = []
        for outcome in correct.correct_edited(out, cache):
            outcomes.append(outcome)
            if isinstance(outcome, UsageError):
                print(f"Refused: {escape_controls(str(outcome))}", file=sys.stderr)
            else:
                _describe(outcome)
    unread = edited_files(read_catalogue(out), set(FORMATS) - set(READABLE))
    for each, _ in unread[:_SHOWN]:
        _say(f"{each} was edited, but `correct` cannot read that format. Export it as SRT or text.")
    if not (outcomes or unread):
        _say(f"No file in {out / 'transcripts'} has been edited.")
    return not any(isinstance(outcome, UsageError) for outcome in outcomes)


def _describe(done: correct.Corrected) -> None:
    _say(
        f"Corrected {done.path}: {pluralise(done.kept, 'word')} kept, {done.new} timed anew, "
        f"{done.removed} replaced or removed."
    )
    if done.speakers:
        _say(f"  Its labels name the speakers {', '.join(done.speakers[:_SHOWN])}.")
    if done.removed - done.new > max(done.kept + done.new, _SHOWN) / 2:
        _say("  That leaves out much of the earlier text. If it is a slip, --undo takes it back.")
    for start, end in done.poorly_aligned[:_SHOWN]:
        _say(f"  {format_duration(start)} to {format_duration(end)} aligns badly. Check its words.")
    if (more := len(done.poorly_aligned) - _SHOWN) > 0:
        _say(f"  The flag poorly_aligned marks {pluralise(more, 'more segment')}.")


def run_redo(
    out: Path,
    patterns: list[str],
    undo: bool,
    dry_run: bool,
    config: str | None,
    from_stage: str | None,
    until_stage: str | None,
    **options: Any,
) -> Summary | None:
    """Returns the summary of the run, if one was needed."""
    from tapemill.api.archive import run_with_stats
    from tapemill.stages.pipeline import graph

    graph().select(from_stage, until_stage)  # refuses a wrong name before any flag is kept
    flags = (config_values(config) if config else {}) | overrides(**options)
    if not (flags or undo or from_stage):
        raise UsageError("Say what should change, as in --model turbo, or give --from or --undo.")
    run = FlowParameters(
        [], str(out.absolute()), None, redo.passing_flags(flags), from_stage, until_stage
    )
    only_redacts = set(flags) == {redo.REDACT} and not from_stage
    with Terminal(progress=not dry_run, dated=True) as terminal:
        if dry_run:
            print_redo(run, patterns, flags, undo)
            return None
        found = redo.keep_flags(out, patterns, flags, undo)
        counted = pluralise(len(found.paths), "recording")
        if only_redacts:
            _say(f"The rules of redaction for {counted} are stored, and later runs keep to them.")
            return None
        for path in found.corrected[:_SHOWN]:
            _say(f"{path} keeps its corrected text until `tapemill correct --undo`.")
        for path in found.gone[:_SHOWN]:
            _say(f"The file of {path} is not there. A run that finds it does the redo.")
        if not found.paths:
            _say("The filters leave no recording, so nothing was changed.")
        if not found.sources:
            return None
        summary = run_with_stats(replace(run, inputs=list(found.sources)), terminal.stats)
    terminal.report(summary)
    _say(f"Later runs {'no longer keep flags' if undo else 'keep these flags'} for {counted}.")
    return summary


def _say(text: str) -> None:
    print(escape_controls(text))
