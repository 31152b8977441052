"""Makes the files, the report, the caches and the published copy agree with catalogue and rows.

Each step compares what is there with what should be, so none needs to know where an earlier command
was killed. `owed` makes the same comparisons, and changes nothing.
"""

import contextlib
import logging
import time
from collections import deque
from collections.abc import Collection, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from tapemill.configs.errors import RunError, UsageError
from tapemill.configs.loading import load_settings
from tapemill.configs.options import FOLDER_KEYS
from tapemill.derived import DERIVED
from tapemill.formatting import pluralise
from tapemill.runtime.context import RunContext
from tapemill.runtime.graph import Graph
from tapemill.runtime.purging import cached_contents, purge
from tapemill.runtime.summary import Published
from tapemill.store.catalogue import Catalogue
from tapemill.store.deriving import backlog, derive
from tapemill.store.folder import Entries, Store
from tapemill.store.publication import Publication
from tapemill.store.records import Record
from tapemill.store.redactor import Redactor
from tapemill.store.report import is_behind, write_report
from tapemill.store.sweep import sweep
from tapemill.store.tables import commits
from tapemill.store.tables.rows import RecordingRow, Transcript
from tapemill.store.transcript_files import FileComparison, TranscriptFiles

log = logging.getLogger(__name__)


class Reconciler:
    def __init__(self, store: Store, context: RunContext) -> None:
        self._store, self._context, self._catalogue = store, context, store.catalogue
        self.files, self.redactor = TranscriptFiles(store), Redactor(store.catalogue)
        self.redacted: list[RecordingRow] = []  # the rows that redaction has changed
        self.unwritten: list[str] = []  # the paths whose new formats there was no time for
        self.underived: set[str] = set()  # and those that a derived table still lacks
        self.publication = Publication(self._catalogue)
        self.publication.mend_index(store)  # while the files to withdraw are still on record

    def update(self, deadline: float, keep: Collection[str | None] = ()) -> None:
        """Does all but publishing. After the `deadline`, new formats and new tables wait.

        The caches keep the contents in `keep`, which are still being transcribed.
        """
        store, records = self._store, self._catalogue.records
        self.files.release(list(records.values()))
        self._delete_undone()
        for cache, contents in _exposed(self._catalogue, self._context.graph, keep):
            for content in contents:
                purge(cache, self._context.graph.storages(), content)
        try:
            if changed := sweep(store, self.redactor, self._context.run_id):
                self.redacted += changed
                log.info(
                    "Redacted words in %s that had rows.", pluralise(len(changed), "recording")
                )
                self.publication.warn_of_earlier_copies()
            self._write_files(deadline)
        except UsageError:  # a file of rules is missing, which must not hold up a removal
            self._tidy()
            self._publish_if_begun()
            raise
        self._tidy()
        self.derive(deadline)

    def derive(self, deadline: float) -> None:
        """Fills the derived tables. The context has the settings that the folder remembers."""
        self.underived = derive(self._store, self._context.settings, deadline)

    def publish(self, may_rebuild: bool = False) -> Published | None:
        """`may_rebuild` says whether a copy that has vanished is written anew, or is an error."""
        self._context.stats.activity = "publish"
        return self.publication.update(self._store, may_rebuild)

    def finish_owed(self, keep: Collection[str | None]) -> None:
        """Does what must not wait for a run's end. Publishing is tried again then."""
        self.update(deadline=0, keep=keep)
        self._publish_if_begun()

    def _publish_if_begun(self) -> None:
        if self.publication.is_behind(if_begun=True):
            with contextlib.suppress(RunError):
                self.publish()

    def _tidy(self) -> None:
        self.publication.secrets.remove(self._store)
        folder = self._catalogue.folder
        self._store.tables.compact(now=folder.must_compact)
        self._store.commit(folder=replace(folder, must_compact=False))
        if is_behind(self._store.path):
            write_report(self._store.path, has_lock=True)

    def _delete_undone(self) -> None:
        if records := _with_undone_text(self._catalogue):
            files = dict.fromkeys(name for each in records for name in each.undone)
            self._store.commit([replace(each, undone=()) for each in records], files=files)

    def _write_files(self, deadline: float) -> None:
        context, files, store = self._context, self.files, self._store
        has_time, stored = time.monotonic() < deadline, self._catalogue.stored.values()
        urgent = {each.id for each in stored if files.outdated(each)}
        due = [each for each in stored if each.id in urgent or (deadline and files.wanted(each))]
        seconds = {each.path: store.entries[each.path].duration or 0 for each in due}
        context.stats.audio_to_format = sum(seconds.values()) if has_time else 0
        context.stats.audio_formatted, self.unwritten = 0, []

        def is_due(record: Record) -> bool:
            return record.id in urgent or time.monotonic() < deadline

        def taken(queue: deque[Record]) -> Iterator[Transcript]:
            """Yields the rows that there is time for, and leaves the others in the queue."""
            rows = store.tables.transcripts([each.path for each in queue])
            for record in filter(is_due, list(queue)):
                queue.remove(record)
                context.stats.audio_formatted += seconds[record.path]
                yield rows[record.path]

        for queue in map(deque, store.by_part(due)):
            if any(map(is_due, queue)):
                with context.stats.timing(context.graph.sink):
                    context.run_task(context.graph.sink, queue, partial(files.write, taken(queue)))
            self.unwritten += (each.path for each in queue)


def owed(catalogue: Catalogue, entries: Entries, graph: Graph) -> Iterator[str]:
    """Yields a sentence for each thing that the next command would have to finish."""
    out, records, redactor = catalogue.out, catalogue.records.values(), Redactor(catalogue)
    files, publication = FileComparison(catalogue, entries), Publication(catalogue)
    if commits.is_unfinished(out) or entries.keys() - catalogue.stored.keys():
        yield "A command was killed while it wrote."
    for what, own in {
        "Redaction is not finished": redactor.due(),
        "A redo is not finished": [each for each in catalogue.stored.values() if each.redo_due],
        "Transcript files are behind": [*filter(files.is_owed, records)],
        "Undone text is not deleted": _with_undone_text(catalogue),
    }.items():
        if own:
            yield f"{what} for {pluralise(len(own), 'recording')}, such as {own[0].path}."
    settings = load_settings(None, catalogue.folder.options.values(FOLDER_KEYS))
    for table in DERIVED:
        due = backlog(out, table, recipe) if (recipe := table.recipe(settings)) else ()
        if paths := [path for _, state in due for path in state.pending]:
            count = pluralise(len(paths), "recording")
            yield f"The table {table.name} lacks {count}, such as {paths[0]}."
    yield from (f"{file} holds a secret." for file, _ in publication.secrets.find())
    yield from publication.secrets.unreadable.values()
    for cache, contents in _exposed(catalogue, graph):
        count = pluralise(len(contents), "redacted or forgotten recording")
        yield f"The cache in {cache} still has results of {count}."
    if catalogue.folder.must_compact and not catalogue.unsaved:
        yield "The tables still hold the bytes of rows that were removed or redacted."
    if is_behind(out):
        yield "The report is behind the tables."
    yield from publication.problems()


def _with_undone_text(catalogue: Catalogue) -> list[Record]:
    return [
        each for each in catalogue.records.values() if each.undone and each.state == "forgotten"
    ]


def _exposed(
    catalogue: Catalogue, graph: Graph, keep: Collection[str | None] = ()
) -> Iterator[tuple[Path, set[str]]]:
    """Yields each cache with the contents that it must not hold: forgotten and redacted ones."""
    records, covers = catalogue.records.values(), Redactor(catalogue).covers
    contents = {own for each in records if each.state == "forgotten" for own in each.contents}
    if contents:  # a copy that is not forgotten may use them
        contents.difference_update(each.content for each in catalogue.stored.values())
    contents.update(own for each in records if covers(each) for own in each.contents)
    contents.difference_update(keep)
    for cache in catalogue.caches() if contents else ():
        if found := cached_contents(cache, graph, contents):
            yield cache, found
