"""Where tapemill keeps what it can make again."""

import os
from pathlib import Path

import platformdirs


def home() -> Path:
    """The user's cache folder: compiled kernels, packed weights and the default stage cache."""
    chosen = os.environ.get("TAPEMILL_HOME")
    return (
        Path(chosen).expanduser().absolute() if chosen else platformdirs.user_cache_path("tapemill")
    )
