"""Describes a recording as its rows were made, for a command that changes nothing but its text."""

import contextlib
import json
import logging
from dataclasses import replace
from typing import Any

from tapemill.configs.errors import UsageError
from tapemill.configs.loading import as_overrides
from tapemill.configs.manifest import Manifest, merge_rows
from tapemill.configs.result_keys import FIRST_DEFAULTS
from tapemill.configs.rules import ReplacementRules
from tapemill.inputs.paths import on_disk
from tapemill.inputs.rttm_folder import RTTM_FILES
from tapemill.runtime.context import RunContext
from tapemill.tables.curation import Curated
from tapemill.tables.schemas import RecordingRow
from tapemill.types import Recording

log = logging.getLogger(__name__)

_FROM_FILES = ("export.replace", "speakers.rttm")  # a row has only a hash of each


def of_row(row: RecordingRow) -> Recording:
    """Returns the recording with its row's settings, except its rules and its RTTM file."""
    stored = FIRST_DEFAULTS | json.loads(row.settings)
    plain = {key: stored[key] for key in FIRST_DEFAULTS if key not in _FROM_FILES}
    recording = Recording(row.path, on_disk(row.source), row.size, row.mtime_ns, row.content_hash)
    metadata = tuple(sorted(row.metadata.items()))
    return replace(recording, overrides=as_overrides(plain), metadata=metadata)


def as_stored(context: RunContext, row: RecordingRow, record: Curated | None) -> Recording:
    """Returns the recording with all its row's settings. The context has those of the last run."""
    recording = of_row(row)
    overrides = dict(recording.overrides) | _from_files(context, row, record)
    if not json.loads(row.settings).get("export.replace"):
        overrides["export.replace"] = ReplacementRules()
    elif not overrides["export.replace"].pairs:
        log.warning("The next run applies its --replace rules to %s again.", row.path)
    return replace(recording, overrides=tuple(sorted(overrides.items())))


def _from_files(context: RunContext, row: RecordingRow, record: Curated | None) -> dict[str, Any]:
    settings = context.settings
    with contextlib.suppress(UsageError):  # the next run says what is wrong with its files
        if folder := settings.speakers.rttm_dir:
            file = RTTM_FILES.match([row.path], folder).get(row.path)
            settings = settings.overridden(as_overrides({"speakers.rttm": file}) if file else ())
        if manifest := settings.run.manifest:
            rows = Manifest(manifest).find_all(row.path, row.source)
            settings = settings.overridden(merge_rows(rows).overrides if rows else ())
    settings = settings.overridden(as_overrides(record.settings) if record else ())
    return {"export.replace": settings.export.replace, "speakers.rttm": settings.speakers.rttm}
