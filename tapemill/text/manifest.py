"""A manifest: a table that gives recordings settings of their own, and metadata."""

import functools
import os
import posixpath
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from tapemill.configs import values
from tapemill.configs.errors import UsageError
from tapemill.configs.loading import anchored, validate, with_implied
from tapemill.configs.settings import Settings
from tapemill.text.readers.sheets import SheetRow, normalise_column, read_sheet

_PATH_COLUMNS = ("path", "filepath", "file", "filename")  # the first that the table has is used
_SETTINGS = {
    "language": "decode.language",
    "glossary": "decode.glossary",
    "track": "audio.track",
    "channelnames": "audio.channel_names",
}
_ROW_SETTINGS = Settings().affecting_rows().keys()  # each may head a column
_WINDOWS_ROOT = re.compile(r"[A-Za-z]:/|//")
_MEDIA_NAME = re.compile(r"\.(wav|mp[34]|flac|m4a|ogg|opus|mkv|mov|webm)$", re.IGNORECASE)
_NOTHING = ("-", "na", "n/a", "#n/a", "nan", "null", "none")  # as tools write an empty cell


@dataclass(frozen=True)
class ManifestRow:
    path: str = field(compare=False)
    place: str = field(compare=False)
    overrides: tuple[tuple[str, Any], ...]
    metadata: tuple[tuple[str, str], ...]


def merge_rows(rows: Sequence[ManifestRow]) -> ManifestRow:
    """Lays each row over those before it. An empty cell leaves what a folder's row says."""
    overrides, metadata = dict[str, Any](), dict[str, str]()
    for row in rows:
        overrides |= dict(row.overrides)
        metadata |= {name: cell for name, cell in row.metadata if cell or name not in metadata}
    return replace(
        rows[-1],
        overrides=tuple(sorted(overrides.items())),
        metadata=tuple(sorted(metadata.items())),
    )


class Manifest:
    def __init__(self, file: Path) -> None:
        self.file = file
        self.rows: dict[str, ManifestRow] = {}
        self._parsed: dict[tuple[str, str], Any] = {}
        for row in read_sheet(file, _PATH_COLUMNS):
            parsed = self._parse_row(row)
            if (first := self.rows.setdefault(parsed.path, parsed)) != parsed:
                raise UsageError(
                    f"{file}, {row.place}: {parsed.path} is on {first.place} too, with other "
                    "values. Keep one of the two."
                )

    def find_all(self, path: str, source: str) -> list[ManifestRow]:
        """Returns the rows of the folders above a recording, the outermost first, and its own."""
        found = [self.find(path, source)]
        while self._has_folders and (parent := posixpath.dirname(source)) not in (source, ""):
            path, source = posixpath.dirname(path) or ("." if path not in (".", "") else ""), parent
            found.append(self.find(path or source, source))
        return list(filter(None, reversed(found)))

    @functools.cached_property
    def _bare_names(self) -> set[str]:
        return {path.casefold() for path in self.rows if "/" not in path}

    @functools.cached_property
    def _has_folders(self) -> bool:
        """Whether a row may be for a folder. Most manifests name only files."""
        return not all(_MEDIA_NAME.search(path) for path in self.rows)

    def find(self, path: str, source: str) -> ManifestRow | None:
        """Returns a recording's row, by its path from the root, from this file, or in full."""
        beside = source.removeprefix(f"{self.file.parent}/")
        names = [_normalise_path(name) for name in (path, source, beside)]
        exact = next((self.rows[name] for name in names if name in self.rows), None)
        if exact:
            return exact
        near = next(
            (
                self._by_loose_name[name.casefold()]
                for name in names
                if name.casefold() in self._by_loose_name
            ),
            [],
        )
        if len(set(near)) > 1:
            raise UsageError(
                f"{self.file}: {near[0].place} and {near[1].place} could both mean {path}. "
                "Write the path exactly, from the root."
            )
        return near[0] if near else None

    def find_bare(
        self, path: str, source: str, others: Callable[[str], Mapping[str, str]]
    ) -> ManifestRow | None:
        """Returns the row that has only the file's name, if that is no other recording's own.

        `others` gives the source of each recording with a name, by its path.
        """
        name = posixpath.basename(path)
        if _normalise_path(name).casefold() not in self._bare_names or self.find(path, source):
            return None
        if not (row := self.find(name, name)):
            return None
        found = {other: self.find(other, own) for other, own in others(name).items()}
        if any(each is row for each in found.values()):
            return None
        if rivals := sorted(other for other, own in found.items() if other != path and not own):
            raise UsageError(
                f"{self.file}, {row.place}: {row.path} could mean {path} or {rivals[0]}. "
                "Write its path from the root."
            )
        return row

    @functools.cached_property
    def _by_loose_name(self) -> dict[str, list[ManifestRow]]:
        """The rows by the names that Windows would accept: in any case, and without a drive."""
        found: dict[str, list[ManifestRow]] = {}
        for path, parsed in self.rows.items():
            parts = path.casefold().split("/")
            for first in range(len(parts)) if _WINDOWS_ROOT.match(path) else [0]:
                found.setdefault("/".join(parts[first:]), []).append(parsed)
        # Of the rows that end in a name, those nearest to the top are the ones that it stands for.
        for rows in found.values():
            least = min(row.path.count("/") for row in rows)
            rows[:] = [row for row in rows if row.path.count("/") == least]
        return found

    def _parse_row(self, row: SheetRow) -> ManifestRow:
        columns = {normalise_column(column): column for column in row.cells}
        named = next((columns[name] for name in _PATH_COLUMNS if name in columns), None)
        if named is None:
            raise UsageError(
                f"{self.file}, {row.place}: it has no path. Add one, or delete the row."
            )
        overrides, metadata = {}, []
        for column, cell in row.cells.items():
            key = column if column in _ROW_SETTINGS else _SETTINGS.get(normalise_column(column))
            if key:
                # In a column for a setting, `none` may be a value, as in vad.method.
                if cell.lower() not in _NOTHING or (key == column and cell == "none"):
                    overrides[key] = self._value(key, cell, f"{self.file}, {row.place}: {column}")
            elif column != named:
                metadata.append((column, cell))
        return ManifestRow(
            _normalise_path(row.cells[named]),
            row.place,
            tuple(sorted(with_implied(overrides).items())),
            tuple(sorted(metadata)),
        )

    def _value(self, key: str, cell: str, origin: str) -> Any:
        if (key, cell) not in self._parsed:
            value: Any
            if key == "decode.glossary":
                file = self.file.parent / cell.replace("\\", "/")
                is_file = cell.lower().endswith((".txt", ".csv")) or os.path.isfile(file)  # noqa: PTH113
                value = str(file) if is_file else values.as_list(cell.replace("\n", ","))
            else:
                value = anchored(key, cell, self.file.parent)
            section, _, name = key.partition(".")
            try:
                settings = validate({key: (value, origin)})
            except UsageError as error:
                if error.setting:
                    raise UsageError(
                        f"{error} To keep such a column as metadata, give it another name, such "
                        f"as {name}_note.",
                        error.setting,
                    ) from error
                raise UsageError(f"{origin}: {error}") from error  # it is about the cell's file
            self._parsed[key, cell] = getattr(getattr(settings, section), name)
        return self._parsed[key, cell]


def _normalise_path(path: str) -> str:
    text = unicodedata.normalize("NFC", path.strip('"').replace("\\", "/"))
    return text if "://" in text else posixpath.normpath(text)
