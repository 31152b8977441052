"""What a run shows: notices, progress in audio time, and a summary by stage."""

import logging
import shlex
import sys
import threading
import time
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Self

from rich.console import Console, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from tapemill.formatting import escape_controls, format_duration
from tapemill.inputs.paths import printable
from tapemill.model.cpu.compile_clock import COMPILING
from tapemill.runtime.stats import RunStats
from tapemill.runtime.summary import Summary, describe, stage_table

_LOG_SECONDS = 15  # between lines of progress, when they go to a file
_FAILURES_SHOWN = 20
_SETTLING_SECONDS = 3  # before that, a speed would tell only of skipped silence


def _working_time() -> float:
    """Reads a clock that stands still while kernels compile, which says nothing of the speed."""
    return time.monotonic() - COMPILING.seconds()


def _next_steps(summary: Summary) -> Iterator[str]:
    """Yields where the results are, and the commands that a user may want now."""
    whole, here = Path(summary.output), Path.cwd()
    out = printable(whole.relative_to(here) if whole.is_relative_to(here) else whole)
    if summary.until_stage:
        yield f"The results up to {summary.until_stage} are in the cache."
        yield "Next: run the same command without --until."
        return
    if not (summary.statuses or summary.skipped):
        return
    files = f", and the {', '.join(summary.formats)} files in {out}/transcripts"
    yield f"The tables are in {out}{files if summary.formats else ''}."
    if not (summary.formats or (whole / "transcripts").exists()):
        yield "For subtitles and text files, run again with --formats srt,txt. That is quick."
    yield "Next:"
    typed = shlex.quote(out)
    if summary.failures or summary.failed_before:
        yield f"  tapemill status {typed}        # lists what failed, and why"
    yield f"  tapemill report {typed}        # makes pages to read, hear and check the results"
    yield f"  tapemill search {typed} WORDS  # finds where something is said"


class Terminal(logging.Handler):
    """Progress and notices go to standard error, the summary to standard output.

    If they are `dated` and go to a file, each line starts with the time.
    """

    def __init__(self, progress: bool = True, dated: bool = False) -> None:
        super().__init__()
        self._progress, self._dated = progress, dated
        self._said: set[str] = set()
        self.stats = RunStats()
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        # The time and the audio done by then, at the start of transcribing and of formatting.
        self._began: dict[bool, tuple[float, float]] = {}
        self._live = Live(
            get_renderable=self._bar,
            console=self._console,
            transient=True,
            redirect_stdout=sys.stdout.isatty(),
        )
        self._ended = threading.Event()

    def __enter__(self) -> Self:
        log = logging.getLogger("tapemill")
        log.setLevel(logging.INFO)
        log.addHandler(self)
        log.propagate = False
        if self._progress and self._console.is_interactive:
            self._live.start()
        elif self._progress:
            threading.Thread(target=self._log_progress, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._live.stop()
        logging.getLogger("tapemill").removeHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        """Shows each notice once, though a file is read twice: to check it and to use it."""
        if (message := record.getMessage()) not in self._said:
            self._said.add(message)
            self._say(message)

    def report(self, summary: Summary) -> None:
        for path, cause in list(summary.failures.items())[:_FAILURES_SHOWN]:
            self._say(f"Failed: {path}: {cause}")
        if len(summary.failures) > _FAILURES_SHOWN:
            self._say(f"{len(summary.failures) - _FAILURES_SHOWN} more failed.")
        if partial := summary.statuses.get("partial"):
            self._say(f"Warning: damage was skipped in {partial} of the recordings.")
        if any(stage.computed for stage in summary.stages):
            print(stage_table(summary.stages))
        print(*map(escape_controls, [*describe(summary), *_next_steps(summary)]), sep="\n")

    def _say(self, text: str) -> None:
        if self._dated and not self._console.is_terminal:
            text = f"{datetime.now().astimezone().isoformat(timespec='seconds')} {text}"
        self._console.print(escape_controls(text), soft_wrap=True)

    def status(self) -> str:
        done, total = self.stats.progress()
        if not total or self.stats.activity == "publish":
            return self.stats.activity or "starting"
        formatting = bool(self.stats.audio_to_format)
        began, done_before = self._began.setdefault(formatting, (_working_time(), done))
        estimated = not formatting and self.stats.bytes_read < self.stats.bytes_to_read
        activity, about = "formats" if formatting else self.stats.activity, "about " * estimated
        status = f"{activity:<7} {format_duration(done)} of {about}{format_duration(total)}"
        elapsed = _working_time() - began
        if done > done_before and elapsed > _SETTLING_SECONDS:
            speed = (done - done_before) / elapsed
            status += f"  {speed:.1f}x  {format_duration((total - done) / speed)} left"
        return status

    def _bar(self) -> RenderableType:
        done, total = self.stats.progress()
        line = Table.grid(padding=(0, 1))
        line.add_row(ProgressBar(total or None, done, width=20), self.status())
        return line

    def _log_progress(self) -> None:
        seconds = 0
        while not self._ended.wait(1):
            seconds, status = seconds + 1, self.status()
            if seconds % _LOG_SECONDS == 0:
                self._say(status)
