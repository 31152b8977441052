"""One incremental run: it locks the output folder, and sends what needs work through the stages."""

import contextlib
import logging
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from tapemill.archive import unknown_files
from tapemill.archive.checks import check_after_scan, check_before_scan
from tapemill.archive.output import FolderOutput, count_as_reused
from tapemill.archive.scan import Job, Scan, scan
from tapemill.configs.changes import SUBJECTS
from tapemill.configs.errors import (
    ArchivedError,
    PostponedError,
    StillChangingError,
    TapemillError,
    storage_error,
)
from tapemill.configs.options import Options
from tapemill.formatting import pluralise
from tapemill.model.cpu.compile_clock import COMPILING
from tapemill.runtime.context import RunContext
from tapemill.runtime.executor import ShardExecutor
from tapemill.runtime.plan import find_missing
from tapemill.runtime.stage import AnyStage
from tapemill.runtime.summary import StageSummary, Summary
from tapemill.stages.recognisers import recogniser_for
from tapemill.stages.speakers.clustering import SPEAKERS
from tapemill.stages.speakers.embeddings import EMBEDDINGS
from tapemill.stages.windows import WINDOWS, windows_in_order
from tapemill.store.file_names import style_of
from tapemill.store.folder import Store
from tapemill.store.publication import new_index
from tapemill.store.reconcile import Reconciler
from tapemill.store.report.flags import find_concerns
from tapemill.store.tables.rows import Outcome, RunRow
from tapemill.types import Recording

_ARCHIVED_SHOWN, _CHANGES_SHOWN = 20, 8

log = logging.getLogger(__name__)


def run_archive(
    context: RunContext,
    inputs: Sequence[str],
    out: Path,
    command: Options,
    executor: ShardExecutor | None = None,
) -> Summary:
    """Brings the recordings under `inputs` up to date. `command` is what the user named."""
    try:
        check_before_scan(context, out)
        with Store(out) as store:
            try:
                return _run(context, inputs, store, command, executor)
            except BaseException as error:
                outcome: Outcome = "error" if isinstance(error, Exception) else "stopped"
                with contextlib.suppress(TapemillError):  # the first error is the one to report
                    store.commit(runs=_run_rows(context, outcome))
                raise
    except OSError as error:
        if not (error.errno and error.filename):
            raise
        raise storage_error(error) from error


def _run(
    context: RunContext,
    inputs: Sequence[str],
    store: Store,
    command: Options,
    executor: ShardExecutor | None,
) -> Summary:
    stats, catalogue, compiled = context.stats, store.catalogue, COMPILING.seconds()
    exporting = context.graph.sink in context.selection.stages
    found = scan(context, inputs, command, catalogue, store.entries)
    check_after_scan(context, catalogue, found)
    new = next((job.recording for job in found.pending if job.reason == "new"), None)
    if new and _costliest(context, new):  # the model loads while the first files are read
        recogniser_for(settings := context.settings_of(new)).prepare(context, settings)
    _announce(found, catalogue.folder.redact, exporting)
    moved = _begin(context, store, found)

    reconciler = Reconciler(store, context)
    if found.pending:
        reconciler.finish_owed(keep={own for job in found.pending for own in job.record.contents})
    output = FolderOutput(context, store, reconciler, found.folders)
    left = found.out_of_time + output.run(_in_order(context, found.pending, store), executor)
    if found.gone:
        absent = [replace(catalogue.records[each.id], state="absent") for each in found.gone]
        removed = [each.path for each in absent if each.path in store.entries]
        store.commit(absent, replace(catalogue.folder, must_compact=True), removed=removed)
    reconciler.update(
        context.deadline if exporting else 0, output.unfinished() if exporting else ()
    )
    waiting = {*reconciler.unwritten, *(reconciler.underived if exporting else ())}
    left += len(waiting - {job.recording.path for job in found.pending})
    failures = found.listing.errors | found.refused | store.failures
    failures |= {
        p: str(why) for p, why in context.failures.items() if not isinstance(why, PostponedError)
    }
    models, compiled = {row.model for row in output.stored}, COMPILING.seconds() - compiled
    speed = {"audio_seconds": stats.audio_done, "compile_seconds": compiled}
    model = models.pop() if len(models) == 1 else None
    store.commit(runs=_run_rows(context, "failed" if failures else "ok", model=model, **speed))
    published = reconciler.publish(may_rebuild=True)

    changing, archived = (
        _stopped_by(context, kind) for kind in (StillChangingError, ArchivedError)
    )
    for path in changing:
        log.info("%s is still being written, and is left for a later run.", path)
    for path in archived[:_ARCHIVED_SHOWN]:
        log.info("%s is archived (Glacier). Restore it, and a later run takes it.", path)
    if left:
        log.info("The time is up. The next run takes the rest.")
    rows = [row for row in (*reconciler.redacted, *output.stored) if row.status != "failed"]
    concerns = {row.path: find_concerns(row.status, row.flags, row.confidence) for row in rows}
    layouts = {record.layout for record in catalogue.stored.values()} if exporting else set()
    return Summary(
        run_id=context.run_id,
        seconds=time.monotonic() - context.started,
        audio_seconds=stats.audio_done,
        statuses=dict(stats.statuses),
        skipped=stats.skipped,
        ignored=dict(found.listing.ignored),
        left=left + len(changing),
        pruned=len(found.gone),
        failures=failures,
        stages=_stage_summaries(context),
        decoding=stats.decoding,
        failed_before=found.failed_before,
        archived=tuple(archived),
        replaced=dict(stats.replaced),
        redacted=reconciler.redactor.taken(),
        unmatched_rules=stats.unmatched_rules(),
        stored=tuple(sorted({*concerns, *moved.values()})),
        to_check={path: tuple(own) for path, own in sorted(concerns.items()) if own},
        moved=moved,
        output=str(store.path),
        formats=tuple(sorted({kind for each in layouts for kind in style_of(each).export.formats})),
        until_stage=None if exporting else context.selection.until_stage,
        published=published,
        compile_seconds=compiled,
        drafts=tuple(_draft_notes(context)),
    )


def _begin(context: RunContext, store: Store, found: Scan) -> dict[str, str]:
    """Commits what the scan found out. Returns the new paths of moved rows, by their old ones."""
    catalogue = store.catalogue
    files = {
        **unknown_files.remembered(catalogue, found.not_media),
        **new_index(catalogue, found.folder),
    }
    store.commit(
        found.records, found.folder, moved=found.moved, removed=found.overwritten, files=files
    )
    renamed = {old: new for old, new in found.moved.items() if old != new.path}
    done = [each for each in renamed.values() if each.path in found.done]
    context.stats.statuses.update(each.status for each in done)
    context.stats.skipped = len(found.done) - len(done)
    count_as_reused(context, len(found.done))
    return {old: new.path for old, new in renamed.items() if new.status != "failed"}


def _announce(found: Scan, rules_before: Sequence[str], exporting: bool) -> None:
    """Says what the run is about to replace or end, while there is time to stop it."""
    if rules_before and not found.folder.redact:
        log.warning("Redaction has ended. Rows stay redacted until they are transcribed again.")
    for key in sorted(found.without_secrets):
        log.warning("%s held a secret, so it is used without that part.", SUBJECTS[key])
    if not exporting:
        if any(found.redactor.covers(job.record) for job in found.pending):
            log.warning("Redaction leaves nothing in the cache, so --until keeps no results.")
    elif replaced := [job for job in found.pending if job.changes and not job.record.redo_due]:
        changes = Counter(change for job in replaced for change in job.changes)
        log.warning(
            "This run replaces the finished results of %s. %s%s If that is a slip, press Ctrl-C.",
            pluralise(len(replaced), "recording"),
            " ".join(change for change, _ in changes.most_common(_CHANGES_SHOWN)),
            " More changes besides." * (len(changes) > _CHANGES_SHOWN),
        )


def _draft_notes(context: RunContext) -> list[str]:
    if (draft := context.settings.model.draft) in ("auto", "none") or context.stats.drafts:
        return sorted(context.stats.drafts)
    return [f"--draft {draft} was not used, because no window had to be decoded."]


def _stopped_by(context: RunContext, kind: type[Exception]) -> list[str]:
    return sorted(path for path, why in context.failures.items() if isinstance(why, kind))


def _in_order(context: RunContext, jobs: Sequence[Job], store: Store) -> list[Job]:
    """Puts recordings with cached features first, as the others would evict those features.

    Above that, --from takes the oldest results first, so that repeating it reaches them all.
    Below it, the recordings of a part stay together, so that they share a commit.
    """
    entries, records = store.entries, store.catalogue.records

    def rank(job: Job) -> tuple[str, bool, int]:
        entry = entries.get(path := job.recording.path)
        age = entry.run_id if entry and context.selection.redo else ""
        return age, not _is_encoded(context, job.recording), store.tables.part(path) or 0

    def updated(job: Job) -> Job:
        """Takes in what has been committed for the recording since the scan."""
        own, latest = job.record, records.get(job.record.id, job.record)
        return replace(job, record=replace(latest, options=own.options, layout=own.layout))

    return sorted(map(updated, jobs), key=rank)


def _costliest(context: RunContext, recording: Recording) -> "AnyStage | None":
    """Returns the stage that takes most of the recording's time, if this run gets that far."""
    stages = recogniser_for(context.settings_of(recording)).stages
    found = max(stages, key=lambda stage: stage.storage.cost if stage.storage else 0)
    return found if found in context.selection.stages else None


def _is_encoded(context: RunContext, recording: Recording) -> bool:
    if recording.content_hash is None or not (stage := _costliest(context, recording)):
        return False
    if context.peek(WINDOWS, channel := context.channels(recording)[0]) is None:
        return False
    last = windows_in_order(context, channel)[-1:]
    return bool(last) and not find_missing(context, stage, last)


def _stage_summaries(context: RunContext) -> tuple[StageSummary, ...]:
    """Leaves out the stages that find speakers, if no recording went through them."""
    optional = EMBEDDINGS.name, SPEAKERS.name
    summaries = context.stats.by_stage(context.graph.stages)
    return tuple(s for s in summaries if s.stage not in optional or s.computed or s.reused)


def _run_rows(context: RunContext, outcome: Outcome, **whole_run: Any) -> list[RunRow]:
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
            **whole_run,
            **(asdict(context.stats.decoding) if each.stage == "decode" else {}),
        )
        for each in _stage_summaries(context)
    ]
