"""Locates the folder for files that tapemill can regenerate."""

import os
from pathlib import Path

import platformdirs

from tapemill.configs.errors import RunError


def home() -> Path:
    """Returns the user's folder for compiled kernels, packed weights and the default cache."""
    chosen = os.environ.get("TAPEMILL_HOME")
    try:
        return Path(chosen or platformdirs.user_cache_path("tapemill")).expanduser().absolute()
    except RuntimeError as error:
        raise RunError(
            "This user has no home folder. Set TAPEMILL_HOME to a folder that it can write to."
        ) from error


def expand_user(name: str) -> Path:
    """Expands `~`. Unlike `Path.expanduser`, it leaves one that names no home as it is."""
    return Path(os.path.expanduser(name))  # noqa: PTH111
