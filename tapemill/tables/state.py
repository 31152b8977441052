"""The lists that an output folder keeps beside its tables: roots, caches and forgotten paths."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from tapemill.configs.errors import RunError
from tapemill.tables import disk
from tapemill.tables.commits import STATE

Name = Literal["roots", "caches", "forgotten"]

_IF_DELETED = {
    "roots": "give the same input root as before",
    "caches": "give `forget` the cache's folder",
    "forgotten": "forget those recordings again",
}


def read(out: Path, name: Name) -> tuple[str, ...]:
    """Returns the values of a list, oldest first."""
    file = out / STATE / f"{name}.json"
    try:
        return tuple(json.loads(file.read_bytes()))
    except (FileNotFoundError, NotADirectoryError):
        return ()
    except (OSError, ValueError, TypeError) as error:
        raise RunError(
            f"{file} is damaged or unreadable: {error}. "
            f"Restore it, or delete it and {_IF_DELETED[name]}."
        ) from error


def write(out: Path, name: Name, values: Sequence[str]) -> None:
    """Replaces a list. The caller must hold the folder's lock."""
    disk.replace_file(out / STATE / f"{name}.json", json.dumps(list(values)).encode())
