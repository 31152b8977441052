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
from tapemill.archive.scan import scan
from tapemill.archive.stored_settings import of_row
from tapemill.commands.names import resolve_paths
from tapemill.configs.errors import RecordingError, UsageError
from tapemill.configs.loading import FLAGS, Name, load_settings
from tapemill.configs.settings import Settings
from tapemill.inputs.paths import is_inside, output_folder, printable, to_location
from tapemill.runtime.context import RunContext
from tapemill.runtime.models import NotDownloadedError
from tapemill.runtime.stage import KeyPendingError
from tapemill.stages.audio.stage import hashed
from tapemill.stages.pipeline import graph
from tapemill.tables import last_run, parts, state
from tapemill.tables.schemas import RecordingRow, find_table
from tapemill.types import Recording

_BY_CONTENT = {"regions": "vad", "features": "encode", "tokens": "decode", "turns": "speakers"}
_FLAG_OF = {FLAGS[name]: f"--{name}" for name in ("model", "engine", "precision")}


def read_stage(output: Name, path: Name, stage: str, *, cache: Name | None = None) -> pa.Table:
    """Return a recording's cached results for `vad`, `windows`, `mel`, `encode`, `decode` or
    `speakers`, with a row for each region, window or turn.

    `path` is one from the tables, or the file itself. The results are those that its rows were made
    from, or else those of the last run with `until_stage`. Nothing is computed: on a miss, the
    UsageError names the command that fills the cache.
    """
    out, stage = output_folder(output), _BY_CONTENT.get(stage, stage)
    if stage not in READERS:
        raise UsageError(
            f"read_stage cannot read {stage!r}. It takes {', '.join(READERS)}. "
            "Words and their times are in the tables."
        )
    parts.check_output(out)
    recording, row, settings = _find(out, os.fspath(path))
    if stage == "speakers":
        diarized = dict(recording.overrides) | {"speakers.enabled": True, "speakers.rttm": None}
        recording = replace(recording, overrides=tuple(sorted(diarized.items())))
    used = [to_location(cache)] if cache else list(reversed(state.read(out, "caches")))
    folders = list(map(Path, used)) or [settings.cache.folder]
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


def _find(out: Path, name: str) -> tuple[Recording, RecordingRow | None, Settings]:
    """Returns the recording, its row if it has one, and the settings below its own."""
    sources = dict(parts.rows(out, "recordings", ["source", "path"]))
    try:
        (path,) = resolve_paths(out, [name], set(sources.values()), sources, "no recording", "")
    except UsageError:
        if found := _without_rows(out, name):
            return found[0], None, found[1]
        raise
    row = next(_rows(out, path))
    if row.status == "failed":
        raise UsageError(f"{path} has failed, so it has no results: {row.error}")
    return of_row(row), row, Settings()


def _rows(out: Path, path: str) -> Iterator[RecordingRow]:
    for part in parts.numbers(out, "recordings"):
        if path in (paths := parts.read(out, "recordings", part, ["path"])["path"].to_pylist()):
            stored = parts.read(out, "recordings", part).slice(paths.index(path), 1)
            yield from find_table("recordings").from_arrow(stored)


def _without_rows(out: Path, name: str) -> tuple[Recording, Settings] | None:
    """Finds a file as the last run with --until saw it, since such a run stores no rows."""
    if not (options := last_run.read(out, "last_partial_run")):
        return None
    unfiltered = {"run.only": [], "run.include": [], "run.exclude": [], "run.prune": False}
    settings = load_settings(options.config, options.settings | unfiltered)
    for root in reversed(state.read(out, "partial_roots")):
        for place in (f"{root.rstrip('/')}/{name}", to_location(name)):
            with (
                _context(settings.overridden([("run.root", root)])) as context,
                contextlib.suppress(OSError),
            ):
                if is_inside(place, root) and context.filesystem.stat(place).kind == "file":
                    for recording, _ in scan(context, [place], out, {}).pending:
                        try:
                            return hashed(context, recording), settings
                        except RecordingError as error:
                            raise UsageError(f"{printable(place)}: {error}") from error
    return None


def _context(settings: Settings) -> RunContext:
    return RunContext.create(graph(), settings, dry_run=True)


def _flags(values: Mapping[str, Any]) -> Iterator[str]:
    """Yields the flags that give these settings, except those that only `export` reads."""
    defaults = Settings().affecting_rows()
    for key, value in values.items():
        if value == defaults[key] or key.startswith("export.") or key == "speakers.rttm":
            continue
        if key in _FLAG_OF:
            yield from (_FLAG_OF[key], value)
        else:
            typed = "none" if value is None else json.dumps(value, ensure_ascii=False)
            yield from ("--set", f"{key}={typed}")
