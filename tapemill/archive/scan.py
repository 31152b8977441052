"""Compares the inputs with the output folder: what needs work and why, what moved, what is gone.

It changes nothing, so a dry run and a run share it.
"""

import functools
import logging
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from tapemill.archive import unknown_files
from tapemill.archive.identity import Identities, identify
from tapemill.archive.pruning import find_gone
from tapemill.configs.errors import UnreachableError
from tapemill.configs.folders import home
from tapemill.configs.options import FILE_KEYS, FOLDER_KEYS, ROW_KEYS, Options
from tapemill.configs.result_keys import ResultKey
from tapemill.inputs.discovery import (
    Listing,
    choose_roots,
    discover,
    has_media_extension,
    stat_inputs,
)
from tapemill.inputs.paths import below, is_inside, on_disk, passes_filters, printable
from tapemill.runtime.context import RunContext
from tapemill.store import inputs as history
from tapemill.store.catalogue import Catalogue
from tapemill.store.deriving import changes_derived_tables
from tapemill.store.folder import Entries
from tapemill.store.publication import with_destination
from tapemill.store.records import FolderRecord, InputOptions, Record
from tapemill.store.redactor import Redactor, with_rules
from tapemill.store.resolver import Resolved, Resolver
from tapemill.store.tables.folder import RecordingEntry
from tapemill.store.tables.rows import CURATED
from tapemill.types import Recording

log = logging.getLogger(__name__)

Reason = Literal["new", "changed", "settings changed", "failed before", "--from"]


@dataclass(frozen=True)
class Job:
    """A recording to work on, and its record as it is to be committed with the rows."""

    recording: Recording
    record: Record
    # If a corrected recording's file has changed, the model hears it as a new one first. This is
    # the recording with its correction, for the case that the same is said in it.
    corrected: Recording | None = None
    reason: Reason = "new"
    changes: Sequence[str] = ()  # sentences on how finished rows will be made otherwise
    origin: str = ""  # its place in a manifest


@dataclass
class Scan:
    listing: Listing
    redactor: Redactor  # with the rules that hold from this run on
    # What is to be committed before any work: what the scan found out, and what needs no new rows.
    folder: FolderRecord
    records: list[Record] = field(default_factory=list)
    moved: dict[str, RecordingEntry] = field(default_factory=dict)  # by their old paths
    overwritten: list[str] = field(default_factory=list)

    pending: list[Job] = field(default_factory=list)
    refused: dict[str, str] = field(default_factory=dict)  # the cause, by path
    without_secrets: set[str] = field(default_factory=set)  # settings of those, as they are kept
    done: set[str] = field(default_factory=set)  # paths
    failed_before: int = 0  # of those, and not moved
    out_of_time: int = 0
    gone: list[Record] = field(default_factory=list)  # those to prune
    folders: list[str] = field(default_factory=list)  # the inputs that are folders
    not_media: list[str] = field(default_factory=list)  # stamps of the files that FFmpeg refused
    new_options: list[Options] = field(default_factory=list)  # of inputs, where they change


def scan(
    context: RunContext,
    inputs: Sequence[str],
    command: Options,
    catalogue: Catalogue,
    entries: Entries,
) -> Scan:
    """`command` is what the user named. No file is opened whose size and time are unchanged."""
    chosen, sources = context.settings.run, {entry.source for entry in entries.values()}
    ours = [str(folder) for folder in (catalogue.out, context.cache.folder, home())]
    try:
        given = stat_inputs(context.filesystem, inputs, sources)
        roots = choose_roots(given, chosen.root, catalogue.roots())
        listing = discover(context.filesystem, given, roots, ours, chosen, sources)
    except UnreachableError as error:
        if not (entries and changes_derived_tables(catalogue.out, context.settings, command)):
            raise
        log.warning("%s This run goes on with the stored transcripts alone.", error)
        given, roots, listing = [], [], Listing([], [])
    folder = _with_command(context, command, catalogue, roots)
    found = Scan(listing, Redactor(catalogue, folder.redact), folder)
    files, found.not_media = unknown_files.judge(context, listing, catalogue)
    found.folders = [each.location for each in given if each.kind == "folder"]
    _Scanner(context, command, catalogue, entries, found).scan(files)
    return found


def _with_command(
    context: RunContext, command: Options, catalogue: Catalogue, roots: Sequence[str]
) -> FolderRecord:
    """Returns the folder's record with what a command names for the whole folder."""
    folder, settings = catalogue.folder.with_cache(context.cache.folder), context.settings
    folder = replace(folder, options=folder.options.then(command.only(FOLDER_KEYS)))
    folder = with_rules(folder, command, settings)
    if context.graph.sink not in context.selection.stages:
        return folder
    used = list(map(printable, roots))
    older = (each for each in folder.roots if not (settings.run.root and each in used))
    folder = replace(folder, roots=tuple(dict.fromkeys([*older, *used])))
    return with_destination(folder, catalogue.out, command, settings)


class _Scanner:
    def __init__(
        self,
        context: RunContext,
        command: Options,
        catalogue: Catalogue,
        entries: Entries,
        found: Scan,
    ) -> None:
        self._context, self._catalogue, self._entries = context, catalogue, entries
        self._found, self._resolver = found, Resolver(catalogue)
        self._chosen, self._named = context.settings.run, command.for_recordings()
        self._exporting = context.graph.sink in context.selection.stages
        for_files = command.only(FILE_KEYS)
        # A settings file that this command replaces may be gone.
        self._layout = functools.cache(lambda options: self._resolver.layout(options.frozen()))
        self._with_named = functools.cache(lambda options: options.then(self._named))
        typed = Options(None, command.settings).only(FILE_KEYS)  # so that a file is read anew
        self._with_formats = functools.cache(
            lambda options: options.then(typed if options.config == command.config else for_files)
        )

    def scan(self, files: Sequence[Recording]) -> None:
        found, catalogue = self._found, self._catalogue
        identities = identify(self._context, catalogue, found.listing, files)
        found.out_of_time = len(identities.out_of_time)
        inputs = history.InputHistory(self._remember_inputs(identities))
        wanted = []
        for file, record in identities.files:
            source = printable(file.source)
            if record and record.state == "forgotten":
                found.listing.skip(file.source, "forgotten")
                self._commit(
                    record.at(
                        file.path,
                        source,
                        file.size,
                        file.mtime_ns,
                        file.content_hash or record.content,
                    )
                )
                continue
            if record is None:
                options = inputs.options_for(source, file.path)
                record = Record(catalogue.new_id(), file.path, source, options=options)
            named = self._with_named(record.options)
            wanted.append(
                (file, record if named == record.options else replace(record, options=named))
            )
        for resolved in self._resolver.resolve(wanted, _skipped_paths(found.listing)):
            self._decide(resolved)
        if manifest := self._context.settings.run.manifest:
            # Files that were named one by one are not expected to use up the manifest.
            self._resolver.warn_of_unused_rows(manifest, even_if_some_match=bool(found.folders))
        if self._exporting:
            self._unseen(identities)

    def _remember_inputs(self, identities: Identities) -> Sequence[InputOptions]:
        """Adds the command to the history of its inputs. Returns the history before that."""
        found, chosen, before = self._found, self._chosen, self._found.folder.inputs
        for old, new in sorted(set(_moved_folders(identities)) if before else ()):
            before = history.with_move(before, old, new)
        if not self._exporting:
            return before
        takes_new = self._named and (not chosen.only or "new" in chosen.only)
        places = list(map(printable, found.folders)) if takes_new else []
        named = [InputOptions(each, chosen.include, chosen.exclude, self._named) for each in places]
        after = replace(found.folder, inputs=history.with_command(before, named))
        found.folder = found.redactor.clean_folder(after)
        if found.folder.inputs != before and self._named.values(ROW_KEYS):
            earlier = map(history.InputHistory(before).options_for, places)
            pairs = {(options, self._with_named(options)) for options in earlier}
            found.new_options = [b for a, b in pairs if _for_rows(a) != _for_rows(b)]
        return before

    def _decide(self, resolved: Resolved) -> None:
        found, only, recording = self._found, self._chosen.only, resolved.recording
        record = self._catalogue.records.get(resolved.record.id, resolved.record)
        entry = self._entries.get(record.path) if record.state == "stored" else None
        reason = self._reason(resolved, entry)
        selected = not only or not _only_values(reason, entry).isdisjoint(only)
        obstacle = self._resolver.obstacle(resolved) if reason or record.damaged else None
        if entry and self._exporting:
            record = self._follow(recording, record, entry)
            if selected and not reason and not obstacle:
                record = self._settled(record, resolved.record.options)
            elif selected and obstacle and not record.damaged:
                record = replace(record, failure=obstacle)
            self._commit(self._laid_out(record))
        if obstacle and selected and self._exporting:
            found.refused[recording.path] = obstacle
        elif reason is None:
            found.done.add(recording.path)
            found.failed_before += bool(
                entry and entry.status == "failed" and entry.path == recording.path
            )
        elif selected:
            found.pending.append(self._job(resolved, reason, entry))
            given = resolved.record.options.given() | resolved.record.kept.given()
            found.without_secrets |= resolved.lost & given
        else:
            found.listing.skip(recording.source, f"not {' or '.join(self._chosen.only)}")

    def _reason(self, resolved: Resolved, entry: RecordingEntry | None) -> Reason | None:
        context, recording = self._context, resolved.recording
        if entry is None:
            return "new"
        if recording.content_hash != entry.content_hash or (
            not entry.content_hash and _stat(recording) != _stat(entry)
        ):
            return "changed"
        if entry.retry or (entry.status == "failed" and "failed" in self._chosen.only):
            return "failed before"
        key = ResultKey.before_redaction(entry.result_key)
        if key not in map(str, context.accepted_keys(recording)) and not (
            resolved.lost
            and not resolved.record.redo_due
            and bool(recording.correction) == ("corrected" in entry.flags)
            and not self._resolver.changes(resolved)
        ):
            return "settings changed"
        redo = context.selection.redo
        forced = redo and (entry.status != "failed" or context.graph.source in redo)
        return "--from" if forced else None

    def _job(self, resolved: Resolved, reason: Reason, entry: RecordingEntry | None) -> Job:
        recording, corrected = resolved.recording, None
        record = replace(resolved.record, layout=self._resolver.layout(resolved.record.options))
        if recording.correction and reason == "changed":
            fresh = replace(record, pinned=record.pinned.only(["decode.task"]), correction=None)
            recording, corrected = self._resolver.again(recording, fresh), recording
        is_finished = entry and entry.status != "failed" and reason == "settings changed"
        changes = self._resolver.changes(resolved) if is_finished else []
        return Job(recording, record, corrected, reason, changes, resolved.origin)

    def _follow(self, file: Recording, record: Record, entry: RecordingEntry) -> Record:
        """Has the rows go with their recording to its new place."""
        is_same = file.content_hash and file.content_hash == entry.content_hash
        source, (size, mtime_ns) = printable(file.source), _stat(file if is_same else entry)
        if (file.path, source, size, mtime_ns) == (entry.path, entry.source, *_stat(entry)):
            return record
        run_id = entry.run_id if file.path == entry.path else self._context.run_id
        self._found.moved[entry.path] = moved = entry._replace(
            path=file.path, source=source, size=size, mtime_ns=mtime_ns, run_id=run_id
        )
        return record.stored_as(moved)

    def _settled(self, record: Record, options: Options) -> Record:
        """Returns the record of a recording whose rows are those that `options` would give."""
        if options == record.options and not (record.redo_due or record.failure):
            return record
        return replace(record, options=options, redo_due=False, failure="")

    def _laid_out(self, record: Record) -> Record:
        """Options for transcript files need no new rows, so --only does not hold them back."""
        options = self._with_formats(record.options)
        layout = self._layout(options)
        if options == record.options and layout == record.layout:
            return record
        return replace(record, options=options, layout=layout)

    def _unseen(self, identities: Identities) -> None:
        found, seen = self._found, {record.id for _, record in identities.files if record}
        found.overwritten = [
            each.path for each in identities.overwritten if each.path in self._entries
        ]
        found.records += (replace(each, state="absent") for each in identities.overwritten)
        seen.update(each.id for each in identities.overwritten)
        unseen = [each for each in self._catalogue.stored.values() if each.id not in seen]
        found.gone = find_gone(unseen, found.listing, identities, self._chosen)
        folders = list(map(printable, found.folders))
        for record in (each for each in unseen if self._with_formats(each.options) != each.options):
            is_given = any(is_inside(record.source, folder) for folder in folders)
            if is_given and passes_filters(record.path, self._chosen.include, self._chosen.exclude):
                self._commit(self._laid_out(record))

    def _commit(self, record: Record) -> None:
        before = self._catalogue.records[record.id]
        if record is not before and (record := self._found.redactor.clean(record)) != before:
            self._found.records.append(record)


def _stat(file: Recording | RecordingEntry) -> tuple[int | None, int | None]:
    return file.size, file.mtime_ns


def _for_rows(options: Options) -> object:
    return options.config, {
        key: value for key, value in options.settings.items() if key in ROW_KEYS
    }


def _only_values(reason: Reason | None, entry: RecordingEntry | None) -> set[str]:
    """Returns the values of --only that select this recording."""
    if entry is None:
        return {"new"}
    kinds = {
        "failed": entry.status == "failed",
        "flagged": set(entry.flags) - CURATED,
        "stale": reason not in ("--from", "failed before"),
    }
    return {kind for kind, applies in kinds.items() if applies}


def _moved_folders(identities: Identities) -> Iterator[tuple[str, str]]:
    """Yields the old and new places of the roots that have moved, and of renamed folders."""
    is_gone = functools.cache(lambda folder: not os.path.lexists(on_disk(folder)))
    for file, record in identities.files:
        if record and record.source != (source := printable(file.source)):
            old, new = history.moved_folder(record.source, source)
            if old != record.source and (file.path == record.path or is_gone(old)):
                yield old, new


def _skipped_paths(listing: Listing) -> Iterator[str]:
    for location, _ in listing.skipped:
        if has_media_extension(location):
            roots = (root for root in set(listing.roots) if is_inside(location, root))
            yield from (printable(below(location, root)) for root in roots)
