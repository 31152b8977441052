"""Writes the report's files. A recording's page is rewritten only if the recording changed."""

import contextlib
import functools
import json
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path
from typing import Any

import jinja2

from tapemill.configs.errors import UsageError
from tapemill.configs.files import atomic_write
from tapemill.configs.hashing import digest
from tapemill.formatting import format_duration
from tapemill.report import overview, recording
from tapemill.report.flags import MEANINGS
from tapemill.tables import disk, parts
from tapemill.tables.schemas import Transcript, gather, recording_tables

_PAGES = Path(__file__).with_name("pages")
_ASSETS = ("style.css", "overview.js", "player.js", "recording.js")
_STATE = "pages.json"  # maps each page's name to a hash of what it was made from
_IDENTITY = ("path", "source", "result_key", "run_id")
_BATCH_SIZE = 200  # recordings whose rows are held as Python objects at once


def write_report(out: Path) -> int:
    """Updates the report, and returns how many recording pages it wrote. It needs no lock."""
    parts.check_output(out)
    root = out / "report"
    if not (root / _STATE).exists():
        if root.exists() and (not root.is_dir() or any(root.iterdir())):
            raise UsageError(f"{root} was not written by tapemill. Move it away, and try again.")
        _write(root / _STATE, "{}")
    before, now, written = _page_hashes(root), {}, 0
    template_hash = digest((_PAGES / "recording.html").read_text("utf-8"), MEANINGS)
    for part in parts.numbers(out, "recordings"):
        rows = parts.read(out, "recordings", part, _IDENTITY).to_pylist()
        stale = set()
        for row in rows:
            name = recording.page_name(row["path"])
            now[name] = digest(template_hash, row)[:16]
            if before.get(name) != now[name] or not (root / name).exists():
                stale.add(row["path"])
        for transcript in _transcripts(out, part, sorted(stale)):
            page = root / recording.page_name(transcript.recording.path)
            _write(page, _render("recording.html", recording.describe(transcript, page)))
            written += 1
    with disk.writing(root):
        for page in root.glob("recordings/*/*.html"):
            if str(page.relative_to(root)) not in now:
                page.unlink(missing_ok=True)
    _write(root / _STATE, json.dumps(now))
    _write_overview(out)
    return written


def refresh_report(out: Path) -> None:
    """Updates the report if there is one."""
    if (out / "report" / _STATE).exists():
        write_report(out)


def drop_pages(out: Path, paths: Collection[str]) -> None:
    """Deletes the pages of recordings that have left the tables, and updates the overview."""
    if (out / "report" / _STATE).exists():
        with disk.writing(out / "report"):
            for path in paths:
                (out / "report" / recording.page_name(path)).unlink(missing_ok=True)
        _write_overview(out)


def _write_overview(out: Path) -> None:
    root, (figures, listed) = out / "report", overview.describe(out)
    for asset in _ASSETS:
        _write(root / asset, (_PAGES / asset).read_text("utf-8"))
    # A page on disk may load a script, but may not fetch data.
    data = f"const RECORDINGS = {json.dumps(listed)};\nconst MEANINGS = {json.dumps(MEANINGS)};\n"
    _write(root / "recordings.js", data)
    _write(root / "index.html", _render("overview.html", figures))


def _transcripts(out: Path, part: int, paths: list[str]) -> Iterator[Transcript]:
    if not paths:
        return
    tables = {name: parts.read(out, name, part) for name in recording_tables()}
    for first in range(0, len(paths), _BATCH_SIZE):
        yield from gather(tables, paths[first : first + _BATCH_SIZE])


def _page_hashes(root: Path) -> Mapping[str, str]:
    with contextlib.suppress(OSError, ValueError, TypeError):
        return dict(json.loads((root / _STATE).read_bytes()))
    return {}


def _render(template: str, values: Mapping[str, Any]) -> str:
    return _environment().get_template(template).render(values)


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_PAGES),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["clock"] = format_duration
    environment.globals["meanings"] = MEANINGS
    return environment


def _write(file: Path, text: str) -> None:
    with disk.writing(file), atomic_write(file) as temporary:
        temporary.write_text(text, encoding="utf-8")
