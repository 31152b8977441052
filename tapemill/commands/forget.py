"""Removes recordings from an output folder and its caches, and keeps later runs off them."""

import logging
import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tapemill import disk
from tapemill.commands.editing import editing
from tapemill.commands.names import find_records
from tapemill.inputs.paths import S3, on_disk
from tapemill.store.catalogue import Catalogue
from tapemill.store.file_names import locate
from tapemill.store.records import NONE, Record

log = logging.getLogger(__name__)


def forget(out: Path, names: Sequence[str], cache: str | None = None) -> list[str]:
    """Returns the paths. One commit decides it, and whichever command comes next can finish it."""
    with editing(out, cache) as (_, store, reconciler):
        catalogue = store.catalogue
        named = find_records(catalogue, names, catalogue.records.values(), "no recording")
        records, copies = _with_namesakes(catalogue, named)
        forgotten = [
            replace(each, state="forgotten", correction=None, kept=NONE, pinned=NONE, failure="")
            for each in records
        ]
        rows = [each.path for each in records if store.has_rows(each)]
        store.commit(forgotten, replace(catalogue.folder, must_compact=True), removed=rows)
        for copy in copies:
            log.warning("%s is a copy with the same audio, and stays. Forget it too.", copy.path)
        _warn_of_backups(catalogue, records)
        reconciler.publication.warn_of_earlier_copies()
    return list(dict.fromkeys(each.path for each in records))


def undo(out: Path, names: Sequence[str]) -> list[str]:
    with editing(out) as (_, store, reconciler):
        forgotten = [each for each in store.catalogue.records.values() if each.state == "forgotten"]
        named = find_records(store.catalogue, names, forgotten, "no forgotten recording")
        reconciler.update(deadline=0)  # which finishes a `forget` that was killed
        sources = {each.source for each in named}
        records = [store.catalogue.records[e.id] for e in forgotten if e.source in sources]
        store.commit([replace(each, state="absent") for each in records])
    return list(dict.fromkeys(each.path for each in named))


def _with_namesakes(
    catalogue: Catalogue, named: Sequence[Record]
) -> tuple[list[Record], list[Record]]:
    """Adds the traces of the same audio under other names. Returns those, and the copies.

    A copy that has rows or a correction stays even if its file is away, as on an unmounted share.
    """
    contents, sources = {each.content for each in named} - {None}, {each.source for each in named}
    records, copies = {each.id: each for each in named}, []
    for other in catalogue.records.values():
        if other.content in contents and other.id not in records and other.state != "forgotten":
            exists = other.source.startswith(S3) or os.path.lexists(on_disk(other.source))
            is_kept = other.state == "stored" or other.correction
            if other.source in sources or not (exists or is_kept):
                records[other.id] = other
            elif is_kept:
                copies.append(other)
    return list(records.values()), copies


def _warn_of_backups(catalogue: Catalogue, records: Sequence[Record]) -> None:
    """Names the files that an editor may have saved beside theirs, such as ELAN's `x.eaf.001`."""
    ours = {
        locate(catalogue.out, f.name) for each in catalogue.records.values() for f in each.files
    }
    names = defaultdict[Path, set[str]](set)
    for file in (locate(catalogue.out, own.name) for each in records for own in each.files):
        names[file.parent].add(file.name.lower())
    for folder, own in names.items():
        for name in disk.names(folder):
            starts = (name.lower()[:end] for end in range(1, len(name) + 1))
            if folder / name not in ours and not own.isdisjoint(starts):
                log.warning("%s is not tapemill's, so it stays. Check it.", folder / name)
