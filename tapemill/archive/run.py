"""Holds the output folder, and sends what needs work through the stages."""

import contextlib
import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from tapemill.archive.output import FolderRows
from tapemill.archive.scan import Scan, check_model, scan
from tapemill.configs.errors import TapemillError
from tapemill.formats.transcript_files import TranscriptFiles
from tapemill.runtime.context import RunContext
from tapemill.runtime.stats import WINDOW_STAGES, Summary
from tapemill.stages import encode, pipeline, windows
from tapemill.stages.audio import stage as audio
from tapemill.tables import parts, state
from tapemill.tables.folder import Entry, OutputFolder
from tapemill.tables.schemas import RunRow
from tapemill.types import Recording, StillChangingError

log = logging.getLogger(__name__)


def run_archive(
    context: RunContext,
    inputs: Sequence[str],
    out: Path,
    call: pipeline.Call = pipeline.call_directly,
    spread: pipeline.Spread = pipeline.in_this_process,
) -> Summary:
    started, stats = time.perf_counter(), context.stats
    check_model_early(context, out)
    with OutputFolder(out) as folder:
        found = scan(context, inputs, out, folder.entries())
        if found.pending:
            check_model(context, found)
        if "encode" in context.stages and any(why == "new" for _, why in found.pending):
            context.engine.prepare()  # while the first files are read
        exporting = "export" in context.stages
        folder.update_state("roots", add=found.listing.roots if exporting else ())
        folder.update_state("caches", add=[str(context.cache.folder)])
        stats.skipped = found.done
        stats.meet(set(context.stages) - set(WINDOW_STAGES), found.done)
        shelf = TranscriptFiles(folder, context.settings.export, context.settings.subtitles)
        context.output = FolderRows(context, folder, shelf, found.folders)
        pending = _in_order(
            context, [recording for recording, _ in found.pending], folder.entries()
        )
        try:
            left = pipeline.transcribe(context, pending, call, spread)
        except BaseException:
            with contextlib.suppress(TapemillError):  # the first error is the one to report
                folder.commit(runs=_run_rows(context))
            raise
        # Last, so that a renamed file has had its old rows to copy.
        pruned = _unclaimed(found, folder.entries()) if exporting else []
        interrupted = [path for path in state.read(out, "forgotten") if path in folder.entries()]
        folder.commit(runs=_run_rows(context), removed=list({*pruned, *interrupted}))
        if exporting:
            shelf.catch_up()
        if stats.statuses or pruned or interrupted:
            folder.compact(now=bool(interrupted))
    changing = {
        path for path, error in context.failures.items() if isinstance(error, StillChangingError)
    }
    for path in sorted(changing):
        log.info("%s is still being written, and is left for a later run.", path)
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
        failures=found.listing.errors
        | {p: str(error) for p, error in context.failures.items() if p not in changing},
        stages=stats.by_stage(),
        decoding=stats.decoding,
    )


def check_model_early(context: RunContext, out: Path) -> None:
    """Unless the run may be one that only makes text files from the tables, and needs none."""
    if not context.settings.export.formats or not parts.numbers(out, "recordings"):
        context.check_model()


def _unclaimed(found: Scan, entries: Mapping[str, Entry]) -> list[str]:
    """Rows stay while a file of their size waits for a result: it may be theirs, renamed."""
    waiting = {
        recording.size
        for recording, _ in found.pending
        if (entry := entries.get(recording.path)) is None or entry.retry
    }
    return [path for path in found.gone if entries[path].size not in waiting]


def _in_order(
    context: RunContext, recordings: Sequence[Recording], entries: Mapping[str, Entry]
) -> list[Recording]:
    """Those with features in the cache go first, or in a large archive the others would evict them.

    Before that, --from takes the oldest results first, so that repeating it reaches them all.
    """

    def rank(recording: Recording) -> tuple[str, bool]:
        entry = entries.get(recording.path)
        return entry.run_id if entry and context.redo else "", not _is_encoded(context, recording)

    return sorted(recordings, key=rank)


def _is_encoded(context: RunContext, recording: Recording) -> bool:
    if recording.content_hash is None or "encode" not in context.stages:
        return False
    own = windows.stored(context, audio.first_channel(context, recording))
    return bool(own and context.cache.has("encode", encode.key(context.engine, own[-1])))


def _run_rows(context: RunContext) -> list[RunRow]:
    rows = []
    for stage in context.stats.by_stage():
        columns = asdict(stage)
        columns |= asdict(context.stats.decoding) if stage.stage == "decode" else {}
        rows.append(RunRow(run_id=context.run_id, started_at=context.started_at, **columns))
    return rows
