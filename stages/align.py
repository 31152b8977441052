"""Stage 7. From a window's features and tokens: when each token is spoken."""

import time
from collections.abc import Sequence

from tapemill.model.alignment import Alignment, align
from tapemill.model.decoding.fallback import Decoded
from tapemill.model.engine import Admitted
from tapemill.model.shapes import FRAME_SAMPLES
from tapemill.runtime.cache import owned
from tapemill.runtime.context import Job
from tapemill.stages import decode, encode, language
from tapemill.types import Window

VERSION = 2


def key(job: Job, window: Window) -> str:
    heads, width = job.engine.checkpoint.alignment_heads, job.settings.align.median_width
    return owned(window.owner, "align", VERSION, decode.key(job, window), heads, width)


def run(job: Job, windows: Sequence[Window]) -> None:
    distinct = {key(job, window): window for window in windows}
    job.engine.map(lambda window: load(job, window), list(distinct.values()))


def stored(job: Job, window: Window) -> Alignment | None:
    return job.cache.read("align", key(job, window), Alignment)


def load(job: Job, window: Window) -> Alignment:
    return stored(job, window) or job.engine.map(lambda each: _compute(job, each), [window])[0]


def while_admitted(job: Job, window: Window, decoded: Decoded, admitted: Admitted) -> None:
    """Align a window that was just decoded, which spares projecting its keys and values again."""
    if "align" in job.window_stages:
        started = time.perf_counter()
        _align(job, window, decoded, admitted)
        job.tally.move((time.perf_counter() - started) / job.engine.lanes, "decode", "align")


def _compute(job: Job, window: Window) -> Alignment:
    decoded = decode.load(job, window)
    return _align(job, window, decoded, job.engine.admitted(encode.load(job, job.engine, window)))


def _align(job: Job, window: Window, decoded: Decoded, admitted: Admitted) -> Alignment:
    tokenizer = job.engine.checkpoint.tokenizer
    text = [token for token in decoded.tokens if token < tokenizer.end]
    alignment = Alignment((0,), (), (0.0,), (0.0,))
    if text:
        alignment = align(
            job.engine,
            admitted,
            tokenizer.opening(language.load(job, window).code, job.settings.decode.task),
            text,
            frames=max(window.samples // FRAME_SAMPLES, 1),
            median_width=job.settings.align.median_width,
        )
    name = key(job, window)
    job.cache.write("align", name, alignment)
    job.tally.computed("align", name, window.seconds)
    return alignment
