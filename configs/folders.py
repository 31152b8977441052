"""Locates the folder for files that tapemill can regenerate."""

import os
from pathlib import Path

import platformdirs


def home() -> Path:
    """Returns the user's folder for compiled kernels, packed weights and the default cache."""
    chosen = os.environ.get("TAPEMILL_HOME")
    return (
        Path(chosen).expanduser().absolute() if chosen else platformdirs.user_cache_path("tapemill")
    )
