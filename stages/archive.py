"""One run over an archive: finds what needs work, sends it through the stages, stores the rows."""

import contextlib
import time
from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path

from tapemill.configs.errors import RecordingError, TapemillError, UsageError
from tapemill.stages import audio, pipeline
from tapemill.stages.discovery import choose_roots, discover, printable, same_path
from tapemill.stages.job import Job
from tapemill.stages.nouns import Recording
from tapemill.stages.output.folder import Entry, OutputFolder
from tapemill.stages.output.tables import RunRow, Transcript
from tapemill.stages.tally import WINDOW_STAGES, Summary


def check_inputs(inputs: Sequence[Path]) -> None:
    if not inputs:
        raise UsageError("There is no input. Give the recordings, or folders that hold them.")
    for place in inputs:
        if not place.exists():
            raise UsageError(f"Input {printable(place)} does not exist. Check its name.")


def run_archive(
    job: Job, inputs: Sequence[Path], output: Path, root: Path | None, call: pipeline.Call
) -> Summary:
    started = time.perf_counter()
    check_inputs(inputs)
    job.check_model()
    with OutputFolder(output) as folder:
        roots = choose_roots(inputs, root, [Path(known) for known in folder.roots])
        pending = _select(job, folder, discover(inputs, roots, ours=[output, job.cache.folder]))
        for each in dict.fromkeys(roots) if "export" in job.stages else ():
            folder.remember_root(str(each))
        job.deliver = partial(_store, job, folder)
        try:
            pipeline.transcribe(job, pending, call)
        except BaseException:
            with contextlib.suppress(TapemillError):  # the first error is the one to report
                folder.commit(runs=_run_rows(job))
            raise
        folder.commit(runs=_run_rows(job))
    return Summary(
        run_id=job.run_id,
        seconds=time.perf_counter() - started,
        audio_seconds=job.tally.audio_read,
        statuses=dict(job.tally.statuses),
        skipped=job.tally.skipped,
        failures={path: str(error) for path, error in job.failures.items()},
        stages=job.tally.by_stage(),
        decoding=job.tally.decoding,
    )


def _select(job: Job, folder: OutputFolder, recordings: Sequence[Recording]) -> list[Recording]:
    """Those that are not done. A file is opened only if its size or time has changed."""
    pending, touched, entries = [], [], folder.entries()
    for recording in recordings:
        entry = entries.get(recording.path)
        if entry:
            recording = _recognise(recording, entry)
        wanted = job.result_key(recording.content_hash)
        if (
            not entry
            or entry.retry
            or entry.result_key != wanted
            or job.redo
            or _differs(recording, entry)
        ):
            pending.append(recording)
            continue
        now = replace(
            entry,
            source=printable(recording.source),
            size=recording.size,
            mtime_ns=recording.mtime_ns,
        )
        touched += [now] if now != entry else []
    if "export" in job.stages:
        folder.commit(touched=touched)
    job.tally.skipped = len(recordings) - len(pending)
    job.tally.meet(set(job.stages) - set(WINDOW_STAGES), job.tally.skipped)
    return pending


def _differs(recording: Recording, entry: Entry) -> bool:
    """For a file without a hash, such as an empty one, only its size and time can tell."""
    return recording.content_hash is None and (recording.size, recording.mtime_ns) != (
        entry.size,
        entry.mtime_ns,
    )


def _recognise(recording: Recording, entry: Entry) -> Recording:
    """The recording with its hash, for a path that has rows."""
    moved = entry.source != printable(recording.source)
    if not moved and (recording.size, recording.mtime_ns) == (entry.size, entry.mtime_ns):
        return replace(recording, content_hash=entry.content_hash)
    with contextlib.suppress(RecordingError):  # the audio stage will meet it again, and report it
        recording = replace(recording, content_hash=audio.content_hash(recording))
    if moved and recording.content_hash != entry.content_hash:
        with contextlib.suppress(OSError):  # the other is gone, so the archive has moved
            if not recording.source.samefile(entry.source):
                raise same_path(recording, entry.source)
    return recording


def _store(job: Job, folder: OutputFolder, transcripts: Sequence[Transcript]) -> None:
    """An error in reading a file never replaces its earlier result."""
    entries = folder.entries()
    results = {
        each.recording.path
        for each in transcripts
        if (entry := entries.get(each.recording.path)) and entry.status != "failed"
    }
    kept = [t for t in transcripts if not (t.recording.retry and t.recording.path in results)]
    folder.commit(kept)
    job.tally.statuses.update(each.recording.status for each in kept)


def _run_rows(job: Job) -> list[RunRow]:
    rows = []
    for stage in job.tally.by_stage():
        columns = asdict(stage)
        columns |= asdict(job.tally.decoding) if stage.stage == "decode" else {}
        rows.append(RunRow(run_id=job.run_id, started_at=job.started_at, **columns))
    return rows
