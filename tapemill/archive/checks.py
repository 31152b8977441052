"""Refuses a run's inputs and settings before any work is done."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from tapemill import disk
from tapemill.archive.scan import Job, Scan
from tapemill.configs.errors import UsageError
from tapemill.configs.options import Options
from tapemill.inputs.discovery import choose_roots, stat_inputs
from tapemill.inputs.paths import printable
from tapemill.inputs.rttm_folder import RTTM_FILES
from tapemill.runtime.context import RunContext
from tapemill.stages.attribute import check_rttm_files
from tapemill.stages.recognisers import recogniser_for
from tapemill.store.catalogue import Catalogue
from tapemill.store.deriving import check_derivable
from tapemill.store.folder import read_catalogue
from tapemill.store.inputs import InputHistory
from tapemill.store.publication import check_destination
from tapemill.store.resolver import Resolver
from tapemill.store.tables.commits import STATE
from tapemill.store.tables.folder import peek_entries
from tapemill.text.manifest import Manifest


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
    """Checks the settings of a first run. Later ones depend on what the scan finds."""
    check_destination(out, context.settings)
    recogniser_for(context.settings).check(context.settings)
    check_derivable(out, context.settings, load=not context.cache.read_only)
    if is_first_run(out):
        context.check(context.settings)


def is_first_run(out: Path) -> bool:
    return not disk.exists(out / STATE)


def check_new_recordings(
    context: RunContext, inputs: Sequence[str], out: Path, command: Options
) -> None:
    """Checks the settings that a new recording would get, under each of the inputs."""
    catalogue = read_catalogue(out)
    earlier = map(InputHistory(catalogue.folder.inputs).options_for, map(printable, inputs))
    _check_options(context, catalogue, {each.then(command.for_recordings()) for each in earlier})


def check_after_scan(context: RunContext, catalogue: Catalogue, found: Scan) -> None:
    """Checks the settings that the run would store, for new recordings and for pending ones."""
    _check_options(context, catalogue, found.new_options)
    check_jobs(context, found.pending)


def check_jobs(context: RunContext, jobs: Sequence[Job]) -> None:
    check_rttm_files(context, (job.recording for job in jobs))
    origins = {job.recording.overrides: job.origin for job in reversed(jobs)}
    for overrides, origin in sorted(origins.items(), key=lambda each: bool(each[1])):
        try:
            context.check(context.settings.overridden(overrides))
        except UsageError as error:
            raise UsageError(
                f"{origin}: {error}" if origin else str(error), error.setting
            ) from error


def _check_options(context: RunContext, catalogue: Catalogue, each: Iterable[Options]) -> None:
    for overrides in map(Resolver(catalogue).check, each):
        context.check(context.settings.overridden(overrides))
