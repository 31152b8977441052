"""Brings a published copy up to date, and touches nothing there that it did not write.

A journal in the output folder says which files of the copy are its own. A file's hash is noted
before the upload, so a run that is killed at any point knows its files again.
"""

import itertools
import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import astuple, dataclass, replace
from functools import partial
from pathlib import Path

import xxhash

from tapemill.configs.errors import RunError
from tapemill.configs.hashing import digest
from tapemill.formats.file_index import file_index, locate
from tapemill.publishing.stores import Store
from tapemill.runtime.summary import Published
from tapemill.tables import disk, parts
from tapemill.tables.commits import STATE
from tapemill.tables.journal import Journal
from tapemill.tables.schemas import TABLES

log = logging.getLogger(__name__)

_THREADS, _BATCH = 8, 64
_MAX_WARNINGS = 20
_TRANSCRIPTS = "transcripts"
# `recordings` says what is done, so a reader must find the rest in place before it.
_ORDER = [_TRANSCRIPTS, *sorted((each.name for each in TABLES), key="recordings".__eq__)]


@dataclass(frozen=True)
class _Copy:
    hashes: list[str]  # of its content; the old one and the new while an upload is under way
    origin: str = ""  # the stamp of the file that it was made from, once it is uploaded
    stamp: str = ""  # its own size and time, once a listing has shown them


@dataclass(frozen=True)
class _Source:
    stamp: str
    read: Callable[[], bytes]


class Mirror:
    """The caller must hold the output folder's lock."""

    def __init__(self, out: Path, location: str, store: Store) -> None:
        self._out, self._location, self._store = out, location, store
        name = f"published-{digest(location)}"
        self._journal = Journal(out / STATE / f"{name}.jsonl", lambda each: _Copy(*each), astuple)
        # The hashes of files that went missing or were changed there. They come back when a share
        # is mounted again. Their names are hashed too, as they may be forgotten ones.
        self._lost: Journal[list[str]] = Journal(out / STATE / f"{name}-lost.jsonl", list, list)
        self._lock, self._written = threading.Lock(), set[str]()

    def update(self, may_rebuild: bool) -> Published:
        """`may_rebuild` says whether a copy that has vanished is written anew, or is an error."""
        sources, entries = dict(_sources(self._out)), self._journal.entries
        there = dict(itertools.chain(*map(self._store.stamps, _ORDER)))
        if any(each.origin for each in entries.values()) and not there:
            if not may_rebuild:
                raise OSError("the copy is not there")
            log.warning(
                "The copy in %s has gone, so it is written anew. If its drive is not mounted, "
                "mount it and run again.",
                self._location,
            )
        for name in entries.keys() - there.keys():
            self._lose(name)
        unsure = [
            name
            for name, stamp in there.items()
            if (entries[name].stamp != stamp if name in entries else name in sources)
            or (name not in entries and digest(name) in self._lost.entries)
        ]
        _in_parallel(lambda name: self._verify(name, there[name], sources.get(name)), unsure)
        foreign = {n for n in unsure if n not in entries or entries[n].stamp != there[n]}
        self._refuse(sorted(foreign))
        removed = sorted(entries.keys() - sources.keys() - foreign)
        for name in foreign & entries.keys():
            self._lose(name)
        for name in removed:
            self._store.delete(name)
            self._journal.record(name, None)
        for folder in _ORDER:
            due = [
                name
                for name, source in sources.items()
                if name.startswith(f"{folder}/") and name not in foreign
                if name not in entries or entries[name].origin != source.stamp
            ]
            _in_parallel(lambda name: self._upload(name, sources[name]), due)
        for folder in {name.partition("/")[0] for name in self._written}:
            for name, stamp in self._store.stamps(folder):
                if name in self._written:
                    self._journal.record(name, replace(entries[name], stamp=stamp))
        self._journal.compact()
        return Published(self._location, len(self._written), len(removed))

    def _verify(self, name: str, stamp: str, source: _Source | None) -> None:
        """Reads a file of unknown origin. It is ours if it holds what we wrote, or would write."""
        found, known = _hash(self._store.read(name)), self._journal.entries.get(name)
        hashes = [*(known.hashes if known else ()), *self._lost.entries.get(digest(name), ())]
        if found in hashes or (source and found == _hash(source.read())):
            self._record(name, _Copy([found], stamp=stamp))

    def _lose(self, name: str) -> None:
        hashes = [*self._journal.entries[name].hashes, *self._lost.entries.get(digest(name), ())]
        self._lost.record(digest(name), list(dict.fromkeys(hashes)))
        self._journal.record(name, None)

    def _refuse(self, foreign: Sequence[str]) -> None:
        """Stops for a table's file, as the other tables would no longer agree with it."""
        if tables := [name for name in foreign if not name.startswith(f"{_TRANSCRIPTS}/")]:
            raise RunError(
                f"{self._location}/{tables[0]} is not as {self._out} published it, so nothing "
                f"there was changed. Delete {' and '.join(tables[:_MAX_WARNINGS])} there, or give "
                "--publish another place. "
                f"The results are safe in {self._out}."
            )
        for name in foreign[:_MAX_WARNINGS]:
            log.warning(
                "%s/%s is not as tapemill published it, so it was neither updated nor removed. "
                "Delete it to bring the copy in step.",
                self._location,
                name,
            )
        if len(foreign) > _MAX_WARNINGS:
            log.warning("More such files were left alone: %d.", len(foreign) - _MAX_WARNINGS)

    def _upload(self, name: str, source: _Source) -> None:
        content, known = source.read(), self._journal.entries.get(name)
        if known and known.hashes == [_hash(content)]:
            self._record(name, replace(known, origin=source.stamp))
            return
        self._record(name, _Copy([new := _hash(content), *(known.hashes if known else ())]))
        self._store.write(name, content)
        self._record(name, _Copy([new], source.stamp))
        self._written.add(name)

    def _record(self, name: str, copy: _Copy) -> None:
        with self._lock:
            self._journal.record(name, copy)


def _sources(out: Path) -> Iterator[tuple[str, _Source]]:
    for table in TABLES:
        for part in parts.numbers(out, table.name):
            file = parts.locate(out, table.name, part)
            read = partial(parts.plain_copy, out, table.name, part)
            yield f"{table.name}/{file.name}", _Source(_stamp(file), read)
    for name in file_index(out).entries:
        if disk.exists(file := locate(out, name)):
            yield f"{_TRANSCRIPTS}/{name}", _Source(_stamp(file), file.read_bytes)


def _stamp(file: Path) -> str:
    status = file.stat()
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ino}"


def _hash(content: bytes) -> str:
    return xxhash.xxh3_128_hexdigest(content)


def _in_parallel(work: Callable[[str], None], names: Sequence[str]) -> None:
    """The first failure, or Ctrl-C, cancels what has not begun."""
    with ThreadPoolExecutor(_THREADS) as pool:
        for first in range(0, len(names), _BATCH):
            list(pool.map(work, names[first : first + _BATCH]))
