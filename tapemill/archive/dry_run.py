"""What a run would do. It writes nothing, takes no lock and needs no model."""

import contextlib
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tapemill.archive.scan import Reason, Scan, scan
from tapemill.configs.errors import RecordingError
from tapemill.configs.settings import STAGES, Settings, Stage
from tapemill.inputs.paths import S3
from tapemill.runtime.context import RunContext
from tapemill.stages.audio.packets import claimed_seconds
from tapemill.tables import parts
from tapemill.tables.folder import Entry, peek_entries
from tapemill.types import Recording

# The first stage that a setting affects, where that is not the one that its section is named for.
_FIRST: Mapping[str, Stage] = {"model": "mel", "engine": "encode", "audio.channel_names": "export"}


@dataclass(frozen=True)
class Planned:
    path: str
    seconds: float | None  # from its header, for a new file
    stages: Sequence[Stage]  # if the cache still holds the results of the earlier ones
    why: str


def dry_run(
    context: RunContext, inputs: Sequence[str], out: Path
) -> tuple[Scan, Iterator[Planned]]:
    entries = peek_entries(out)
    found = scan(context, inputs, out, entries)
    before = dict(parts.rows(out, "recordings", ["path", "settings"])) if found.pending else {}
    sizes = {entry.size for entry in entries.values()}
    donors = {entry.result_key: entry for entry in entries.values() if entry.status != "failed"}

    def plan(recording: Recording, reason: Reason) -> Planned:
        entry, first, why = entries.get(recording.path), "audio", str(reason)
        seconds = entry.duration if entry and recording.content_hash else None
        if reason == "--from":
            first = context.redo[0]
        elif reason == "settings changed" and entry and entry.status != "failed":
            first, why = _difference(
                json.loads(before[recording.path]), context.settings_of(recording)
            )
            first = min([first, *context.redo], key=STAGES.index)
        elif (
            not context.redo
            and recording.size in sizes
            and (donor := _same_content(context, recording, donors))
        ):
            same = (
                "only its time or place changed"
                if donor.path == recording.path
                else f"the same as {donor.path}"
            )
            first, why, seconds = "export", same, donor.duration
        stages = context.stages[STAGES.index(first) :]
        return Planned(recording.path, seconds or _claimed(context, recording), stages, why)

    return found, (plan(*each) for each in found.pending)


def _difference(stored: Mapping[str, object], settings: Settings) -> tuple[Stage, str]:
    defaults = Settings().affecting_rows()
    keys = [
        key
        for key, value in settings.affecting_rows().items()
        if stored.get(key, defaults[key]) != value
    ]
    names = {
        _FIRST.get(key) or _FIRST.get(section := key.partition(".")[0], section) for key in keys
    }
    first = next((stage for stage in STAGES if stage in names), STAGES[-1])
    return first, f"{', '.join(keys) or 'its metadata'} changed"


def _same_content(
    context: RunContext, recording: Recording, donors: Mapping[str, Entry]
) -> Entry | None:
    if not recording.source.startswith(S3):  # not worth a download
        with contextlib.suppress(RecordingError):
            hashed = replace(recording, content_hash=context.reader.hash(Path(recording.source)))
            return donors.get(context.result_key(hashed))
    return None


def _claimed(context: RunContext, recording: Recording) -> float | None:
    with contextlib.suppress(OSError), context.filesystem.open(recording.source) as file:
        return claimed_seconds(file)
    return None
