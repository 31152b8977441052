"""Checks where an output folder is to be published, and keeps the copy there up to date."""

import logging
import os
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from tapemill.configs.errors import RunError, UsageError
from tapemill.configs.options import DEFAULT, Options
from tapemill.configs.settings import S3Settings, Settings
from tapemill.hashing import digest
from tapemill.inputs.paths import S3, is_inside, printable, to_location
from tapemill.runtime.summary import Published
from tapemill.store.catalogue import Catalogue, index_file
from tapemill.store.edited_secrets import EditedSecrets
from tapemill.store.file_names import file_stamp, locate
from tapemill.store.folder import Store
from tapemill.store.publishing.mirror import TRANSCRIPTS, CopyIndex, Mirror, Source
from tapemill.store.publishing.stores import open_store
from tapemill.store.records import Destination, FolderRecord
from tapemill.store.tables import parts
from tapemill.store.tables.commits import STATE, Files
from tapemill.store.tables.schemas import all_tables
from tapemill.store.transcript_files import PARKED

log = logging.getLogger(__name__)


def check_destination(out: Path, settings: Settings) -> None:
    """Refuses a folder in which the copy and the original would get in each other's way."""
    if settings.run.publish is None or (place := to_location(settings.run.publish)).startswith(S3):
        return
    copy, original = os.path.realpath(place), os.path.realpath(out)
    folders = [f"{copy}/{name}" for name in (TRANSCRIPTS, *(table.name for table in all_tables()))]
    if is_inside(copy, original) or any(is_inside(original, folder) for folder in folders):
        problem = f"overlaps the output folder {out}"
    elif os.path.isdir(f"{copy}/{STATE}"):  # noqa: PTH112 (it never raises)
        problem = "is an output folder itself"
    elif os.path.isfile(copy):  # noqa: PTH113
        problem = "is a file"
    else:
        return
    raise UsageError(
        f"--publish {printable(place)} {problem}. Give the copy a folder of its own.", "run.publish"
    )


def with_destination(
    folder: FolderRecord, out: Path, command: Options, settings: Settings
) -> FolderRecord:
    """Returns the folder's record with the place that a command names, if it names one."""
    before, named = folder.destination, command.named()
    s3 = settings.s3.endpoint, settings.s3.region
    if "run.publish" not in named:
        if before and named.keys() & {"s3.endpoint", "s3.region"}:
            return replace(folder, destination=Destination(before.location, before.owner, *s3))
        return folder
    place = settings.run.publish and to_location(settings.run.publish)
    known = {each.location: each for each in (*folder.publishers, before) if each}
    if place and (last := known.pop(place, None)) and _has_other_owner(last, out):
        raise UsageError(
            f"{printable(place)} is the published copy of {last.owner}, and {out} is a copy of "
            "that folder. Give --publish another place, or none. To take the place over, first "
            "run that folder with --publish none.",
            "run.publish",
        )
    earlier = {*folder.earlier_destinations, *([before.location] if before else [])} - {place}
    return replace(
        folder,
        destination=Destination(place, os.path.realpath(out), *s3) if place else None,
        earlier_destinations=() if named["run.publish"] == DEFAULT else tuple(sorted(earlier)),
        publishers=tuple(known.values()),
    )


def new_index(catalogue: Catalogue, folder: FolderRecord) -> Files:
    """Returns what to commit with a new destination, so that a lost index can be told later."""
    place, before = folder.destination, catalogue.folder.destination
    if not place or (before and before.location == place.location):
        return {}
    name = _index_name(place)
    return {} if catalogue.read_index(name) else index_file(name, CopyIndex().to_json())


class Publication:
    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue, self._out = catalogue, catalogue.out
        self.secrets = EditedSecrets(catalogue)  # which no published file may hold

    def mend_index(self, store: Store) -> None:
        """Replaces a lost index with one that claims the name of every file that is published."""
        if (place := self._own_place()) and not self._catalogue.read_index(_index_name(place)):
            names = [*self._sources(), *(name for name, _ in self._transcripts(every=True))]
            self._save(store, place, CopyIndex.claiming(names))

    def update(self, store: Store, may_rebuild: bool) -> Published | None:
        if not (place := self._own_place()):
            if other := self._catalogue.folder.destination:
                log.warning("%s", self._not_the_owner(other))
            return None
        s3, location = S3Settings(endpoint=place.endpoint, region=place.region), place.location
        try:
            save = partial(self._save, store, place)
            mirror = Mirror(self._out, location, open_store(location, s3), self._index(place), save)
            return mirror.update(self._sources(), may_rebuild)
        except OSError as error:
            cause = f"{error.strerror} ({error.filename})" if error.filename else str(error)
            advice = (
                "endpoint, bucket and credentials" if S3 in location else "drive and permissions"
            )
            raise RunError(
                f"Publishing to {printable(location)} failed: {cause.rstrip('.')}. Check the "
                f"{advice}. All else is done in {self._out}, and the next run finishes the copy."
            ) from error

    def is_behind(self, if_begun: bool = False) -> bool:
        """Compares the index with the folder, except for `runs`. It does not look at the copy."""
        if not (place := self._catalogue.folder.destination):
            return False
        index = self._index(place)
        return bool(index.files or not if_begun) and index.differs(self._sources(), "runs/")

    def problems(self) -> Iterator[str]:
        place = self._catalogue.folder.destination
        if place and not _has_other_owner(place, self._out) and self.is_behind():
            unfinished = f"Publishing to {printable(place.location)} did not finish."
            yield unfinished if self._own_place() else self._not_the_owner(place)

    def warn_of_earlier_copies(self) -> None:
        """Says which copies still hold what has just been forgotten or redacted."""
        for place in self._catalogue.folder.earlier_destinations:
            log.warning(
                "An earlier copy in %s was not updated. Run with --publish to it, or delete it and "
                "give --reset publish once.",
                printable(place),
            )

    def _own_place(self) -> Destination | None:
        place = self._catalogue.folder.destination
        return place if place and place.owner == os.path.realpath(self._out) else None

    def _not_the_owner(self, place: Destination) -> str:
        return (
            f"The copy in {printable(place.location)} is not updated, as {place.owner} published "
            "it. If this folder has moved, give --publish again. Otherwise give --publish none."
        )

    def _index(self, place: Destination) -> CopyIndex:
        return CopyIndex.from_json(self._catalogue.read_index(_index_name(place)))

    def _save(self, store: Store, place: Destination, index: CopyIndex) -> None:
        store.commit(files=index_file(_index_name(place), index.to_json()))

    def _sources(self) -> dict[str, Source]:
        found = {}
        for table in all_tables():
            for part in parts.numbers(self._out, table.name):
                file = parts.locate(self._out, table.name, part)
                read = partial(parts.plain_copy, self._out, table.name, part)
                found[f"{table.name}/{file.name}"] = Source(file_stamp(file), read)
        found |= self._transcripts()
        return {name: source for name, source in found.items() if source.stamp}

    def _transcripts(self, every: bool = False) -> Iterator[tuple[str, Source]]:
        for record in (self._catalogue.records if every else self._catalogue.stored).values():
            for written in record.files:
                file = locate(self._out, written.name)
                if not (written.name.startswith(PARKED) or file in self.secrets.unreadable):
                    read = partial(self.secrets.publishable, record, written)
                    yield f"{TRANSCRIPTS}/{written.name}", Source(file_stamp(file), read)


def _has_other_owner(place: Destination, out: Path) -> bool:
    """Says whether the folder that published there is another, and still does."""
    if place.owner == os.path.realpath(out):
        return False
    try:
        (other := Catalogue(Path(place.owner))).load_folder()
    except RunError:
        return True
    theirs = other.folder.destination
    is_older = os.path.exists(f"{place.owner}/{STATE}/published.json")  # noqa: PTH110
    return is_older or bool(theirs and theirs.location == place.location)


def _index_name(place: Destination) -> str:
    return f"published-{digest(place.location)}"
