"""The options that an output folder was last run with, which `redo` and `correct` start from."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter

from tapemill.tables import state
from tapemill.tables.commits import STATE

Kind = Literal["last_run", "last_partial_run"]  # a partial run stops at --until, and stores no rows


@dataclass(frozen=True)
class RunOptions:
    """Files are named here, not copied, as rules and glossaries may hold secrets."""

    config: str | None
    settings: dict[str, Any]  # as typed, by `section.key`
    redacted: tuple[str, ...] = ()  # the settings that have lost a secret here


_STORED: TypeAdapter[RunOptions | None] = TypeAdapter(RunOptions | None)


def read(out: Path, kind: Kind = "last_run") -> RunOptions | None:
    """Returns None for a folder that only a release without this file has written."""
    return state.read_record(_file(out, kind), _STORED, "delete it and run as usual", default=None)


def write(out: Path, options: RunOptions, kind: Kind) -> None:
    state.write_record(_file(out, kind), _STORED, options)


def _file(out: Path, kind: Kind) -> Path:
    return out / STATE / f"{kind}.json"
