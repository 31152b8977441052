"""Brings a published copy up to date, and touches nothing there that it did not write.

An index in the output folder says which files of the copy are its own. A file's hash is noted
before the upload, so a run that is killed at any point knows its files again.
"""

import itertools
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

from tapemill.configs.errors import RunError
from tapemill.hashing import content_hash, digest
from tapemill.runtime.summary import Published
from tapemill.store.publishing.stores import Store
from tapemill.store.tables.commits import table_order

log = logging.getLogger(__name__)

TRANSCRIPTS = "transcripts"

_THREADS, _BATCH_BYTES = 8, 128 << 20
_MAX_WARNINGS = 20
_EMPTY = content_hash(b"")  # which a failed upload may leave
_ANY = "*"  # in place of a hash: whatever has that name is ours


class _Copy(NamedTuple):
    hashes: list[str]  # of its content; the old one and the new while an upload is under way
    origin: str = ""  # the stamp of the file that it was made from, once it is uploaded
    stamp: str = ""  # its own size and time, once a listing has shown them


class Source(NamedTuple):
    stamp: str  # it changes when the file does
    read: Callable[[], bytes]


@dataclass
class CopyIndex:
    files: dict[str, _Copy] = field(default_factory=dict)
    # The hashes of files that went missing or were changed there. They come back when a share is
    # mounted again. Their names are hashed too, as they may be forgotten ones.
    lost: dict[str, list[str]] = field(default_factory=dict)

    @classmethod
    def claiming(cls, names: Iterable[str]) -> Self:
        return cls({name: _Copy([_ANY]) for name in names})

    @classmethod
    def from_json(cls, stored: Any) -> Self:
        files = {name: _Copy(*each) for name, each in stored["files"].items()} if stored else {}
        return cls(files, stored["lost"] if stored else {})

    def to_json(self) -> object:
        return {"files": self.files, "lost": self.lost}

    def differs(self, sources: Mapping[str, Source], ignored: str) -> bool:
        """Says whether a file is to be sent or removed, unless its name starts with `ignored`."""

        def is_sent(name: str) -> bool:
            copy, source = self.files.get(name), sources.get(name)
            if not (copy and source):
                return not copy and digest(name) in self.lost  # somebody else's file is in its way
            return copy.origin == source.stamp or bool(
                copy.origin and copy.hashes == [content_hash(source.read())]
            )

        return not all(is_sent(n) for n in {*self.files, *sources} if not n.startswith(ignored))


class Mirror:
    """`save` commits the index. The caller must hold the output folder's lock."""

    def __init__(
        self,
        out: Path,
        location: str,
        store: Store,
        index: CopyIndex,
        save: Callable[[CopyIndex], None],
    ) -> None:
        self._out, self._location, self._store, self._index = out, location, store, index
        self._save, self._written = save, set[str]()

    def update(self, sources: Mapping[str, Source], may_rebuild: bool) -> Published:
        """`may_rebuild` says whether a copy that has vanished is written anew, or is an error."""
        files, lost = self._index.files, self._index.lost
        before, folders = (dict(files), dict(lost)), [TRANSCRIPTS, *table_order()]
        there = dict(itertools.chain(*map(self._store.stamps, folders)))
        if any(each.origin for each in files.values()) and not there:
            if not may_rebuild:
                raise OSError("the copy is not there")
            log.warning(
                "The copy in %s has gone, so it is written anew. If its drive is not mounted, "
                "mount it and run again.",
                self._location,
            )
        for name in files.keys() - there.keys():
            self._lose(name)
        unsure = [
            name
            for name, stamp in there.items()
            if (files[name].stamp != stamp if name in files else name in sources)
            or (name not in files and digest(name) in lost)
        ]
        _in_parallel(lambda name: self._verify(name, there[name], sources.get(name)), unsure)
        foreign = {n for n in unsure if n not in files or files[n].stamp != there[n]}
        self._refuse(sorted(foreign))
        for name in foreign:
            self._lose(name)
        removed = sorted(files.keys() - sources.keys())
        for name in removed:
            self._store.delete(name)
            del files[name]
        due = [
            n
            for n in sources
            if n not in foreign and files.get(n, _Copy([])).origin != sources[n].stamp
        ]
        due.sort(key=lambda name: folders.index(name.partition("/")[0]))
        for batch in self._batches(due, sources):
            self._upload(batch, sources)
        for folder in {name.partition("/")[0] for name in self._written}:
            for name, stamp in self._store.stamps(folder):
                if name in self._written:
                    files[name] = files[name]._replace(stamp=stamp)
        if (files, lost) != before:
            self._save(self._index)
        return Published(self._location, len(self._written), len(removed))

    def _verify(self, name: str, stamp: str, source: Source | None) -> None:
        """Reads a file of unknown origin. It is ours if it holds what we wrote, or would write."""
        found, hashes = content_hash(self._store.read(name)), self._hashes(name)
        if {found, _ANY} & {*hashes} or (source and found == content_hash(source.read())):
            self._index.files[name] = _Copy([found], stamp=stamp)

    def _hashes(self, name: str) -> list[str]:
        known = self._index.files.get(name, _Copy([]))
        return list(dict.fromkeys([*known.hashes, *self._index.lost.get(digest(name), ())]))

    def _lose(self, name: str) -> None:
        self._index.lost[digest(name)] = self._hashes(name)
        self._index.files.pop(name, None)

    def _refuse(self, foreign: Sequence[str]) -> None:
        """Stops for a table's file, as the other tables would no longer agree with it."""
        if tables := [name for name in foreign if not name.startswith(f"{TRANSCRIPTS}/")]:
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

    def _batches(
        self, names: Sequence[str], sources: Mapping[str, Source]
    ) -> Iterator[dict[str, bytes]]:
        """Yields the contents that differ from the copy's, as many at a time as fit in memory."""
        batch, size = dict[str, bytes](), 0
        for name in names:
            content, known = sources[name].read(), self._index.files.get(name)
            if known and known.hashes == [content_hash(content)]:
                self._index.files[name] = known._replace(origin=sources[name].stamp)
                continue
            batch[name], size = content, size + len(content)
            if size > _BATCH_BYTES:
                yield batch
                batch, size = {}, 0
        if batch:
            yield batch

    def _upload(self, batch: Mapping[str, bytes], sources: Mapping[str, Source]) -> None:
        """Sends one folder after another, so that a reader finds the rest before `recordings`."""
        files, hashes = self._index.files, {name: content_hash(batch[name]) for name in batch}
        for name in batch:
            files[name] = _Copy([hashes[name], _EMPTY, *files.get(name, _Copy([])).hashes])
        self._save(self._index)
        for _, names in itertools.groupby(batch, lambda name: name.partition("/")[0]):
            _in_parallel(lambda name: self._store.write(name, batch[name]), list(names))
        files |= {name: _Copy([hashes[name]], sources[name].stamp) for name in batch}
        self._written.update(batch)


def _in_parallel(work: Callable[[str], None], names: Sequence[str]) -> None:
    """The first failure, or Ctrl-C, cancels what has not begun."""
    with ThreadPoolExecutor(_THREADS) as pool:
        list(pool.map(work, names))
