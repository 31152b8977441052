"""Turns the state files of format versions 1 to 3 into a catalogue, in memory.

Readers use the result and leave the files alone. `Store` commits it, and deletes those files in the
same commit.
"""

import contextlib
import functools
import json
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter

from tapemill import disk
from tapemill.configs.changes import stored_values
from tapemill.configs.errors import DamagedError, RunError, UsageError, storage_error
from tapemill.configs.options import DEFAULT, FOLDER_KEYS, Options
from tapemill.configs.settings import Settings
from tapemill.configs.values import Format
from tapemill.hashing import digest
from tapemill.inputs.paths import printable
from tapemill.store.adoption import with_found_files, with_options_of_rows
from tapemill.store.catalogue import Catalogue, index_file
from tapemill.store.file_names import style_of
from tapemill.store.records import (
    NONE,
    Destination,
    FolderRecord,
    InputOptions,
    Record,
    WrittenFile,
)
from tapemill.store.redactor import Redactor
from tapemill.store.resolver import Resolver
from tapemill.store.tables import corrections
from tapemill.store.tables.commits import STATE
from tapemill.store.tables.folder import RecordingEntry

Value = TypeVar("Value")

_OLD_FILES = re.compile(
    r"(roots|partial_roots|caches|forgotten|forgotten_sources|not_media|redact|redacted|curation"
    r"|last_run|last_partial_run|styles|transcripts|published.*)\.(json|jsonl|new)|publishing"
)


@dataclass
class _Curated:
    paths: list[str]
    contents: list[str]
    settings: dict[str, Any]
    redact: tuple[str, ...]
    correction: str | None
    pinned: dict[str, Any]


@dataclass
class _LastRun:
    config: str | None
    settings: dict[str, Any]
    redacted: tuple[str, ...] = ()


@dataclass
class _Published:
    current: str | None = None
    owner: str = ""
    endpoint: str | None = None
    region: str | None = None
    earlier: tuple[str, ...] = ()


def migrate(catalogue: Catalogue, entries: Mapping[str, RecordingEntry]) -> None:
    state = catalogue.out / STATE
    last = _read(state / "last_run.json", _LastRun, _LastRun(None, {}))
    base = replace(Options(last.config, last.settings).for_recordings(), lost=last.redacted)
    try:
        base = replace(Options.of_command(base.config, base.settings), lost=base.lost)
    except UsageError:  # the settings file is gone, and the rows say what it held
        base = replace(base, config=None)
    folder, layouts = _folder(state, last), _layouts(state)
    records = list(_records(catalogue, entries, folder.roots, layouts))
    stored = [each for each in records if each.state == "stored"]
    stored = with_found_files(catalogue, stored, {kind: [own] for kind, own in layouts.items()})
    stored = with_options_of_rows(catalogue, stored, entries, base)
    folder = replace(folder, inputs=tuple(_inputs(folder.roots, base, stored)))
    others = [replace(each, options=base) for each in records if each.state != "stored"]
    with contextlib.suppress(UsageError):
        # A sweep began with the corrections, so it has reached those that have no rows.
        summary = Redactor(catalogue, folder.redact).summary
        if all(each.redacted == summary(each) for each in stored):
            others = [replace(each, redacted=summary(each)) for each in others]
    records = [*_with_layouts(catalogue, stored), *others]

    catalogue.unsaved = catalogue.files(records, folder)
    catalogue.apply(records, folder)
    catalogue.unsaved |= _with_given_names(catalogue)
    for place in (
        *folder.earlier_destinations,
        *([d.location] if (d := folder.destination) else []),
    ):
        name = f"published-{digest(place)}"
        if files := _journal(state / f"{name}.jsonl"):
            lost = _journal(state / f"{name}-lost.jsonl")
            catalogue.unsaved |= index_file(name, {"files": files, "lost": lost})
    old = [f"{STATE}/{name}" for name in disk.names(state) if _OLD_FILES.fullmatch(name)]
    if disk.exists(state / "curation.json"):
        unused = set(disk.names(state / "corrections")) - {each.correction for each in records}
        old += [f"{corrections.FOLDER}/{name}" for name in unused]
    catalogue.unsaved |= dict.fromkeys(old)


def remembered_options(out: Path) -> Options:
    """Returns the cache and the S3 settings that the folder was last run with."""
    state = out / STATE
    return _folder(state, _read(state / "last_run.json", _LastRun, _LastRun(None, {}))).options


def _folder(state: Path, last: _LastRun) -> FolderRecord:
    published, options = _read(state / "published.json", _Published, _Published()), NONE
    with contextlib.suppress(UsageError):
        options = Options(last.config, last.settings).only(FOLDER_KEYS)
    place, s3 = published.current, (published.endpoint, published.region)
    return FolderRecord(
        roots=tuple(map(printable, _texts(state, "roots"))),
        caches=tuple(map(printable, _texts(state, "caches"))),
        options=options,
        redact=_texts(state, "redact"),
        destination=Destination(place, published.owner, *s3) if place else None,
        earlier_destinations=published.earlier,
        # A sweep or a `forget` may have been killed before it compacted.
        must_compact=any(_texts(state, name) for name in ("redact", "forgotten")),
    )


def _records(
    catalogue: Catalogue,
    entries: Mapping[str, RecordingEntry],
    roots: Sequence[str],
    layouts: Mapping[Format, Options],
) -> Iterator[Record]:
    """Yields a record for each path that anything is known of, without its options."""
    state, root = catalogue.out / STATE, roots[-1].rstrip("/") if roots else ""
    found = {
        path: Record(catalogue.new_id(), path, entry.source).stored_as(entry)
        for path, entry in entries.items()
    }

    def of(path: str) -> Record:
        return found.get(path) or Record(catalogue.new_id(), path, f"{root}/{path}")

    for name, (path, kind, made_from, hashes) in _journal(state / "transcripts.jsonl").items():
        rows, _, style = made_from.partition(" ")
        file = WrittenFile(name, kind, tuple(hashes), rows, layouts.get(kind, NONE), style)
        found[path] = replace(record := of(path), files=(*record.files, file))
    for each in _read(state / "curation.json", list[_Curated], []):
        kept, pinned = Options(None, each.settings), Options(None, each.pinned)
        decided = functools.partial(replace, kept=kept, pinned=pinned, redact=each.redact)
        paths = [path for path in each.paths if path in entries]
        for path in paths or each.paths[-1:]:
            record = of(path)
            content = record.content or next(reversed(each.contents), None)
            found[path] = decided(
                record,
                correction=each.correction,
                content=content,
                other_contents=tuple(other for other in each.contents if other != content),
                earlier_paths=tuple(old for old in each.paths if old not in (*paths, path)),
            )
        if not each.paths:  # the rules of a forgotten recording, in case it is transcribed again
            yield decided(Record(catalogue.new_id(), "", "", other_contents=tuple(each.contents)))
    sources = defaultdict(list)
    for path, source in map(json.loads, _texts(state, "forgotten_sources")):
        sources[path].append(source)
    for path in _texts(state, "forgotten"):
        for source in sources[path] or [of(path).source]:
            record = Record(catalogue.new_id(), path, source)
            if path in found and (path not in entries or found[path].source == source):
                record = replace(found.pop(path), source=source)  # a killed `forget` has left it
            yield replace(record, state="forgotten", correction=None, kept=NONE, pinned=NONE)
    yield from found.values()


def _with_given_names(catalogue: Catalogue) -> dict[str, bytes | None]:
    """Returns the corrections with the speakers' names that their rows were made with."""
    resolver, files = Resolver(catalogue), dict[str, bytes | None]()
    for record in catalogue.stored.values():
        if (file := catalogue.correction_file(record)) and (row := resolver.stored_row(record)):
            values = stored_values(row.settings)
            given = [(key, tuple(values[key])) for key in ("speakers.names", "audio.channel_names")]
            if any(names := corrections.given_names(Settings().overridden(given))):
                with contextlib.suppress(DamagedError):
                    named = replace(corrections.read(file), names=names)
                    files[f"{corrections.FOLDER}/{file.name}"] = corrections.serialise(named)
    return files


def _layouts(state: Path) -> dict[Format, Options]:
    """Returns the options that each format was last written with."""
    with contextlib.suppress(RunError):
        styles = _read(state / "styles.json", dict[Format, dict[str, Any]], {})
        return {
            kind: Options(
                None,
                {"export.name": own["name"], "export.paragraphs": own.get("paragraphs", False)}
                | {f"subtitles.{key}": value for key, value in own["limits"].items()},
            )
            for kind, own in styles.items()
        }
    return {}


def _with_layouts(catalogue: Catalogue, records: Sequence[Record]) -> Iterator[Record]:
    """Has each recording ask only for formats that it has, as filters may have left it out."""
    resolver = Resolver(catalogue)
    then = functools.cache(lambda own, kinds: own.then(Options(None, {"export.formats": kinds})))
    for record in records:
        asked = style_of(resolver.layout(options := record.options)).export.formats
        if (kinds := tuple(k for k in asked if k in {f.kind for f in record.files})) != asked:
            options = then(options, ",".join(kinds))
        yield replace(record, options=options, layout=resolver.layout(options))


def _inputs(
    roots: Sequence[str], base: Options, records: Sequence[Record]
) -> Iterator[InputOptions]:
    """Yields the last run's options for the roots, and others for folders that were run otherwise.

    Without a last run, the roots get what all recordings share.
    """
    by_folder = defaultdict(set)
    for record in records if base else ():
        by_folder[posixpath.dirname(record.source)].add(record.options)
    top = base or Options(None, _shared({record.options for record in records}))
    yield from (InputOptions(root, (), (), top) for root in roots if top)
    changed = {"": dict(top.settings)}
    for folder, own in sorted(by_folder.items()):
        above = folder
        while above not in changed:
            above = above.rpartition("/")[0]
        if top not in own or above:
            settings = dict(top.settings) if top in own else _shared(own)
            if settings != changed[above]:
                undone, changed[folder] = dict.fromkeys(changed[above], DEFAULT), settings
                lost = tuple(key for key in top.lost if key in settings)
                yield InputOptions(folder, (), (), Options(None, undone | settings, lost))


def _shared(options: set[Options]) -> dict[str, Any]:
    first = next(iter(options), NONE).settings.items()
    return {k: v for k, v in first if all(each.settings.get(k) == v for each in options)}


def _texts(state: Path, name: str) -> tuple[str, ...]:
    return _read(state / f"{name}.json", tuple[str, ...], ())


def _read(file: Path, kind: type[Value], default: Value) -> Value:
    try:
        return TypeAdapter(kind).validate_python(json.loads(file.read_bytes()))
    except (FileNotFoundError, NotADirectoryError):
        return default
    except OSError as error:
        raise storage_error(error, file) from error
    except ValueError as error:
        raise RunError(f"{file} is damaged. Restore it, or delete it to go on without.") from error


def _journal(file: Path) -> dict[str, Any]:
    """Returns the latest entry for each name in a log. It skips damaged lines."""
    entries = {}
    for line in file.read_bytes().splitlines() if disk.exists(file) else ():
        with contextlib.suppress(ValueError, TypeError):
            name, entry = json.loads(line)
            if not {"", ".."} & set(str(name).split("/")):
                entries[name] = entry
    return {name: entry for name, entry in entries.items() if entry is not None}
