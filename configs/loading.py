"""Builds the settings: defaults, then a TOML file or a profile, then flags."""

import difflib
import os
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, get_args

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from tapemill.configs.errors import UsageError
from tapemill.configs.settings import Settings
from tapemill.configs.text import read_text

_PROFILES = Path(__file__).with_name("profiles")
_FILE_LIMIT = 1_000_000

FIELDS = {
    f"{name}.{key}": field
    for name, section in Settings()
    for key, field in type(section).model_fields.items()
}

# The settings that have a flag of their own, by the flag's name as a Python keyword.
FLAGS = {
    "model": "model.name",
    "engine": "engine.name",
    "precision": "engine.precision",
    "threads": "engine.threads",
    "language": "decode.language",
    "batch_size": "decode.batch_size",
    "draft": "model.draft",
    "draft_tokens": "decode.draft_tokens",
    "beam_size": "decode.beam_size",
    "task": "decode.task",
    "prompt": "decode.prompt",
    "cache": "cache.dir",
}


def nearest(word: str, choices: Iterable[str]) -> str:
    return difflib.get_close_matches(word.lower(), list(choices), 1, 0)[0]


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """From `section.key=value`, where the value is TOML or a bare word."""
    values = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals:
            raise UsageError(
                f"--set {assignment} has no value. Write --set {_nearest_key(key)}=VALUE."
            )
        try:
            values[key.strip()] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            values[key.strip()] = text.strip()
    return values


def load_settings(
    config: str | os.PathLike[str] | None = None,
    settings: Mapping[str, Any] | None = None,
    **flags: Any,
) -> Settings:
    """`settings` is keyed by `section.key`, or nested. A flag that is None was not given."""
    given: dict[str, tuple[Any, str]] = {}  # each value, and where the user wrote it
    if config is not None:
        for key, value in _flatten(_read_config(os.fspath(config))).items():
            given[key] = value, f"{key} in {os.fspath(config)}"
    for key, value in _flatten(settings or {}).items():
        given[key] = value, key
    for flag, value in flags.items():
        if flag not in FLAGS:
            raise UsageError(f"There is no option {flag}. Did you mean {nearest(flag, FLAGS)}?")
        if value is not None:
            given[FLAGS[flag]] = value, f"--{flag.replace('_', '-')} ({FLAGS[flag]})"

    sections: dict[str, dict[str, Any]] = {}
    for key, (value, origin) in given.items():
        if key not in FIELDS:
            raise UsageError(f"There is no setting {origin}. Did you mean {_nearest_key(key)}?")
        section, _, name = key.partition(".")
        as_text = isinstance(value, os.PathLike)
        sections.setdefault(section, {})[name] = os.fspath(value) if as_text else value
    try:
        return Settings.model_validate(sections)
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(map(str, problem["loc"][:2]))
        value, origin = given[key]
        raise UsageError(f"{origin} cannot be {value!r}: {_explain(key, problem)}.") from error


def _explain(key: str, problem: ErrorDetails) -> str:
    if problem["type"] == "literal_error":
        choices = get_args(FIELDS[key].annotation)
        closest = nearest(str(problem["input"]), choices)
        return f"it takes {', '.join(choices)}; the nearest is {closest}"
    if problem["type"].startswith("bool"):
        return "it takes true or false"
    return problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")


def _nearest_key(key: str) -> str:
    """A right name in the wrong section, or in none, counts as near."""
    name = key.rpartition(".")[2].strip().lower()
    homes = [known for known in FIELDS if known.partition(".")[2] == name]
    return FLAGS.get(key) or nearest(key, homes or FIELDS)


def _flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        name = prefix + key.replace("-", "_").lower()
        flat |= _flatten(value, f"{name}.") if isinstance(value, Mapping) else {name: value}
    return flat


def _read_config(config: str) -> dict[str, Any]:
    profiles = {path.stem: path for path in sorted(_PROFILES.glob("*.toml"))}
    path = Path(config).expanduser()
    if config in profiles and not path.is_file():
        path = profiles[config]
    elif not path.exists():
        raise UsageError(
            f"--config {config} is neither a file nor a profile. "
            f"The profiles are {', '.join(profiles)}; the nearest is {nearest(config, profiles)}."
        )
    try:
        return tomllib.loads(read_text(path, _FILE_LIMIT))
    except tomllib.TOMLDecodeError as error:
        raise UsageError(
            f"{path} is not valid TOML: {error}. Write lines such as `timestamps = true` under "
            "`[decode]`, with text in straight quotes and Windows paths in single ones."
        ) from error
