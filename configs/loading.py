"""Builds the settings: defaults, then a TOML file or a profile, then flags."""

import difflib
import json
import operator
import os
import re
import tomllib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from tapemill.configs.errors import UsageError
from tapemill.configs.flags import FLAGS
from tapemill.configs.folders import expand_user
from tapemill.configs.other_tools import counterpart
from tapemill.configs.settings import Settings
from tapemill.configs.values import WITH_SPEAKERS, auto, formats, off, one_or_more
from tapemill.text.readers.encoding import read_text
from tapemill.text.readers.glossary import read_glossary
from tapemill.text.readers.patterns import load_redaction, names_file
from tapemill.text.readers.rule_files import read_rules

PROFILES = Path(__file__).with_name("profiles")
_FILE_LIMIT = 1_000_000
_PARAMETER_LIMIT = 400_000  # Prefect takes 512 KiB, with the inputs
_READERS = {"decode.glossary": read_glossary, "export.replace": read_rules}  # if given as a file
_PATHS = (
    "cache.dir",
    "run.manifest",
    "run.publish",
    "run.root",
    "vad.weights",
    "speakers.rttm",
    "speakers.rttm_dir",
    *_READERS,
)
# These name a repository on the Hub, unless they name something on disk.
_MODELS = ("model.name", "model.fallback", "model.draft", "passages.model")
_NETWORKS = ("speakers.segmentation_model", "speakers.embedding_model")

Name = str | os.PathLike[str]

FIELDS = {
    f"{name}.{key}": field
    for name, section in Settings()
    for key, field in type(section).model_fields.items()
}


def nearest(word: str, choices: Iterable[str]) -> str:
    return difflib.get_close_matches(word.lower(), list(choices), 1, 0)[0]


def parse_assignments(assignments: Iterable[str]) -> dict[str, Any]:
    """Parses each `section.key=value`, where the value is TOML or a bare word."""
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
    config: Name | None = None, settings: Mapping[str, Any] | None = None, **flags: Any
) -> Settings:
    """Returns validated settings from a file or profile, then `settings`, then flags.

    `settings` is keyed by `section.key`, or nested. A flag that is None counts as not given.
    """
    given: dict[str, tuple[Any, str]] = {}  # each value, and where the user wrote it
    if config is not None:
        for key, value in with_implied(config_values(config)).items():
            given[key] = value, f"{key} in {os.fspath(config)}"
    origins = {
        FLAGS.get(flag): f"--{flag.replace('_', '-')}" for flag in flags if flags[flag] is not None
    }
    for key, value in with_implied(_merged(settings, flags)).items():
        given[key] = value, f"{origins[key]} ({key})" if key in origins else key
    loaded = validate(given)
    reset_keys(loaded.run.reset)
    load_redaction(loaded.export.redact)  # refuses a bad file before any work
    if "export.formats" in given and loaded.speakers.wanted:
        with_rttm = formats(given["export.formats"][0], everything=WITH_SPEAKERS)
        return loaded.overridden([("export.formats", tuple(with_rttm))])
    return loaded


def config_values(config: Name) -> dict[str, Any]:
    """Returns the values of a file or profile as typed, by `section.key`, with absolute paths."""
    file = find_config(config)
    values = _flatten(_read_config(file))
    return {key: anchored(key, value, file.parent) for key, value in values.items()}


def reset_keys(names: Iterable[str]) -> set[str]:
    """Returns the `section.key` of each setting that --reset names, and `config` if it names that.

    `all` leaves redaction alone, so that it brings no secret back.
    """
    keys: set[str] = set()
    for name in names:
        word = str(name).lstrip("-").replace("-", "_").lower()
        if word == "all":
            keys |= {*FIELDS, "config"} - {"export.redact"}
        elif word in (*FLAGS, *FIELDS, "config"):
            keys.add(FLAGS.get(word, word))
        else:
            closest = nearest(word, [*FLAGS, *FIELDS, "config", "all"])
            raise UsageError(
                f"--reset {name} names no flag or setting. Did you mean {closest}?", "run.reset"
            )
    return keys | ({"speakers.count"} if "speakers.enabled" in keys else set())


def as_overrides(values: Mapping[str, Any]) -> tuple[tuple[str, Any], ...]:
    """Validates values as they were typed, for `Settings.overridden`."""
    settings = validate({key: (value, key) for key, value in values.items()})
    return tuple((key, operator.attrgetter(key)(settings)) for key in sorted(values))


def with_implied(values: Mapping[str, Any]) -> dict[str, Any]:
    """Turns diarization on where these values give a count of speakers and do not turn it off."""
    counted = auto(off(values.get("speakers.count"))) is not None
    return ({"speakers.enabled": True} if counted else {}) | dict(values)


def overrides(settings: Mapping[str, Any] | None = None, **flags: Any) -> dict[str, Any]:
    """Merges settings and flags into a flow's parameter, by `section.key`, with absolute paths."""
    values = _merged(settings, flags)
    if len(json.dumps([values.get(key) for key in _READERS], default=str)) > _PARAMETER_LIMIT:
        raise UsageError(
            f"The rules in replace and the glossary are over {_PARAMETER_LIMIT:,} bytes, more than "
            "a flow can be given. Write them to a file, as lines of wrong -> right or a term on "
            "each line, and give its name."
        )
    return values


def _merged(settings: Mapping[str, Any] | None, flags: Mapping[str, Any]) -> dict[str, Any]:
    values = _flatten(settings or {})
    for flag, value in flags.items():
        if flag not in FLAGS:
            advice = counterpart(flag, as_keyword=True) or f"Did you mean {nearest(flag, FLAGS)}?"
            raise UsageError(f"There is no option {flag}. {advice}")
        if value is not None:
            values[FLAGS[flag]] = value
    return {key: anchored(key, value, Path.cwd()) for key, value in values.items()}


def validate(given: Mapping[str, tuple[Any, str]]) -> Settings:
    """Builds settings from each key's value and its origin, which an error message names."""
    sections: dict[str, dict[str, Any]] = {}
    for key, (value, origin) in given.items():
        if key not in FIELDS:
            advice = counterpart(key.rpartition(".")[2]) or f"Did you mean {_nearest_key(key)}?"
            raise UsageError(f"There is no setting {origin}. {advice}")
        section, _, name = key.partition(".")
        if key in _READERS and isinstance(value, str):
            value = _READERS[key](Path(value)) if value else ()
        sections.setdefault(section, {})[name] = value
    try:
        return Settings.model_validate(sections)
    except ValidationError as error:
        problem = error.errors()[0]
        value, origin = given[key := ".".join(map(str, problem["loc"][:2]))]
        message = f"{origin} cannot be {value!r:.200}: {_explain(problem)}."
        raise UsageError(message, setting=key) from error


def anchored(key: str, value: Any, folder: Path) -> Any:
    """Makes a relative path absolute, counting from `folder`. Other values stay as they are."""
    if key == "export.redact":
        rules = [
            os.fspath(each) if isinstance(each, os.PathLike) else each
            for each in one_or_more(value)
        ]
        return [
            anchored("run.root", each, folder)
            if isinstance(each, str) and names_file(each)
            else each
            for each in rules
        ]
    value = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(value, str) or not value or "://" in value:
        return value
    if key == "run.publish" and (off(value) is None or value.lower().startswith("s3:")):
        return value
    place = os.path.normpath(folder / expand_user(value))
    is_model = key in _MODELS and ("/" in value or key == "passages.model") and os.path.isdir(place)  # noqa: PTH112
    is_network = key in _NETWORKS and os.path.isfile(place)  # noqa: PTH113
    return place if key in _PATHS or is_model or is_network else value


def _explain(problem: ErrorDetails) -> str:
    if problem["type"] == "literal_error":
        choices = re.findall(r"'(\w+)'", problem["msg"])
        closest = nearest(str(problem["input"]), choices)
        return f"it takes {', '.join(choices)}; the nearest is {closest}"
    if problem["type"] == "too_long":
        return f"it takes up to {problem['ctx']['max_length']:,} entries, so leave some out"
    if problem["type"].startswith("bool"):
        return "it takes true or false"
    if problem["type"].startswith("byte_size"):
        return "it takes a size such as 500MB or 20GB, or none"
    return problem["msg"].removeprefix("Value error, ").replace("Input should", "it should")


def _nearest_key(key: str) -> str:
    """Returns the setting that was probably meant, even if its section is wrong or missing."""
    name = key.rpartition(".")[2].strip().lower()
    homes = [known for known in FIELDS if known.partition(".")[2] == name]
    return FLAGS.get(key) or nearest(key, homes or FIELDS)


def _flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        name = prefix + key.replace("-", "_").lower()
        is_section = isinstance(value, Mapping) and name != "export.replace"
        flat |= _flatten(value, f"{name}.") if is_section else {name: value}
    return flat


def find_config(name: Name) -> Path:
    """Returns the file of that name, or else the file of the profile."""
    config = os.fspath(name)
    profiles = {path.stem: path for path in sorted(PROFILES.glob("*.toml"))}
    path = expand_user(config)
    if config in profiles and not path.is_file():
        path = profiles[config]
    elif not path.exists():
        raise UsageError(
            f"--config {config} is neither a file nor a profile. "
            f"The profiles are {', '.join(profiles)}; the nearest is {nearest(config, profiles)}."
        )
    return path.absolute()


def _read_config(path: Path) -> dict[str, Any]:
    text = path.read_text("utf-8") if path.parent == PROFILES else read_text(path, _FILE_LIMIT)
    try:
        return tomllib.loads(text.replace("\u00a0", " "))  # pasted text has no-break spaces
    except tomllib.TOMLDecodeError as error:
        raise UsageError(
            f"{path} is not valid TOML: {error}. Write lines such as `timestamps = true` under "
            "`[decode]`, with text in straight quotes and Windows paths in single ones."
        ) from error
