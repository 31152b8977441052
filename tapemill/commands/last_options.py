"""The options of a folder's last run, without those that said what that one run should do."""

from dataclasses import replace
from pathlib import Path

from tapemill.tables import last_run, state
from tapemill.tables.last_run import RunOptions

_OF_ONE_RUN = {
    "run.only": [],
    "run.include": [],
    "run.exclude": [],
    "run.prune": False,
    "run.max_time": "none",
    "run.dask": "none",
    "export.redact": [],  # the folder keeps its own
}


def last_options(out: Path) -> RunOptions:
    """For a folder that has none, returns the defaults and the cache that it last took up."""
    caches = dict(zip(["cache.dir"], reversed(state.read(out, "caches")), strict=False))
    found = last_run.read(out) or RunOptions(None, caches)
    return replace(found, settings=found.settings | _OF_ONE_RUN)
