"""Says why finished results are about to be replaced."""

import json
import logging
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from tapemill.archive.scan import Scan
from tapemill.configs.result_keys import FIRST_DEFAULTS
from tapemill.formatting import pluralise
from tapemill.runtime.context import RunContext
from tapemill.tables import parts
from tapemill.types import Recording

log = logging.getLogger(__name__)

_MOST_SHOWN = 8
_PRIVATE = ("decode.prompt", "decode.glossary")  # their text does not belong in a log


class StoredSettings:
    """The settings and metadata that recordings' rows were made with."""

    def __init__(self, context: RunContext, out: Path, found: Scan) -> None:
        wanted = {each.path for each, why in found.pending if why == "settings changed"}
        columns = ["path", "status", "settings", "metadata"]
        rows = parts.rows(out, "recordings", columns) if wanted else ()
        self._context, self._rows = context, {row[0]: row[1:] for row in rows if row[0] in wanted}

    def is_finished(self, recording: Recording) -> bool:
        return recording.path in self._rows and self._rows[recording.path][0] != "failed"

    def differences(self, recording: Recording) -> dict[str, str]:
        """Returns a few words on each change, by the name of what changed."""
        _, settings, metadata = self._rows[recording.path]
        values, found = self._context.values_of(recording), {}
        defaults = self._context.settings_of(recording).unset()
        for key, old in _changed(FIRST_DEFAULTS | json.loads(settings), values, defaults):
            shown = "" if key in _PRIVATE else f" ({_short(old)} -> {_short(values[key])})"
            found[key] = key + shown
        if dict(metadata) != dict(recording.metadata):
            found["its metadata"] = "metadata" if recording.metadata else "metadata (now none)"
        return found or {"its correction": "a correction"}


def announce_replacements(context: RunContext, out: Path, found: Scan) -> None:
    stored = StoredSettings(context, out, found)
    if replaced := [each for each, _ in found.pending if stored.is_finished(each)]:
        changes = Counter(text for each in replaced for text in stored.differences(each).values())
        shown = [text for text, _ in changes.most_common(_MOST_SHOWN)]
        log.warning(
            "This run replaces the finished results of %s, because these differ: %s%s. If that is "
            "a slip, stop it with Ctrl-C. `tapemill redo` changes only the settings that you name.",
            pluralise(len(replaced), "recording"),
            ", ".join(shown),
            " and more" * (len(changes) > len(shown)),
        )


def _changed(
    stored: Mapping[str, Any], values: Mapping[str, Any], defaults: set[str]
) -> Iterator[tuple[str, Any]]:
    """Leaves out a setting whose default has only moved with a release, as that redoes nothing."""
    for key, value in values.items():
        if stored[key] != value and not (key in defaults and stored[key] == FIRST_DEFAULTS[key]):
            yield key, stored[key]


def _short(value: Any) -> str:
    if isinstance(value, str) and " rules, " in value:
        return pluralise(int(value.split()[0]), "rule")
    text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
    return "none" if value is None or not text else text[:40]
