"""Finds what a monitor should alert on. It takes no lock, so it answers during a run too."""

from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from tapemill.configs.errors import RunError
from tapemill.formatting import format_duration
from tapemill.publishing.destinations import unfinished
from tapemill.tables import parts
from tapemill.tables.schemas import TABLES


def problems(out: Path, max_age: float | None = None) -> Iterator[str]:
    """Yields a line for each damaged part, failed recording, unfinished copy or overdue run."""
    if not any(parts.numbers(out, table.name) for table in TABLES):
        parts.check_output(out)
    try:
        parts.check_complete(out)
    except RunError as error:
        yield str(error)
    yield from unfinished(out)
    good: list[datetime] = []
    for table in TABLES:
        for part in parts.numbers(out, table.name):
            try:
                rows = parts.read(out, table.name, part)  # which verifies every page's checksum
            except RunError as error:
                yield str(error)
                continue
            if table.name == "recordings":
                for row in rows.select(["path", "status", "error"]).to_pylist():
                    if row["status"] == "failed":
                        yield f"Failed: {row['path']}: {row['error']}"
            elif table.name == "runs":
                good += (row["ended_at"] for row in rows.to_pylist() if row["outcome"] == "ok")
    if max_age is not None and not good:
        yield "No run has ended well yet. See `tapemill status`."
    elif max_age is not None and (age := (datetime.now(UTC) - max(good)).total_seconds()) > max_age:
        yield f"The last good run ended {format_duration(age)} ago. See `tapemill status`."
