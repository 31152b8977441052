"""The options that an output folder was last run with, which `redo` and `correct` start from."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from tapemill.tables import state
from tapemill.tables.commits import STATE


@dataclass(frozen=True)
class RunOptions:
    """Files are named here, not copied, as rules and glossaries may hold secrets."""

    config: str | None
    settings: dict[str, Any]  # as typed, by `section.key`
    redacted: tuple[str, ...] = ()  # the settings that have lost a secret here


_STORED: TypeAdapter[RunOptions | None] = TypeAdapter(RunOptions | None)


def read(out: Path) -> RunOptions | None:
    """Returns None for a folder that only a release without this file has written."""
    return state.read_record(_file(out), _STORED, "delete it and run as usual", default=None)


def write(out: Path, options: RunOptions) -> None:
    state.write_record(_file(out), _STORED, options)


def _file(out: Path) -> Path:
    return out / STATE / "last_run.json"
