"""Holds the output folder, and sends what needs work through the stages."""

import contextlib
import logging
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from tapemill.archive.output import FolderRows
from tapemill.archive.scan import Survey, check_model, survey
from tapemill.configs.errors import TapemillError
from tapemill.formats.transcript_files import Shelf
from tapemill.runtime.context import Job
from tapemill.runtime.stats import WINDOW_STAGES, Summary
from tapemill.stages import encode, pipeline, windows
from tapemill.stages.audio import stage as audio
from tapemill.tables import parts
from tapemill.tables import state as notes
from tapemill.tables.folder import Entry, OutputFolder
from tapemill.tables.schemas import RunRow
from tapemill.types import Recording, StillChangingError

log = logging.getLogger(__name__)


def run_archive(
    job: Job,
    inputs: Sequence[str],
    out: Path,
    call: pipeline.Call = pipeline.call_directly,
    spread: pipeline.Spread = pipeline.in_this_process,
) -> Summary:
    started, tally = time.perf_counter(), job.tally
    check_model_early(job, out)
    with OutputFolder(out) as folder:
        found = survey(job, inputs, out, folder.entries())
        if found.pending:
            check_model(job, found)
        if "encode" in job.stages and any(why == "new" for _, why in found.pending):
            job.engine.prepare()  # while the first files are read
        exporting = "export" in job.stages
        folder.note("roots", add=found.listing.roots if exporting else ())
        folder.note("caches", add=[str(job.cache.folder)])
        tally.skipped = found.done
        tally.meet(set(job.stages) - set(WINDOW_STAGES), found.done)
        shelf = Shelf(folder, job.settings.export, job.settings.subtitles)
        job.output = FolderRows(job, folder, shelf, found.folders)
        pending = _in_order(job, [recording for recording, _ in found.pending], folder.entries())
        try:
            left = pipeline.transcribe(job, pending, call, spread)
        except BaseException:
            with contextlib.suppress(TapemillError):  # the first error is the one to report
                folder.commit(runs=_run_rows(job))
            raise
        # Last, so that a renamed file has had its old rows to copy.
        pruned = _unclaimed(found, folder.entries()) if exporting else []
        interrupted = [path for path in notes.read(out, "forgotten") if path in folder.entries()]
        folder.commit(runs=_run_rows(job), removed=list({*pruned, *interrupted}))
        if exporting:
            shelf.catch_up()
        if tally.statuses or pruned or interrupted:
            folder.tidy(now=bool(interrupted))
    changing = {
        path for path, error in job.failures.items() if isinstance(error, StillChangingError)
    }
    for path in sorted(changing):
        log.info("%s is still being written, and is left for a later run.", path)
    if left:
        log.info("The time is up. The next run takes the rest.")
    return Summary(
        run_id=job.run_id,
        seconds=time.perf_counter() - started,
        audio_seconds=tally.audio_done,
        statuses=dict(tally.statuses),
        skipped=tally.skipped,
        ignored=dict(found.listing.ignored),
        left=left + len(changing),
        pruned=len(pruned),
        failures=found.listing.errors
        | {p: str(error) for p, error in job.failures.items() if p not in changing},
        stages=tally.by_stage(),
        decoding=tally.decoding,
    )


def check_model_early(job: Job, out: Path) -> None:
    """Unless the run may be one that only makes text files from the tables, and needs none."""
    if not job.settings.export.formats or not parts.numbers(out, "recordings"):
        job.check_model()


def _unclaimed(found: Survey, entries: Mapping[str, Entry]) -> list[str]:
    """Rows stay while a file of their size waits for a result: it may be theirs, renamed."""
    waiting = {
        recording.size
        for recording, _ in found.pending
        if (entry := entries.get(recording.path)) is None or entry.retry
    }
    return [path for path in found.gone if entries[path].size not in waiting]


def _in_order(
    job: Job, recordings: Sequence[Recording], entries: Mapping[str, Entry]
) -> list[Recording]:
    """Those with features in the cache go first, or in a large archive the others would evict them.

    Before that, --from takes the oldest results first, so that repeating it reaches them all.
    """

    def rank(recording: Recording) -> tuple[str, bool]:
        entry = entries.get(recording.path)
        return entry.run_id if entry and job.redo else "", not _is_encoded(job, recording)

    return sorted(recordings, key=rank)


def _is_encoded(job: Job, recording: Recording) -> bool:
    if recording.content_hash is None or "encode" not in job.stages:
        return False
    own = windows.stored(job, audio.first_channel(job, recording))
    return bool(own and job.cache.has("encode", encode.key(job.engine, own[-1])))


def _run_rows(job: Job) -> list[RunRow]:
    rows = []
    for stage in job.tally.by_stage():
        columns = asdict(stage)
        columns |= asdict(job.tally.decoding) if stage.stage == "decode" else {}
        rows.append(RunRow(run_id=job.run_id, started_at=job.started_at, **columns))
    return rows
