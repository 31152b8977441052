"""Writes the report's files. A recording's page is rewritten only if the recording changed."""

import contextlib
import functools
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import jinja2

from tapemill import disk
from tapemill.configs.errors import UsageError
from tapemill.disk import atomic_write
from tapemill.formatting import format_duration
from tapemill.hashing import digest
from tapemill.store.report import overview, recording
from tapemill.store.report.flags import MEANINGS
from tapemill.store.tables import parts

_PAGES = Path(__file__).with_name("pages")
_ASSETS = ("style.css", "overview.js", "place.js", "player.js", "recording.js")
_STATE = "pages.json"  # maps each page's name to a hash of what it was made from
_IDENTITY = ("path", "source", "result_key", "run_id")


def write_report(out: Path, has_lock: bool = False) -> int:
    """Updates the report, and returns how many recording pages it wrote. It needs no lock.

    With the lock, it also deletes the half-written files that a killed command has left.
    """
    from tapemill.store.report.audio import write_audio  # FFmpeg is slow to load

    parts.check_output(out)
    root = out / "report"
    if not _is_ours(root):
        if root.exists() and (not root.is_dir() or any(root.glob("[!.]*"))):
            raise UsageError(f"{root} was not written by tapemill. Move it away, and try again.")
        _write(root / _STATE, "{}")
    before, pages = _page_hashes(root), list(_pages(out))
    now = {name: made_from for _, name, made_from in pages}
    stale = {
        path
        for path, name, _ in pages
        if before.get(name) != now[name] or not (root / name).exists()
    }
    if stale:  # if it is killed from here on, the report counts as behind
        _write(root / _STATE, json.dumps({**before, "": ""}))
    for transcript in parts.transcripts(out, stale):
        page = root / recording.page_name(transcript.recording.path)
        with disk.writing(page):
            played = write_audio(transcript, page)
        _write(page, _render("recording.html", recording.describe(transcript, page, played)))
    with disk.writing(root):
        written = (each for kind in ("html", "m4a") for each in root.glob(f"recordings/*/*.{kind}"))
        wanted = {name.removesuffix(".html") for name in now}
        gone = [e for e in written if str(e.relative_to(root)).partition(".")[0] not in wanted]
        for file in (*gone, *(root.rglob(".*.tmp") if has_lock else ())):
            file.unlink(missing_ok=True)
    _write_overview(out)
    _write(root / _STATE, json.dumps(now))
    return len(stale)


def is_behind(out: Path) -> bool:
    """Says whether there is a report, and it was made from other rows."""
    if not _is_ours(root := out / "report"):
        return False
    return _page_hashes(root) != {name: made_from for _, name, made_from in _pages(out)}


def _is_ours(root: Path) -> bool:
    return any(disk.exists(root / name) for name in (_STATE, "recordings.js"))


def _pages(out: Path) -> Iterator[tuple[str, str, str]]:
    """Yields each recording's path, the name of its page, and a hash of what that is made from."""
    template_hash = digest((_PAGES / "recording.html").read_text("utf-8"), MEANINGS)
    for row in parts.rows(out, "recordings", _IDENTITY):
        made_from = digest(template_hash, dict(zip(_IDENTITY, row, strict=True)))[:16]
        yield row[0], recording.page_name(row[0]), made_from


def _write_overview(out: Path) -> None:
    root, (figures, listed) = out / "report", overview.describe(out)
    for asset in _ASSETS:
        _write(root / asset, (_PAGES / asset).read_text("utf-8"))
    # A page on disk may load a script, but may not fetch data.
    data = f"const RECORDINGS = {json.dumps(listed)};\nconst MEANINGS = {json.dumps(MEANINGS)};\n"
    _write(root / "recordings.js", data)
    _write(root / "index.html", _render("overview.html", figures))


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
