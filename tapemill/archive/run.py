"""One incremental run: it locks the output folder, and sends what needs work through the stages."""

import contextlib
import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path

from tapemill.archive import unknown_files
from tapemill.archive.catch_up import catch_up
from tapemill.archive.checks import check_after_scan, check_before_scan
from tapemill.archive.differences import announce_replacements
from tapemill.archive.output import FolderOutput, count_as_reused
from tapemill.archive.redactor import Redactor
from tapemill.archive.scan import Scan, scan
from tapemill.configs.errors import (
    ArchivedError,
    PostponedError,
    StillChangingError,
    TapemillError,
    storage_error,
)
from tapemill.formats.transcript_files import TranscriptFiles
from tapemill.model.compile_clock import COMPILING
from tapemill.publishing import destinations
from tapemill.runtime.context import RunContext
from tapemill.runtime.coordinator import process
from tapemill.runtime.executor import ShardExecutor
from tapemill.runtime.plan import find_missing
from tapemill.runtime.summary import Published, StageSummary, Summary
from tapemill.stages.decode import DECODE
from tapemill.stages.encode import ENCODE
from tapemill.stages.windows import WINDOWS, windows_in_order
from tapemill.tables.folder import OutputFolder, RecordingEntry
from tapemill.tables.forgotten import Forgotten
from tapemill.tables.last_run import RunOptions
from tapemill.tables.schemas import Outcome, RunRow
from tapemill.types import Recording

_ARCHIVED_SHOWN = 20

log = logging.getLogger(__name__)


def run_archive(
    context: RunContext,
    inputs: Sequence[str],
    out: Path,
    executor: ShardExecutor | None = None,
    options: RunOptions | None = None,
) -> Summary:
    """`options` are remembered for `redo` and `correct`. A run that has none is one of theirs."""
    try:
        return _run(context, inputs, out, executor, options)
    except OSError as error:
        if not (error.errno and error.filename):
            raise
        raise storage_error(error) from error


def _run(
    context: RunContext,
    inputs: Sequence[str],
    out: Path,
    executor: ShardExecutor | None,
    options: RunOptions | None,
) -> Summary:
    started, stats, settings = time.perf_counter(), context.stats, context.settings
    compiled = COMPILING.seconds()
    check_before_scan(context, out)
    with OutputFolder(out) as folder:
        found = scan(context, inputs, out, folder.entries())
        check_after_scan(context, found)
        redactor = Redactor(context, folder, found.curator.curation)
        if ENCODE in context.selection.stages and any(why == "new" for _, why in found.pending):
            context.models.engine(settings).prepare()  # while the first files are read
        exporting = context.graph.sink in context.selection.stages
        folder.update_state("roots" if exporting else "partial_roots", add=found.listing.roots)
        folder.update_state("caches", add=[str(context.cache.folder)])
        unknown_files.remember(out, found.not_media)
        if exporting and options:
            announce_replacements(context, out, found)
            destinations.remember(out, settings)
        if options:
            redactor.remember(options, "last_run" if exporting else "last_partial_run")
        stats.skipped = found.done
        count_as_reused(context, found.done)
        files = TranscriptFiles(folder, settings.export, settings.subtitles)
        pending = _in_order(context, [each for each, _ in found.pending], folder)
        try:
            redactor.sweep(files)
            with FolderOutput(
                context, folder, files, found.folders, pending, found.curator, redactor
            ) as output:
                left = process(context, pending, output, executor)
            # Pruning comes last, so that a renamed file has had its old rows to copy.
            pruned = _safe_to_prune(found, folder.entries()) if exporting else []
            removed = list({*pruned, *_half_forgotten(out, folder.entries())})
            folder.commit(removed=removed)
            unwritten = catch_up(context, folder, files) if exporting else []
            left += len(set(unwritten) - {each.path for each in pending})
            folder.compact(now=bool(removed))
            failures = found.listing.errors | {
                path: str(why)
                for path, why in context.failures.items()
                if not isinstance(why, PostponedError)
            }
            folder.commit(runs=_run_rows(context, "failed" if failures else "ok"))
            published = _publish(context, out) if exporting else None
        except BaseException as error:
            stopped = not isinstance(error, Exception)
            with contextlib.suppress(TapemillError):  # the first error is the one to report
                folder.commit(runs=_run_rows(context, "stopped" if stopped else "error"))
            raise
    changing, archived = (
        _stopped_by(context, StillChangingError),
        _stopped_by(context, ArchivedError),
    )
    for path in changing:
        log.info("%s is still being written, and is left for a later run.", path)
    for path in archived[:_ARCHIVED_SHOWN]:
        log.info("%s is archived (Glacier). Restore it, and a later run takes it.", path)
    if left:
        log.info("The time is up. The next run takes the rest.")
    return Summary(
        run_id=context.run_id,
        seconds=time.perf_counter() - started,
        audio_seconds=stats.audio_done,
        statuses=dict(stats.statuses),
        skipped=stats.skipped,
        ignored=dict(found.listing.ignored),
        left=left + len(changing),
        pruned=len(pruned),
        failures=failures,
        stages=_stage_summaries(context),
        decoding=stats.decoding,
        failed_before=found.failed_before,
        archived=tuple(archived),
        replaced=dict(stats.replaced),
        unmatched_rules=stats.unmatched_rules(),
        stored=tuple(sorted(output.stored)),
        to_check={path: concerns for path, concerns in sorted(output.stored.items()) if concerns},
        output=str(out),
        formats=settings.export.formats if exporting else (),
        until_stage=None if exporting else context.selection.until_stage,
        published=published,
        compile_seconds=COMPILING.seconds() - compiled,
        drafts=tuple(_draft_notes(context)),
    )


def _publish(context: RunContext, out: Path) -> Published | None:
    if not (place := context.settings.run.publish):
        return None
    context.stats.activity = "publish"
    return destinations.publish(out, place, context.settings.s3)


def _draft_notes(context: RunContext) -> list[str]:
    if (draft := context.settings.model.draft) in ("auto", "none") or context.stats.drafts:
        return sorted(context.stats.drafts)
    return [f"--draft {draft} was not used, because no window had to be decoded."]


def _stopped_by(context: RunContext, kind: type[Exception]) -> list[str]:
    return sorted(path for path, why in context.failures.items() if isinstance(why, kind))


def _half_forgotten(out: Path, entries: Mapping[str, RecordingEntry]) -> list[str]:
    """Returns the paths whose rows an interrupted `forget` has left."""
    forgotten = Forgotten(out)
    return [p for p in forgotten.paths if p in entries and forgotten.covers(p, entries[p].source)]


def _safe_to_prune(found: Scan, entries: Mapping[str, RecordingEntry]) -> list[str]:
    """Returns the paths that are gone, except where a file of their size may be them, renamed."""
    waiting = {
        recording.size
        for recording, _ in found.pending
        if (entry := entries.get(recording.path)) is None or entry.retry
    }
    return [path for path in found.gone if entries[path].size not in waiting]


def _in_order(
    context: RunContext, recordings: Sequence[Recording], folder: OutputFolder
) -> list[Recording]:
    """Puts recordings with cached features first, as the others would evict those features.

    Above that, --from takes the oldest results first, so that repeating it reaches them all.
    Below it, the recordings of a part stay together, so that they share a commit.
    """
    entries = folder.entries()

    def rank(recording: Recording) -> tuple[str, bool, int]:
        entry = entries.get(recording.path)
        age = entry.run_id if entry and context.selection.redo else ""
        return age, not _is_encoded(context, recording), folder.part(recording.path) or 0

    return sorted(recordings, key=rank)


def _is_encoded(context: RunContext, recording: Recording) -> bool:
    if recording.content_hash is None or ENCODE not in context.selection.stages:
        return False
    if context.peek(WINDOWS, channel := context.channels(recording)[0]) is None:
        return False
    last = windows_in_order(context, channel)[-1:]
    return bool(last) and not find_missing(context, ENCODE, last)


def _stage_summaries(context: RunContext) -> tuple[StageSummary, ...]:
    """Leaves out an optional stage if no recording went through it."""
    optional = {stage.name for stage in context.graph.stages if stage.optional}
    summaries = context.stats.by_stage(context.graph.stages)
    return tuple(s for s in summaries if s.stage not in optional or s.computed or s.reused)


def _run_rows(context: RunContext, outcome: Outcome) -> list[RunRow]:
    ended_at = datetime.now(UTC)
    return [
        RunRow(
            run_id=context.run_id,
            started_at=context.started_at,
            ended_at=ended_at,
            outcome=outcome,
            stage=each.stage,
            computed=each.computed,
            reused=each.reused,
            seconds=each.seconds,
            **(asdict(context.stats.decoding) if each.stage == DECODE.name else {}),
        )
        for each in _stage_summaries(context)
    ]
