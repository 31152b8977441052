"""Stage 6. From a window's features: its tokens and their scores."""

from collections import defaultdict
from collections.abc import Sequence

from tapemill.model import drafting
from tapemill.model.decoding.attempts import Decoded
from tapemill.model.decoding.batch import decode
from tapemill.model.decoding.counts import Counts
from tapemill.model.decoding.slots import Request
from tapemill.stages import encode, language
from tapemill.stages.cache import owned
from tapemill.stages.job import Job
from tapemill.stages.nouns import Window

VERSION = 2


def key(job: Job, window: Window) -> str:
    """It holds the language, so the same window has one key whether that was given or detected."""
    chosen = job.settings_of(window.recording).decode
    settings = chosen.affecting_rows() | {"language": language.load(job, window).code}
    del settings["language_scope"], settings["second_pass"]
    decoder = job.engine.checkpoint.digests.decoder
    return owned(window.owner, "decode", VERSION, encode.key(job.engine, window), decoder, settings)


def run(job: Job, windows: Sequence[Window]) -> None:
    language.settle(job, windows)
    distinct = {key(job, window): window for window in windows}
    _compute(job, [window for window in distinct.values() if stored(job, window) is None])


def stored(job: Job, window: Window) -> Decoded | None:
    return job.cache.read("decode", key(job, window), Decoded)


def load(job: Job, window: Window) -> Decoded:
    return stored(job, window) or _compute(job, [window])[0]


def _compute(job: Job, windows: Sequence[Window]) -> list[Decoded]:
    """In the order in which they finish."""
    results = []

    def request(window: Window) -> Request:
        def deliver(decoded: Decoded, counts: Counts) -> None:
            name = key(job, window)
            job.cache.write("decode", name, decoded)
            job.tally.computed("decode", name, window.seconds)
            job.tally.decoded(counts)
            results.append(decoded)

        code = language.load(job, window).code
        context = job.settings_of(window.recording).decode.context
        return Request(
            window.key,
            window.seconds,
            code,
            context,
            lambda engine: encode.load(job, engine, window),
            deliver,
        )

    by_draft: defaultdict[str | None, list[Request]] = defaultdict(list)
    for window in windows:
        wanted = request(window)
        suited = window.draft and drafting.suits(window.draft, wanted.language, job.settings)
        by_draft[window.draft if suited else None].append(wanted)
    for draft, requests in by_draft.items():
        decode(job.engine, requests, job.settings.decode, job.engine_of(draft) if draft else None)
    return results
