"""Remembers the file name template and the layout last used for each format."""

import contextlib
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

from tapemill.configs.settings import ExportSettings, SubtitleSettings
from tapemill.configs.values import FORMATS, Format, template
from tapemill.tables import disk
from tapemill.tables.commits import STATE


@dataclass(frozen=True)
class FormatStyle:
    name: str  # a template
    limits: SubtitleSettings
    paragraphs: bool = False

    def __post_init__(self) -> None:
        template(self.name)


_STORED = TypeAdapter(dict[Format, FormatStyle])


def update_styles(
    out: Path, export: ExportSettings, limits: SubtitleSettings
) -> dict[Format, FormatStyle]:
    """Saves this run's style for the formats that it requests, and returns every format's style.

    The caller must hold the output folder's lock.
    """
    file, requested = (
        out / STATE / "styles.json",
        FormatStyle(export.name, limits, export.paragraphs),
    )
    before: dict[Format, FormatStyle] = {}
    with disk.writing(file), contextlib.suppress(FileNotFoundError, ValueError):
        before = _STORED.validate_json(file.read_bytes())
    after = before | dict.fromkeys(export.formats, requested)
    if after != before:
        disk.replace_file(file, _STORED.dump_json(after))
    return dict.fromkeys(FORMATS, requested) | after
