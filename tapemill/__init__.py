"""Turn an archive of recordings into Parquet transcripts with Whisper.

The names in `__all__` and `tapemill.flows.transcribe_archive` are public. Nothing else is.
"""

import importlib
import sys
from typing import TYPE_CHECKING, Any

from tapemill.configs.errors import RecordingError, RunError, TapemillError, UsageError

if TYPE_CHECKING:
    from tapemill.api.archive import run
    from tapemill.api.cached import read_stage
    from tapemill.api.transcription import transcribe
    from tapemill.runtime.summary import Summary

if sys.platform == "win32":
    raise ImportError("tapemill does not run on Windows itself. Install it in WSL, where it does.")

__all__ = [
    "RecordingError",
    "RunError",
    "Summary",
    "TapemillError",
    "UsageError",
    "read_stage",
    "run",
    "transcribe",
]

# Imported when first used, so that `import tapemill` and `tapemill --help` take no time.
_LAZY = {
    "read_stage": "tapemill.api.cached",
    "run": "tapemill.api.archive",
    "transcribe": "tapemill.api.transcription",
    "Summary": "tapemill.runtime.summary",
}


def __getattr__(name: str) -> Any:
    if name == "flows":
        return importlib.import_module("tapemill.flows")
    if name not in _LAZY:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_LAZY[name]), name)
