"""Refuses a run's inputs and settings before any work is done."""

from collections.abc import Sequence
from pathlib import Path

from tapemill.archive.scan import Scan
from tapemill.configs.errors import UsageError
from tapemill.configs.manifest import Manifest
from tapemill.inputs.discovery import choose_roots, stat_inputs
from tapemill.inputs.rttm_folder import RTTM_FILES
from tapemill.publishing.destinations import check_destination
from tapemill.runtime.context import RunContext
from tapemill.stages.export.speakers import check_rttm_files
from tapemill.tables import parts
from tapemill.tables.folder import peek_entries


def check_inputs(context: RunContext, inputs: Sequence[str], out: Path) -> None:
    """Does the quick part of a scan, before the output folder is made or locked."""
    try:
        given = stat_inputs(context.filesystem, inputs, known=())
    except UsageError:
        known = [entry.source for entry in peek_entries(out).values()]
        given = stat_inputs(context.filesystem, inputs, known)
    choose_roots(given, context.settings.run.root, remembered=())
    if context.settings.run.manifest:
        Manifest(context.settings.run.manifest)
    if context.settings.speakers.rttm_dir:
        RTTM_FILES.list_files(context.settings.speakers.rttm_dir)


def check_before_scan(context: RunContext, out: Path) -> None:
    """Checks the settings, unless the run may only redact, make text files or publish."""
    check_destination(out, context.settings)
    export, publish = context.settings.export, context.settings.run.publish
    if not (export.formats or export.redact or publish) or not parts.numbers(out, "recordings"):
        context.check(context.settings)


def check_after_scan(context: RunContext, found: Scan) -> None:
    """Checks the run's settings, the manifest's and the RTTM files, if any recording needs work."""
    if not found.pending:
        return
    context.check(context.settings)
    check_rttm_files(context, (recording for recording, _ in found.pending))
    for overrides, origin in found.variants.items():
        try:
            context.check(context.settings.overridden(overrides))
        except UsageError as error:
            raise UsageError(f"{origin}: {error}", error.setting) from error
