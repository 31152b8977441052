"""Works out each recording's settings and metadata from its record, and from the files it names."""

import contextlib
import functools
import logging
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from tapemill.configs.changes import (
    changed_settings,
    describe_change,
    describe_unquoted,
    hashed_keys,
)
from tapemill.configs.errors import UsageError
from tapemill.configs.flags import FLAGS
from tapemill.configs.loading import as_overrides
from tapemill.configs.options import FILE_KEYS, ROW_KEYS, Options
from tapemill.configs.result_keys import Metadata
from tapemill.configs.settings import Settings
from tapemill.formatting import pluralise
from tapemill.inputs.paths import folded, on_disk, printable
from tapemill.inputs.rttm_folder import with_rttm_files
from tapemill.store.catalogue import Catalogue
from tapemill.store.records import Record
from tapemill.store.tables import parts
from tapemill.text.manifest import Manifest, merge_rows
from tapemill.types import Overrides, Recording

log = logging.getLogger(__name__)

MANIFEST, RTTM_DIR = "run.manifest", "speakers.rttm_dir"

_FLAG_OF = {key: flag.replace("_", "-") for flag, key in FLAGS.items()}
_CHANNEL_NAMES = "audio.channel_names"
_SPEAKER_KEYS = ("speakers.enabled", "speakers.rttm", RTTM_DIR)


class Resolved(NamedTuple):
    recording: Recording  # with its own settings, metadata and correction
    record: Record
    lost: frozenset[str]  # the settings whose real values only its rows know
    origin: str = ""  # its place in a manifest


@dataclass(frozen=True)
class StoredRow:
    settings: str  # JSON
    metadata: Metadata


class Resolver:
    """It reads each file that options name once."""

    def __init__(self, catalogue: Catalogue) -> None:
        self._catalogue, self._rows = catalogue, dict[str, StoredRow]()
        self._overrides = functools.cache(self._load)
        self._layered = functools.cache(self._layer)
        self._manifest = functools.cache(Manifest)
        self._changed = functools.cache(_changed)
        self._matched: set[tuple[Path, str]] = set()  # manifests, and paths of their rows
        self.layout = functools.cache(self._layout)

    def resolve(
        self, files: Sequence[tuple[Recording, Record]], others: Iterable[str] = ()
    ) -> list[Resolved]:
        """Takes files with their records. `others` are the paths of files that are left out."""
        found, origins, by_folder = [file for file, _ in files], {}, defaultdict(list)
        earlier, others = self._earlier_paths(files), list(others)
        namesakes = _Namesakes(self._catalogue, files, others)
        for number, (file, record) in enumerate(files):
            own = self._overrides(record.options)
            if manifest := own.get(MANIFEST):
                names = earlier.get(file.path, ())
                found[number], origins[number] = self._with_manifest(
                    file, names, namesakes, manifest
                )
            elif MANIFEST in record.options.lost and (row := self.stored_row(record)):
                found[number] = replace(file, metadata=row.metadata)
            if folder := own.get(RTTM_DIR):
                by_folder[folder].append(number)
        known = [*others, *self._catalogue.stored] if by_folder else []
        for folder, numbers in by_folder.items():
            paths = [found[number].path for number in numbers]
            matched = with_rttm_files([found[n] for n in numbers], paths, folder, known, earlier)
            for number, recording in zip(numbers, matched, strict=True):
                found[number] = recording
        return [
            self._resolved(file, record, origins.get(number, ""))
            for number, (file, (_, record)) in enumerate(zip(found, files, strict=True))
        ]

    def again(self, recording: Recording, record: Record) -> Recording:
        """Returns a recording as it would be with another record."""
        file = replace(recording, overrides=(), metadata=())
        return self.resolve([(file, record)])[0].recording

    def of_records(self, records: Iterable[Record]) -> list[Resolved]:
        """Resolves recordings as their files were when they were last seen."""
        return self.resolve([(last_seen(record), record) for record in records])

    def check(self, options: Options) -> Overrides:
        """Returns the settings of a new recording, once every file that they name has been read."""
        own = self._overrides(options)
        if manifest := own.get(MANIFEST):
            with self._remembered(MANIFEST):
                self._manifest(manifest)
        if folder := own.get(RTTM_DIR):
            with self._remembered(RTTM_DIR):
                with_rttm_files([], [], folder)
        return tuple(own.items())

    def stored_row(self, record: Record) -> StoredRow | None:
        """Returns what the recording's rows were made with, if it has any."""
        if not self._rows:
            distinct: dict[str, str] = {}  # most rows share their settings
            rows = parts.rows(self._catalogue.out, "recordings", ["path", "settings", "metadata"])
            for path, settings, metadata in rows:
                settings = distinct.setdefault(settings, settings)
                self._rows[path] = StoredRow(settings, tuple(sorted(metadata)))
        return self._rows.get(record.path) if record.state == "stored" else None

    def changed_values(self, resolved: Resolved) -> dict[str, tuple[Any, Any]]:
        """Returns the old and the new value of each setting that differs from the stored rows'."""
        row = self.stored_row(resolved.record)
        return self._changed(row.settings, resolved.recording.overrides) if row else {}

    def changes(self, resolved: Resolved) -> list[str]:
        """Returns a sentence for each way in which new rows would be made otherwise."""
        changed = self.changed_values(resolved).items()
        found = [describe_change(key, *both) for key, both in changed if key not in resolved.lost]
        row, metadata = self.stored_row(resolved.record), resolved.recording.metadata
        if row and row.metadata != metadata:
            found.append(describe_unquoted("The metadata", row.metadata, metadata))
        return found

    def obstacle(self, resolved: Resolved) -> str | None:
        """Says why the recording must not get new rows, if they would lack what its rows have."""
        if resolved.record.damaged:
            return damage_of(self._catalogue.out)
        for key in resolved.lost - resolved.record.options.given():
            old, new = self.changed_values(resolved).get(key, (None, None))
            if hashed_keys({key: old}) and not new:
                flag = _FLAG_OF.get(key, "speakers-from")
                return (
                    f"Its rows were made with a file for --{flag}, and the folder does not know "
                    f"which. Give --{flag} again, or --reset {_FLAG_OF.get(key, key)}."
                )
        return None

    def warn_of_unused_rows(self, file: Path, even_if_some_match: bool) -> None:
        rows = self._manifest(file).rows
        unused = [row for path, row in rows.items() if (file, path) not in self._matched]
        if unused and (even_if_some_match or len(unused) == len(rows)):
            log.warning(
                "No recording in this run matches %s of %s, the first on %s: %s",
                pluralise(len(unused), "row"),
                file,
                unused[0].place,
                unused[0].path,
            )

    def _resolved(self, file: Recording, record: Record, origin: str) -> Resolved:
        overrides, lost = self._layered(record.options, file.overrides, record.kept, record.pinned)
        stat, correction = (file.size, file.mtime_ns), self._catalogue.correction_file(record)
        content = file.content_hash or record.content_of(file)
        recording = Recording(
            file.path, file.source, *stat, content, overrides, file.metadata, correction
        )
        return Resolved(recording, record, lost, origin)

    def _layer(
        self, options: Options, own: Overrides, kept: Options, pinned: Options
    ) -> tuple[Overrides, frozenset[str]]:
        above, pins = dict(own) | self._overrides(kept), dict(self._overrides(pinned))
        names = (self._overrides(options) | above).get(_CHANNEL_NAMES, ())
        if names and len(names) == len(pins.get(_CHANNEL_NAMES, ())):
            pins[_CHANNEL_NAMES] = names  # a correction needs the same channels, by any names
        above |= pins
        lost = {*options.lost} - above.keys() | {*kept.lost, *pinned.lost}
        return tuple(sorted((self._overrides(options) | above).items())), frozenset(lost)

    def _earlier_paths(self, files: Sequence[tuple[Recording, Record]]) -> dict[str, list[str]]:
        """Returns the paths that moved recordings had, the latest first, unless others have them.

        A manifest or an RTTM file may still name them so.
        """
        moved = [(f, r) for f, r in files if r.earlier_paths or r.path != f.path]
        present, stored = {file.path for file, _ in files} if moved else (), self._catalogue.stored
        return {
            file.path: [
                path
                for path in (record.path, *reversed(record.earlier_paths))
                if path not in present and stored.get(path, record).id == record.id
            ]
            for file, record in moved
        }

    def _with_manifest(
        self, file: Recording, earlier: Sequence[str], namesakes: "_Namesakes", name: Path
    ) -> tuple[Recording, str]:
        try:
            manifest = self._manifest(name)
        except UsageError:
            with self._remembered(MANIFEST):
                raise
        path, source = file.path, printable(file.source)
        if earlier:  # the name that the manifest says most of counts
            root = source.removesuffix(path)
            path, source = max(
                [(path, source), *((each, root + each) for each in earlier)],
                key=lambda names: (bool(manifest.find(*names)), len(manifest.find_all(*names))),
            )
        rows = manifest.find_all(path, source)
        if "/" in path and (bare := manifest.find_bare(path, source, namesakes.of)):
            rows.append(bare)
        if not rows:
            return file, ""
        self._matched.update((name, each.path) for each in rows)
        row = merge_rows(rows)
        return replace(file, overrides=row.overrides, metadata=row.metadata), f"{name}, {row.place}"

    def _load(self, options: Options) -> dict[str, Any]:
        with self._remembered("config"):
            values = options.values(ROW_KEYS)
        loaded: dict[str, Any] = {}
        for key, value in values.items():
            with self._remembered(key):
                loaded.update(as_overrides({key: value}))
        return loaded

    def _layout(self, options: Options) -> Options:
        """Returns the options for transcript files. With speakers, `all` has one format more."""
        with self._remembered("config"):
            values = options.values()
        layout = {key: value for key, value in values.items() if key in FILE_KEYS}
        has_speakers = layout and any(values.get(key) for key in _SPEAKER_KEYS)
        return Options(None, layout | ({"speakers.enabled": True} if has_speakers else {}))

    @contextlib.contextmanager
    def _remembered(self, key: str) -> Iterator[None]:
        """Says how to be rid of an option, as the command at hand may not have named it."""
        try:
            yield
        except UsageError as error:
            raise UsageError(
                f"{error} Recordings in {self._catalogue.out} were last run with that. To go on "
                f"without it, give --reset {_FLAG_OF.get(key, key)}, to `redo` if that kept it.",
                error.setting,
            ) from error


class _Namesakes:
    """Groups all recordings by their files' names, once a manifest has a bare name."""

    def __init__(
        self, catalogue: Catalogue, files: Sequence[tuple[Recording, Record]], others: Sequence[str]
    ) -> None:
        self._catalogue, self._files, self._others = catalogue, files, others

    def of(self, name: str) -> Mapping[str, str]:
        """Returns their sources, by their paths."""
        return self._by_name.get(folded(name), {})

    @functools.cached_property
    def _by_name(self) -> Mapping[str, Mapping[str, str]]:
        at_hand = {record.id for _, record in self._files}
        sources = {path: path for path in self._others}
        sources |= {p: r.source for p, r in self._catalogue.stored.items() if r.id not in at_hand}
        sources |= {file.path: printable(file.source) for file, _ in self._files}
        found = defaultdict[str, dict[str, str]](dict)
        for path, source in sources.items():
            found[folded(posixpath.basename(path))][path] = source
        return found


def last_seen(record: Record) -> Recording:
    source = on_disk(record.source)
    return Recording(record.path, source, record.size, record.mtime_ns, record.content)


def damage_of(out: Path) -> str:
    return (
        "Its record in the catalogue was damaged. Its rows, their settings and any correction are "
        "kept, but not what `redo` gave it, such as its own rules of redaction. To go on, run "
        f"`tapemill redo {out} PATTERN` with those flags or with --undo."
    )


def _changed(stored: str, overrides: Overrides) -> dict[str, tuple[Any, Any]]:
    return changed_settings(stored, Settings().overridden(overrides))
