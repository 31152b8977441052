"""What Prefect's pages show of a run: its notices, its progress and its summary."""

import contextlib
import contextvars
import logging
import re
import threading
from collections.abc import Iterator, Sequence
from typing import Any, cast
from uuid import UUID

from prefect import get_run_logger
from prefect.artifacts import (
    create_markdown_artifact,
    create_progress_artifact,
    update_progress_artifact,
)

from tapemill.formatting import escape_controls, format_duration
from tapemill.runtime.stats import RunStats
from tapemill.runtime.summary import Summary, describe

_FAILURES_SHOWN = 100
_PROGRESS_SECONDS = 15
_END_SECONDS = 5


@contextlib.contextmanager
def logging_notices() -> Iterator[None]:
    """Lets tapemill's notices through, unless the user has given its logger a level."""
    ours = logging.getLogger("tapemill")
    level = ours.level
    ours.setLevel(level or logging.INFO)
    try:
        yield
    finally:
        ours.setLevel(level)


class FlowReport(logging.Handler):
    """Sends them to Prefect on another thread, so that a silent server holds up no work."""

    def __init__(self, stats: RunStats) -> None:
        super().__init__()
        self._tally, self._logger = stats, get_run_logger()
        self._progress: UUID | None = None
        self._summary: Summary | None = None
        self._ended, self._context = threading.Event(), contextvars.copy_context()
        run = self._context.copy().run
        self._sender = threading.Thread(target=run, args=[self._send], daemon=True)

    def __enter__(self) -> "FlowReport":
        logging.getLogger("tapemill").addHandler(self)
        self._sender.start()
        return self

    def __exit__(self, *_: object) -> None:
        logging.getLogger("tapemill").removeHandler(self)
        self._ended.set()
        self._sender.join(_END_SECONDS)

    def emit(self, record: logging.LogRecord) -> None:
        """Logs in the flow's context. From an engine's thread, Prefect would start a server."""
        message = escape_controls(record.getMessage())
        self._context.copy().run(self._logger.log, record.levelno, "%s", message)

    def summary(self, summary: Summary) -> None:
        self._summary = summary
        self._logger.info("%s", " ".join(describe(summary)))

    def _send(self) -> None:
        self._send_progress()
        while not self._ended.wait(_PROGRESS_SECONDS):
            self._send_progress()
        if self._summary:
            self._send_progress()
            with contextlib.suppress(Exception):
                text, title = _markdown(self._summary), f"Run {self._summary.run_id}"
                create_markdown_artifact(text, "tapemill-summary", title)

    def _send_progress(self) -> None:
        done, total = self._tally.progress()
        percent = 100 * done / total if total else 100.0 * bool(self._summary)
        words = f"{format_duration(done)} of {format_duration(total)} of audio"
        with contextlib.suppress(Exception):
            if self._progress is None:
                self._progress = cast(UUID, create_progress_artifact(percent, description=words))
            else:
                update_progress_artifact(self._progress, percent, description=words)


def _markdown(summary: Summary) -> str:
    stages = [(s.stage, s.computed, s.reused, f"{s.seconds:.1f}") for s in summary.stages]
    failures = [(_literal(path), _literal(cause)) for path, cause in summary.failures.items()]
    blocks = [*describe(summary), _table(("stage", "computed", "reused", "seconds"), stages)]
    blocks += [_table(("failed", "cause"), failures[:_FAILURES_SHOWN])] if failures else []
    return "\n\n".join(blocks)


def _table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> str:
    return "\n".join(
        f"| {' | '.join(map(str, row))} |" for row in (header, ["---"] * len(header), *rows)
    )


def _literal(text: str) -> str:
    """Escapes text such as a file's name, so that it is read as neither Markdown nor HTML."""
    return re.sub(r"[^\w ]|_", lambda mark: f"&#{ord(mark[0])};", escape_controls(text))
