"""The name and the limits that each format was last asked for with."""

import contextlib
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

from tapemill.configs.settings import ExportSettings, SubtitleSettings
from tapemill.configs.values import FORMATS, Format, template
from tapemill.tables import disk
from tapemill.tables.commits import STATE


@dataclass(frozen=True)
class Style:
    name: str  # a template
    limits: SubtitleSettings

    def __post_init__(self) -> None:
        template(self.name)


_STORED = TypeAdapter(dict[Format, Style])


def settle_styles(
    out: Path, export: ExportSettings, limits: SubtitleSettings
) -> dict[Format, Style]:
    """This run's for the formats that it asks for, which are kept. Under the folder's lock only."""
    file, own = out / STATE / "styles.json", Style(export.name, limits)
    before: dict[Format, Style] = {}
    with contextlib.suppress(OSError, ValueError):
        before = _STORED.validate_json(file.read_bytes())
    after = before | dict.fromkeys(export.formats, own)
    if after != before:
        disk.replace_file(file, _STORED.dump_json(after))
    return dict.fromkeys(FORMATS, own) | after
