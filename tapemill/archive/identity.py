"""Decides which recording each file is: a known one, a moved or changed one, a copy or a new one.

Content outranks the name. A file is hashed here only if it has the size of a recording that is
not where it was; the others are hashed when their turn comes.
"""

import posixpath
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from tapemill.configs.errors import RecordingError
from tapemill.inputs.discovery import Listing, path_clash_error
from tapemill.inputs.paths import S3, folded, on_disk, printable
from tapemill.runtime.context import RunContext
from tapemill.store.catalogue import Catalogue
from tapemill.store.records import Record
from tapemill.store.resolver import Resolver
from tapemill.store.tables.corrections import Correction
from tapemill.text.words import split_text, term
from tapemill.types import Recording

_HASHED_AT_ONCE = 64
# Of the shorter text's runs of three words. Two talks in one language share under a tenth.
_LEAST_SHARED = 0.3
_CLAIMS = ("absent", "forgotten", "stored")  # of two recordings that fit a file, the later gets it

# How files are paired with recordings of the same content, the surest first. A move keeps the time.
_Likeness = Callable[[str, str, int | None], object]
_LIKENESSES: Sequence[_Likeness] = (
    lambda path, source, mtime_ns: (path, mtime_ns),
    lambda path, source, mtime_ns: (posixpath.basename(path), mtime_ns),
    lambda path, source, mtime_ns: mtime_ns,
    lambda path, source, mtime_ns: source,
    lambda path, source, mtime_ns: path,
    lambda path, source, mtime_ns: posixpath.basename(path),
    lambda path, source, mtime_ns: None,
)


@dataclass
class Identities:
    # Each file with its recording's record, if it has one. Those that had to be hashed have a hash.
    files: list[tuple[Recording, Record | None]] = field(default_factory=list)
    overwritten: list[Record] = field(default_factory=list)  # another recording has their place
    unhashed: list[Recording] = field(default_factory=list)  # these may be recordings that moved
    out_of_time: list[Recording] = field(default_factory=list)  # these are left for a later run


def identify(
    context: RunContext, catalogue: Catalogue, listing: Listing, files: Sequence[Recording]
) -> Identities:
    matcher, found = _Matcher(context, catalogue, listing), Identities()
    rest = matcher.unchanged(files)
    sizes = {record.size for record in matcher.free.values() if record.content}
    nameless = matcher.forgotten_without_content(rest)
    rest = list(_hashed(context, rest, lambda f: f.size in sizes or f.path in nameless))
    for file in rest:
        if record := nameless.get(file.path):
            matcher.claim(file, record)
    rest = matcher.same_content([file for file in rest if file.path not in nameless])
    found.unhashed = [file for file in rest if file.size in sizes and not file.content_hash]
    if found.unhashed and time.monotonic() >= context.deadline:
        found.out_of_time, rest = rest, []
    claims = matcher.same_place(rest)
    found.files = [claims[file.path] for file in files if file.path in claims]
    for file, record in found.files:
        holder = catalogue.stored.get(file.path)
        if holder and holder is not record and holder.id in matcher.free:
            if record and record.state == "forgotten" and holder.source != printable(file.source):
                continue
            matcher.check_same_place(file, holder)
            found.overwritten.append(holder)
    return found


class Originals:
    """Gives a copy what people decided for its original. From then on the two go their own ways."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._resolver, self._by_content = Resolver(catalogue), defaultdict[str, list[Record]](list)
        decided = (r for r in catalogue.records.values() if r.correction or r.kept or r.redact)
        for record in sorted(decided, key=lambda each: (each.state != "stored", each.id)):
            for content in record.contents:
                self._by_content[content].append(record)

    def inherit(self, recording: Recording, record: Record) -> tuple[Recording, Record]:
        """Returns a hashed recording and its record, with whatever its new content brings."""
        content = recording.content_hash
        if content == record.content or not (others := self._by_content.get(content or "")):
            return recording, record
        rules = dict.fromkeys(rule for each in (record, *others) for rule in each.redact)
        record = replace(record, redact=tuple(rules))
        same = (r for r in others if r.content == content and (r.correction or r.kept))
        if record.correction or not (original := next(same, None)):
            return recording, record
        kept = original.kept or record.kept
        record = replace(record, correction=original.correction, pinned=original.pinned, kept=kept)
        return self._resolver.again(recording, record), record


def is_same_speech(heard: str, correction: Correction) -> bool:
    """Says whether a changed file is still the recording that was corrected, by what is said."""
    new = _phrases(heard)
    return any(
        len(new & old) >= max(_LEAST_SHARED * min(len(new), len(old)), 1)
        for old in map(_phrases, (correction.text(), correction.model_text or ""))
    )


def _phrases(text: str) -> set[tuple[str, ...]]:
    terms = [found for word in split_text(text) if (found := term(word))]
    return {tuple(terms[at : at + 3]) for at in range(max(len(terms) - 2, 1)) if terms}


class _Matcher:
    """Each step claims some files for recordings, and returns the files that are left."""

    def __init__(self, context: RunContext, catalogue: Catalogue, listing: Listing) -> None:
        self._context, self._catalogue, self._listing = context, catalogue, listing
        self.free = dict(catalogue.records)  # those that no file has claimed
        self._claims: dict[str, tuple[Recording, Record | None]] = {}

    def claim(self, file: Recording, record: Record) -> None:
        self._claims[file.path] = file, self.free.pop(record.id)

    def unchanged(self, files: Sequence[Recording]) -> list[Recording]:
        """Claims the files that have the place, the size and the time that they had."""
        rest = self._claim_unchanged(files, lambda file: self._catalogue.stored.get(file.path))
        records = sorted(self.free.values(), key=lambda each: each.state != "absent")
        by_stat = {(r.source, r.size, r.mtime_ns): r for r in records if r.content}
        return self._claim_unchanged(
            rest, lambda f: by_stat.get((printable(f.source), f.size, f.mtime_ns))
        )

    def forgotten_without_content(self, files: Sequence[Recording]) -> dict[str, Record]:
        """Finds, by their paths, the forgotten files that were never hashed.

        Each is where it was, or at the same path in an archive that has moved as a whole.
        """
        records = [r for r in self.free.values() if r.state == "forgotten" and not r.content]
        by_source, by_path = {r.source: r for r in records}, {r.path: r for r in records}
        found = {f.path: r for f in files if (r := by_source.get(printable(f.source)))}
        for file in files if records else ():
            if (record := by_path.get(file.path)) and record not in found.values():
                old, new = (each.removesuffix(file.path) for each in (record.source, file.source))
                if not (old.startswith(new) or new.startswith(old)):
                    found.setdefault(file.path, record)
        return found

    def same_content(self, files: Sequence[Recording]) -> list[Recording]:
        """Claims the files that were only touched, and those of recordings that have moved."""
        contents, paths = {file.content_hash for file in files}, {file.path for file in files}
        records = [r for r in self.free.values() if r.content and r.content in contents]
        spellings = set(map(folded, self._listing.present)) if records else set()
        records = [r for r in records if r.path in paths or self._has_left(r, spellings)]
        # A forgotten file that is still in its place is itself, unless it has a copy's time.
        forgotten = [record for record in records if record.state == "forgotten"]
        others = {(r.content, r.mtime_ns) for r in records if r.state != "forgotten"}
        moved = [file for file in files if (file.content_hash, file.mtime_ns) in others]
        rest = [file for file in files if (file.content_hash, file.mtime_ns) not in others]
        files = moved + self._pair(rest, forgotten, lambda path, source, mtime_ns: source)
        for likeness in _LIKENESSES:
            files = self._pair(files, records, likeness)
        return list(files)

    def same_place(self, files: Sequence[Recording]) -> dict[str, tuple[Recording, Record | None]]:
        """Takes a file in a recording's place for that one, changed. Returns all files' claims."""
        stored = (record for record in self.free.values() if record.state == "stored")
        by_source = {record.source: record for record in stored} if files else {}
        for file in files:
            holder, source = self._catalogue.stored.get(file.path), printable(file.source)
            record = holder if holder and holder.source == source else by_source.get(source, holder)
            if record and record.id in self.free:
                self.check_same_place(file, record)
                self.claim(file, record)
            else:
                self._claims[file.path] = file, None
        return self._claims

    def check_same_place(self, file: Recording, record: Record) -> None:
        """Refuses a file whose path in the tables belongs to another file that still exists."""
        if record.source != printable(file.source) and self._stat(record):
            local = not file.source.startswith(S3) and not record.source.startswith(S3)
            if not (local and Path(file.source).samefile(on_disk(record.source))):
                raise path_clash_error(file, record.source)

    def _claim_unchanged(
        self, files: Sequence[Recording], find: Callable[[Recording], Record | None]
    ) -> list[Recording]:
        rest = []
        for file in files:
            if (record := find(file)) and record.id in self.free and record.content_of(file):
                self.claim(file, record)
            else:
                rest.append(file)
        return rest

    def _pair(
        self, files: Sequence[Recording], records: Sequence[Record], likeness: _Likeness
    ) -> list[Recording]:
        waiting, rest = defaultdict(list), []
        for record in sorted(records, key=lambda each: (_CLAIMS.index(each.state), -each.id)):
            if record.id in self.free:
                key = likeness(record.path, record.source, record.mtime_ns)
                waiting[record.content, key].append(record)
        for file in files:
            key = likeness(file.path, printable(file.source), file.mtime_ns)
            if own := waiting.get((file.content_hash, key)):
                self.claim(file, own.pop())
            else:
                rest.append(file)
        return rest

    def _has_left(self, record: Record, spellings: set[str]) -> bool:
        """Where the file system ignores case, a file still seems to exist under its old name."""
        is_respelled = (
            record.source not in self._listing.present and folded(record.source) in spellings
        )
        return is_respelled or self._stat(record) != (record.size, record.mtime_ns)

    def _stat(self, record: Record) -> tuple[int | None, int | None] | None:
        try:
            found = self._context.filesystem.stat(on_disk(record.source))
        except (OSError, RecordingError):
            return None
        return found.size, found.mtime_ns


def _hashed(
    context: RunContext, files: Sequence[Recording], is_wanted: Callable[[Recording], bool]
) -> Iterator[Recording]:
    """Yields the files, the wanted ones with their hashes. A dry run downloads nothing."""
    is_dry, source = context.cache.read_only, context.graph.source
    found: dict[str, Recording] = {}
    wanted = [f for f in files if is_wanted(f) and not (is_dry and f.source.startswith(S3))]
    for first in range(0, len(wanted), _HASHED_AT_ONCE):
        if time.monotonic() < context.deadline:
            with context.stats.timing(source):
                hashed = source.identify(context, wanted[first : first + _HASHED_AT_ONCE])
            context.downloads.release(file.source for file in hashed)
            # One that cannot be read fails when its turn comes.
            found |= {f.path: f for f in hashed if not context.failures.pop(f.path, None)}
    return (found.get(file.path, file) for file in files)
