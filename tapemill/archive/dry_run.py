"""Works out what a run would do, by planning it against the cache.

It changes neither the output nor the stage cache, takes no lock, runs no model and downloads
no weights.
"""

import contextlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass

from tapemill.archive.checks import check_after_scan, check_before_scan
from tapemill.archive.duplicates import Duplicates
from tapemill.archive.identity import Originals
from tapemill.archive.scan import Job, Scan, scan
from tapemill.configs.errors import RecordingError
from tapemill.configs.options import Options
from tapemill.inputs.paths import S3
from tapemill.runtime.context import RunContext
from tapemill.runtime.forecast import Forecast, enabled_stages, forecast
from tapemill.stages.audio.packets import header_duration
from tapemill.stages.audio.stage import hashed
from tapemill.store.catalogue import Catalogue
from tapemill.store.folder import Entries
from tapemill.types import Recording


@dataclass(frozen=True)
class PlannedRecording:
    path: str
    seconds: float | None  # from its header, for a new file
    stages: Sequence[str]  # that would compute something, in order
    enabled: Sequence[str]  # all stages that its settings call for
    why: str
    caveats: Collection[str]
    model: str


def dry_run(
    context: RunContext,
    inputs: Sequence[str],
    command: Options,
    catalogue: Catalogue,
    entries: Entries,
) -> tuple[Scan, Iterator[PlannedRecording]]:
    """Refuses what the run would refuse. Returns the scan, and a plan for each pending file."""
    check_before_scan(context, catalogue.out)
    found = scan(context, inputs, command, catalogue, entries)
    check_after_scan(context, catalogue, found)
    sizes, duplicates = {entry.size for entry in entries.values()}, Duplicates(context, entries)
    originals = Originals(catalogue)

    def plan(job: Job) -> PlannedRecording:
        recording, why = job.recording, " ".join(job.changes) or job.reason
        entry = entries.get(job.record.path) if job.reason not in ("new", "changed") else None
        seconds = entry.duration if entry else None
        if recording.content_hash is None and recording.size in sizes:
            recording = _with_hash(context, recording)
        recording, _ = originals.inherit(recording, job.record)
        if duplicate := duplicates.find(recording):
            expected, seconds = Forecast({context.graph.sink}), entries[duplicate.path].duration
            why = why if job.changes else f"the same as {duplicate.path}"
        else:
            expected = forecast(context, recording)
        enabled = enabled_stages(context, recording)
        return PlannedRecording(
            recording.path,
            seconds or _header_duration(context, recording),
            list(dict.fromkeys(stage.name for stage in enabled if stage in expected.stages)),
            list(dict.fromkeys(stage.name for stage in enabled)),
            why,
            expected.caveats,
            context.settings_of(recording).model.name,
        )

    return found, map(plan, found.pending)


def _with_hash(context: RunContext, recording: Recording) -> Recording:
    if not recording.source.startswith(S3):  # which is not worth a download
        with contextlib.suppress(RecordingError):
            return hashed(context, recording)
    return recording


def _header_duration(context: RunContext, recording: Recording) -> float | None:
    with contextlib.suppress(OSError), context.filesystem.open(recording.source) as file:
        return header_duration(file)
    return None
