"""`tapemill.read_stage`: one recording's results from the stage cache, as an Arrow table."""

import contextlib
import json
import os
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from tapemill.api.stage_tables import READERS, CacheMissError
from tapemill.commands.names import find_records
from tapemill.configs.changes import hashed_keys, stored_values
from tapemill.configs.errors import NotDownloadedError, UsageError
from tapemill.configs.flags import FLAGS
from tapemill.configs.loading import Name, as_overrides
from tapemill.configs.settings import Settings
from tapemill.inputs.paths import output_folder, to_location
from tapemill.runtime.context import RunContext
from tapemill.runtime.stage import KeyPendingError
from tapemill.stages.pipeline import graph
from tapemill.store.catalogue import Catalogue
from tapemill.store.folder import read_catalogue
from tapemill.store.resolver import Resolver, last_seen
from tapemill.store.tables import parts
from tapemill.store.tables.rows import RecordingRow
from tapemill.store.tables.schemas import find_table
from tapemill.text.readers.glossary import Terms
from tapemill.types import Recording

_FLAG_OF = {FLAGS[name]: f"--{name}" for name in ("model", "engine", "precision")}


def read_stage(output: Name, path: Name, stage: str, *, cache: Name | None = None) -> pa.Table:
    """Return a recording's cached results for `vad`, `windows`, `mel`, `encode`, `decode` or
    `speakers`, with a row for each region, window or turn.

    `path` is one from the tables, or the file itself. The results are those that its rows were made
    from, or else those of the last run with `until_stage`. Nothing is computed: on a miss, the
    UsageError names the command that fills the cache.
    """
    out = output_folder(output)
    if stage not in READERS:
        raise UsageError(
            f"read_stage cannot read {stage!r}. It takes {', '.join(READERS)}. "
            "Words and their times are in the tables."
        )
    parts.check_output(out)
    catalogue, settings = read_catalogue(out), Settings()
    recording, row = _find(catalogue, os.fspath(path))
    if stage == "speakers":
        diarized = dict(recording.overrides) | {"speakers.enabled": True, "speakers.rttm": None}
        recording = replace(recording, overrides=tuple(sorted(diarized.items())))
    used = [Path(to_location(cache))] if cache else catalogue.caches()[::-1]
    folders = used or [settings.cache.folder]
    for folder in folders:
        with (
            _context(settings.overridden([("cache.dir", folder)])) as context,
            contextlib.suppress(CacheMissError, KeyPendingError, NotDownloadedError),
        ):
            return READERS[stage](context, recording)
    # A corrected recording sends no window through the stages, but another folder knows of none.
    into = f"{out}-stages" if row and "corrected" in row.flags else str(out)
    words = ["tapemill", "run", recording.source, "-o", into, "--cache", str(folders[0])]
    words += ["--from", stage, "--until", stage]
    words += _flags(settings.overridden(recording.overrides).affecting_rows())
    redacted = row and json.loads(row.settings).get("export.redact")
    raise UsageError(
        f"The results of {stage} for {recording.path} are not in the cache in {folders[0]}. "
        + "Redaction removed them, as they hold the secrets. " * bool(redacted)
        + f"To compute them, run: {shlex.join(words)}"
    )


def _find(catalogue: Catalogue, name: str) -> tuple[Recording, RecordingRow | None]:
    """Returns the recording with the settings of its rows, or else of the last run with --until."""
    records = (each for each in catalogue.records.values() if each.state != "forgotten")
    found = find_records(catalogue, [name], records, "no recording", "")
    record = max(found, key=lambda each: (each.state == "stored", each.id))
    if record.state != "stored" or not (row := next(_rows(catalogue.out, record.path), None)):
        return Resolver(catalogue).of_records([record])[0].recording, None
    if row.status == "failed":
        raise UsageError(f"{row.path} has failed, so it has no results: {row.error}")
    hashed = hashed_keys(values := stored_values(row.settings))
    own = dict(as_overrides({key: value for key, value in values.items() if key not in hashed}))
    if (key := "decode.glossary") in hashed:  # the others change no result that can be read
        own[key] = dict(Resolver(catalogue).of_records([record])[0].recording.overrides).get(
            key, Terms()
        )
    return replace(last_seen(record), overrides=tuple(sorted(own.items()))), row


def _rows(out: Path, path: str) -> Iterator[RecordingRow]:
    for part in parts.numbers(out, "recordings"):
        if path in (paths := parts.read(out, "recordings", part, ["path"])["path"].to_pylist()):
            stored = parts.read(out, "recordings", part).slice(paths.index(path), 1)
            yield from find_table("recordings").from_arrow(stored)


def _context(settings: Settings) -> RunContext:
    return RunContext.create(graph(), settings, dry_run=True)


def _flags(values: Mapping[str, Any]) -> Iterator[str]:
    """Yields the flags that give these settings, except those that only `export` reads."""
    defaults = Settings().affecting_rows()
    for key, value in values.items():
        if value == defaults[key] or key.startswith("export.") or key in hashed_keys(values):
            continue
        if key in _FLAG_OF:
            yield from (_FLAG_OF[key], value)
        else:
            typed = "none" if value is None else json.dumps(value, ensure_ascii=False)
            yield from ("--set", f"{key}={typed}")
