"""Works out what a run would do, by planning it against the cache.

It changes neither the output nor the stage cache, takes no lock, runs no model and downloads
no weights.
"""

import contextlib
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tapemill.archive.checks import check_after_scan, check_before_scan
from tapemill.archive.differences import StoredSettings
from tapemill.archive.duplicates import Duplicates
from tapemill.archive.scan import Reason, Scan, scan
from tapemill.configs.errors import RecordingError
from tapemill.inputs.paths import S3
from tapemill.runtime.context import RunContext
from tapemill.runtime.forecast import Forecast, enabled_stages, forecast
from tapemill.stages.audio.packets import header_duration
from tapemill.stages.audio.stage import hashed
from tapemill.tables.folder import peek_entries
from tapemill.types import Recording


@dataclass(frozen=True)
class PlannedRecording:
    path: str
    seconds: float | None  # from its header, for a new file
    stages: Sequence[str]  # that would compute something, in order
    enabled: Sequence[str]  # all stages that its settings call for
    why: str
    caveats: Collection[str]


def dry_run(
    context: RunContext, inputs: Sequence[str], out: Path
) -> tuple[Scan, Iterator[PlannedRecording]]:
    """Refuses what the run would refuse. Returns the scan, and a plan for each pending file."""
    check_before_scan(context, out)
    entries = peek_entries(out)
    found = scan(context, inputs, out, entries)
    check_after_scan(context, found)
    before = StoredSettings(context, out, found)
    sizes, duplicates = {entry.size for entry in entries.values()}, Duplicates(context, entries)

    def plan(recording: Recording, reason: Reason) -> PlannedRecording:
        entry, why = entries.get(recording.path), str(reason)
        seconds = entry.duration if entry and recording.content_hash else None
        if recording.content_hash is None and recording.size in sizes:
            (recording,) = found.curator.follow([_with_hash(context, recording)])
        if duplicate := duplicates.find(recording):
            expected = Forecast({context.graph.sink})
            seconds, original = duplicate.entry.duration, duplicate.entry.path
            same_file = original == recording.path
            why = "only its time or place changed" if same_file else f"the same as {original}"
        else:
            expected = forecast(context, recording)
        if reason == "settings changed":
            why = f"{', '.join(before.differences(recording))} changed"
        enabled = enabled_stages(context, recording)
        return PlannedRecording(
            recording.path,
            seconds or _header_duration(context, recording),
            [stage.name for stage in enabled if stage in expected.stages],
            [stage.name for stage in enabled],
            why,
            expected.caveats,
        )

    return found, (plan(*each) for each in found.pending)


def _with_hash(context: RunContext, recording: Recording) -> Recording:
    if not recording.source.startswith(S3):  # which is not worth a download
        with contextlib.suppress(RecordingError):
            return hashed(context, recording)
    return recording


def _header_duration(context: RunContext, recording: Recording) -> float | None:
    with contextlib.suppress(OSError), context.filesystem.open(recording.source) as file:
        return header_duration(file)
    return None
