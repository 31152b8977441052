"""The lists that an output folder keeps beside its tables: such as roots and forgotten paths."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, TypeVar

from pydantic import TypeAdapter

from tapemill.configs.errors import RunError, storage_error
from tapemill.tables import disk
from tapemill.tables.commits import STATE

Name = Literal[
    "roots",
    "partial_roots",
    "caches",
    "forgotten",
    "forgotten_sources",
    "not_media",
    "redact",
    "redacted",
]
Record = TypeVar("Record")

_IF_DELETED = {
    "roots": "give the same input root as before",
    "partial_roots": "run again",
    "caches": "give `forget` the cache's folder",
    "forgotten": "forget those recordings again",
    "forgotten_sources": "run again",
    "not_media": "run again",
    "redact": "give --redact again",
    "redacted": "run again",
}
_REQUIRED: Any = object()
_OF_LOCATIONS = (
    "roots",
    "partial_roots",
    "caches",
)  # stored as under UTF-8, so that any locale finds them


def read(out: Path, name: Name) -> tuple[str, ...]:
    """Returns the values of a list, oldest first."""
    file = out / STATE / f"{name}.json"
    try:
        values = json.loads(file.read_bytes())
        if name in _OF_LOCATIONS:
            return tuple(os.fsdecode(each.encode(errors="surrogateescape")) for each in values)
        return tuple(values)
    except (FileNotFoundError, NotADirectoryError):
        return ()
    except OSError as error:
        raise storage_error(error, file) from error
    except (ValueError, TypeError, AttributeError) as error:
        raise RunError(
            f"{file} is damaged or unreadable: {error}. "
            f"Restore it, or delete it and {_IF_DELETED[name]}."
        ) from error


def write(out: Path, name: Name, values: Sequence[str]) -> None:
    """Replaces a list. The caller must hold the folder's lock."""
    if name in _OF_LOCATIONS:
        values = [os.fsencode(each).decode(errors="surrogateescape") for each in values]
    disk.replace_file(out / STATE / f"{name}.json", json.dumps(list(values)).encode())


def read_record(
    file: Path, adapter: TypeAdapter[Record], remedy: str, default: Record = _REQUIRED
) -> Record:
    """Returns what a JSON file holds, or `default` if there is no such file."""
    try:
        if default is not _REQUIRED and not disk.exists(file):
            return default
        return adapter.validate_python(json.loads(file.read_bytes()))
    except (FileNotFoundError, ValueError) as error:
        raise RunError(f"{file} is missing or damaged. Restore it, or {remedy}.") from error
    except OSError as error:
        raise storage_error(error, file) from error


def write_record(file: Path, adapter: TypeAdapter[Record], record: Record) -> None:
    """Replaces a JSON file. The caller must hold the folder's lock."""
    text = json.dumps(adapter.dump_python(record), ensure_ascii=False, default=str)
    with disk.writing(file):
        file.parent.mkdir(exist_ok=True)
    disk.replace_file(file, text.encode(errors="backslashreplace"))  # which JSON reads back
