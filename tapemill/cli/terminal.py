"""What a run shows: notices, progress in audio time, and a summary by stage."""

import logging
import threading
import time
from typing import Self

from rich.console import Console, RenderableType
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.table import Table

from tapemill.stages.tally import WINDOW_STAGES, Summary, Tally

_LOG_SECONDS = 15  # between lines of progress, when they go to a file
_FAILURES_SHOWN = 20


def clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"


def plain(text: str) -> str:
    """A file's name may hold control characters, which a terminal would obey."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


class Terminal(logging.Handler):
    """Progress and notices go to standard error, the summary to standard output."""

    def __init__(self) -> None:
        super().__init__()
        self.tally = Tally()
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        self._began: tuple[float, float] | None = None  # the time and the audio done by then
        self._live = Live(get_renderable=self._bar, console=self._console, transient=True)
        self._ended = threading.Event()

    def __enter__(self) -> Self:
        log = logging.getLogger("tapemill")
        log.setLevel(logging.INFO)
        log.addHandler(self)
        log.propagate = False
        if self._console.is_interactive:
            self._live.start()
        else:
            threading.Thread(target=self._log_progress, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._ended.set()
        self._live.stop()
        logging.getLogger("tapemill").removeHandler(self)

    def emit(self, record: logging.LogRecord) -> None:
        self._say(record.getMessage())

    def report(self, summary: Summary, output: str) -> None:
        for path, cause in list(summary.failures.items())[:_FAILURES_SHOWN]:
            self._say(f"Failed: {path}: {cause}")
        if len(summary.failures) > _FAILURES_SHOWN:
            self._say(f"{len(summary.failures) - _FAILURES_SHOWN} more failed: see `recordings`.")
        if partial := summary.statuses.get("partial"):
            self._say(f"Warning: damage was skipped in {partial} of the recordings: see `regions`.")
        print(f"{'stage':<8}{'computed':>10}{'reused':>9}{'':<12}{'seconds':>9}")
        for row in summary.stages:
            unit = "windows" if row.stage in WINDOW_STAGES else "recordings"
            print(f"{row.stage:<8}{row.computed:>10}{row.reused:>9}  {unit:<10}{row.seconds:>9.1f}")
        if (work := summary.decoding).target_passes:
            drafted = (
                f"{work.acceptance_rate:.0%} of drafted tokens accepted"
                if work.drafted_tokens
                else "no draft"
            )
            print(f"{work.tokens_per_pass:.2f} tokens a target pass; {drafted}.")
        counts = [f"{count} {status}" for status, count in sorted(summary.statuses.items())]
        counts += [f"{summary.skipped} done already"] if summary.skipped else []
        print(f"Recordings in {plain(output)}: {', '.join(counts) or 'none written'}.")
        if summary.audio_seconds:
            speed = summary.audio_seconds / summary.seconds
            print(
                f"{clock(summary.audio_seconds)} of audio in {clock(summary.seconds)}, "
                f"{speed:.1f} times real time."
            )

    def _say(self, text: str) -> None:
        self._console.print(plain(text), soft_wrap=True)

    def status(self) -> str:
        done, total = self.tally.progress()
        if not total:
            return self.tally.stage or "starting"
        self._began = self._began or (time.monotonic(), done)
        about = "about " if self.tally.bytes_read < self.tally.bytes_to_read else ""
        status = f"{self.tally.stage:<7} {clock(done)} of {about}{clock(total)}"
        if done > self._began[1]:
            speed = (done - self._began[1]) / (time.monotonic() - self._began[0])
            status += f"  {speed:.1f}x  {clock((total - done) / speed)} left"
        return status

    def _bar(self) -> RenderableType:
        done, total = self.tally.progress()
        line = Table.grid(padding=(0, 1))
        line.add_row(ProgressBar(total or None, done, width=20), self.status())
        return line

    def _log_progress(self) -> None:
        seconds = 0
        while not self._ended.wait(1):
            seconds, status = seconds + 1, self.status()
            if seconds % _LOG_SECONDS == 0:
                self._say(status)
