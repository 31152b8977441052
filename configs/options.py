"""Options as a person gave them, and how a later command changes earlier ones.

`Settings` are what a run works with. `Options` are what an output folder remembers: only the values
that were named, with files by their names, so that every run reads those anew.
"""

import contextlib
import functools
import json
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from tapemill.configs.errors import UsageError
from tapemill.configs.loading import FIELDS, PROFILES, config_values, reset_keys, with_implied
from tapemill.configs.result_keys import FIRST_DEFAULTS
from tapemill.configs.values import as_list
from tapemill.hashing import digest

# A recording remembers what decides its rows, and what decides its transcript files.
ROW_KEYS = frozenset([*FIRST_DEFAULTS, "run.manifest", "speakers.rttm_dir"])
FILE_KEYS = frozenset(
    ["export.formats", "export.name", "export.paragraphs"]
    + [key for key in FIELDS if key.startswith("subtitles.")]
)
RECORDING_KEYS = ROW_KEYS | FILE_KEYS
FOLDER_KEYS = frozenset(key for key in FIELDS if key.startswith(("cache.", "s3.", "passages.")))

DEFAULT = {"reset": True}  # the value of a setting that --reset names
NO_CONFIG = ""  # the `config` of a command that resets it


@dataclass(frozen=True, eq=False)
class Options:
    config: str | None = None  # a settings file or a profile
    settings: Mapping[str, Any] = field(default_factory=dict)  # as typed; they outrank the file
    # The settings whose real values are not kept: they held a secret, or an earlier release kept
    # only a hash. Rows count as done whatever they have for these.
    lost: tuple[str, ...] = ()
    drops_config: bool = False  # a command resets the earlier file, and may name another

    @classmethod
    def of_command(cls, config: str | None, settings: Mapping[str, Any]) -> Self:
        """Returns what a command names. Its resets apply to earlier options, not to its own."""
        from_file = config_values(config) if config else {}
        reset = reset_keys(as_list((from_file | dict(settings)).get("run.reset", ())))
        named = {key: DEFAULT for key in reset if key in FIELDS and key not in from_file}
        if config and Path(config).parent == PROFILES:
            config = Path(config).stem  # its path changes with the installation
        plain = json.loads(json.dumps(named | dict(settings), default=str))
        drops = "config" in reset
        return cls(config or (NO_CONFIG if drops else None), plain, drops_config=drops)

    @functools.cached_property
    def id(self) -> str:
        return digest(self.config, self.settings, self.lost, self.drops_config)[:16]

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Options) and self.id == other.id)

    def __hash__(self) -> int:
        return hash(self.id)

    def __bool__(self) -> bool:
        return bool(self.config is not None or self.settings or self.lost)

    def named(self) -> dict[str, Any]:
        """Returns the file's values and the others together, with DEFAULT for each reset."""
        return (config_values(self.config) if self.config else {}) | dict(self.settings)

    def given(self) -> set[str]:
        """Returns the settings that were typed with a value, and not reset."""
        return {key for key, value in self.settings.items() if value != DEFAULT}

    def values(self, keys: Collection[str] = RECORDING_KEYS) -> dict[str, Any]:
        """Returns the values that differ from the defaults, for `load_settings`."""
        named = self.named().items()
        return with_implied({k: value for k, value in named if k in keys and value != DEFAULT})

    def only(self, keys: Collection[str]) -> "Options":
        """Returns the part that names these settings, with the file's values as they are now."""
        return Options(None, {key: value for key, value in self.named().items() if key in keys})

    def for_recordings(self) -> "Options":
        """Returns the part that recordings remember."""
        kept = {key: value for key, value in self.settings.items() if key in RECORDING_KEYS}
        return replace(self, settings=kept)

    def frozen(self) -> "Options":
        """Returns these options with the file's present values in its place, if it is still there.

        A file that has gone is an error only for those who still use it.
        """
        settings = self.settings
        if self.config:
            with contextlib.suppress(UsageError):
                settings = {**self.only(RECORDING_KEYS).settings, **settings}
        return replace(self, config=NO_CONFIG if self.drops_config else None, settings=settings)

    def then(self, later: "Options") -> "Options":
        """Returns these options after a later command, which changes only those that it names."""
        config, earlier, named = self.config, self.settings, later.frozen().settings
        if later.config is not None and later.config != config:
            earlier = self.settings if later.drops_config else self.frozen().settings
            config = later.config or None
        settings = {key: value for key, value in earlier.items() if key not in named}
        settings |= later.settings
        given = {key: value for key, value in named.items() if value != DEFAULT}
        if with_implied(given) != given and settings.get("speakers.enabled") is not True:
            settings["speakers.enabled"] = True if config else DEFAULT  # as a count implies it
        if not config:
            settings = {key: value for key, value in settings.items() if value != DEFAULT}
        after = Options(config, settings, _in_order([*set(self.lost) - set(named), *later.lost]))
        return self if after == self else after

    def without_secrets(self, settings: Mapping[str, Any]) -> "Options":
        """Returns these options with the redacted `settings` in place of their own."""
        changed = [key for key, value in settings.items() if value != self.settings[key]]
        return replace(self, settings=settings, lost=_in_order([*self.lost, *changed]))


def _in_order(keys: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(keys)))
