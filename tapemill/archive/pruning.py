"""Finds the recordings whose files are gone, for --prune."""

import functools
import logging
import os
import posixpath
from collections import Counter
from collections.abc import Collection, Sequence

from tapemill.archive.identity import Identities
from tapemill.configs.settings import RunSettings
from tapemill.formatting import pluralise
from tapemill.inputs.discovery import Listing
from tapemill.inputs.paths import S3, folded, is_inside, on_disk, passes_filters, printable
from tapemill.store.records import Record

log = logging.getLogger(__name__)


def find_gone(
    unseen: Sequence[Record], listing: Listing, identities: Identities, chosen: RunSettings
) -> list[Record]:
    """Returns those to prune, of the recordings with rows that no listed file has claimed."""
    if not (chosen.prune and unseen):
        return []
    if listing.errors:
        log.warning("Nothing is pruned, as some folders could not be listed.")
        return []
    claimed = {printable(file.source) for file, _ in identities.files}
    spellings = set(map(folded, listing.present))
    # A file that could not be hashed may be any recording of its size.
    waiting = {file.size for file in identities.unhashed}
    gone = [
        record
        for record in unseen
        if record.source in claimed
        or (record.size not in waiting and _is_gone(record, listing, spellings, chosen))
    ]
    if chosen.confirm:
        return gone
    emptied = functools.cache(_emptied)
    folders = {each.id: emptied(posixpath.dirname(each.source)) for each in gone}
    for folder, count in Counter(filter(None, folders.values())).items():
        log.warning(
            "%s is empty, as a share is when it is not mounted, so its %s kept. If the files are "
            "really gone, delete that folder, or add --confirm.",
            folder,
            pluralise(count, "recording is", "recordings are"),
        )
    return [each for each in gone if not folders[each.id]]


def _is_gone(
    record: Record, listing: Listing, spellings: Collection[str], chosen: RunSettings
) -> bool:
    return (
        record.source not in listing.present
        and any(is_inside(record.source, printable(place)) for place in listing.inputs)
        and passes_filters(record.path, chosen.include, chosen.exclude)
        and not any(is_inside(record.source, link) for link in listing.dangling)
        # It may have been given by name once, from a folder that a listing passes over. Where
        # the file system ignores case, it still seems to exist after a change of case.
        and (not os.path.lexists(on_disk(record.source)) or folded(record.source) in spellings)
    )


def _emptied(folder: str) -> str | None:
    """Returns the nearest folder above a file that exists, if it holds no file but hidden ones."""
    if folder.startswith(S3):
        return None  # a prefix cannot be unmounted, and an empty one does not exist
    while not os.path.isdir(on_disk(folder)):  # noqa: PTH112 (it never raises)
        folder = posixpath.dirname(folder)
    for _, folders, names in os.walk(on_disk(folder)):
        folders[:] = [name for name in folders if not name.startswith(".")]
        if any(not name.startswith(".") for name in names):
            return None
    return folder
