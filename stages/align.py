"""Stage 7. From a window's features and tokens: when each token is spoken."""

from collections.abc import Sequence

from tapemill.model.alignment import Alignment, align
from tapemill.model.shapes import FRAME_SAMPLES
from tapemill.stages import decode, encode, language
from tapemill.stages.cache import owned
from tapemill.stages.job import Job
from tapemill.stages.nouns import Window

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


def _compute(job: Job, window: Window) -> Alignment:
    tokenizer, decoded = job.engine.checkpoint.tokenizer, decode.load(job, window)
    text = [token for token in decoded.tokens if token < tokenizer.end]
    alignment = Alignment((0,), (), (0.0,), (0.0,))
    if text:
        alignment = align(
            job.engine,
            encode.load(job, job.engine, window),
            tokenizer.opening(language.load(job, window).code, job.settings.decode.task),
            text,
            frames=max(window.samples // FRAME_SAMPLES, 1),
            median_width=job.settings.align.median_width,
        )
    name = key(job, window)
    job.cache.write("align", name, alignment)
    job.tally.computed("align", name, window.seconds)
    return alignment
