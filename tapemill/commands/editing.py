"""Opens an output folder for a command that changes it, and ends the command with `reconcile`."""

import contextlib
import logging
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from tapemill.configs.errors import TapemillError, UsageError
from tapemill.configs.loading import load_settings
from tapemill.configs.options import FOLDER_KEYS
from tapemill.runtime.context import RunContext
from tapemill.runtime.summary import describe_redaction
from tapemill.stages.pipeline import graph
from tapemill.store.folder import Store
from tapemill.store.reconcile import Reconciler
from tapemill.store.tables import parts

log = logging.getLogger(__name__)

_SPARE_SECONDS = 10  # for new formats that a run had no time for, as they are not this command's


class Editing(NamedTuple):
    context: RunContext
    store: Store
    reconciler: Reconciler


@contextlib.contextmanager
def editing(
    out: Path, cache: str | None = None, settings: Mapping[str, Any] | None = None
) -> Iterator[Editing]:
    """A command that is refused is reconciled too, as it may be the repeat of a killed one."""
    parts.check_output(out)
    with Store(out.absolute()) as store:
        values = store.catalogue.folder.options.values(FOLDER_KEYS) | dict(settings or {})
        with RunContext.create(graph(), load_settings(None, values, cache=cache)) as context:
            store.commit(folder=store.catalogue.folder.with_cache(context.cache.folder))
            reconciler = Reconciler(store, context)
            try:
                yield Editing(context, store, reconciler)
            except UsageError:
                with contextlib.suppress(TapemillError):
                    _finish(store, reconciler)
                raise
            _finish(store, reconciler)


def _finish(store: Store, reconciler: Reconciler) -> None:
    reconciler.update(time.monotonic() + _SPARE_SECONDS)
    for line in describe_redaction(reconciler.redactor.taken()) if reconciler.redacted else ():
        log.info("%s", line)
    for path, cause in store.failures.items():
        log.warning("Failed: %s: %s", path, cause)
    if (copy := reconciler.publish()) and (copy.written or copy.removed):
        log.info("Updated the published copy in %s.", copy.location)
