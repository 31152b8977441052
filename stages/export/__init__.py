"""Stage 8. From a recording's windows: its rows, in the file's own time."""

from tapemill.stages.export.stage import identity, run

__all__ = ["identity", "run"]
