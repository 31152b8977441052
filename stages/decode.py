"""Stage 6. From a window's features: its tokens and their scores."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from tapemill.model import drafting
from tapemill.model.decoding.batch import decode
from tapemill.model.decoding.counts import Counts
from tapemill.model.decoding.fallback import Decoded
from tapemill.model.decoding.slots import Request
from tapemill.model.engine import Admitted
from tapemill.runtime.cache import owned
from tapemill.runtime.context import Job
from tapemill.stages import encode, language
from tapemill.types import Window

VERSION = 2

Then = Callable[[Job, Window, Decoded, Admitted], None]


def key(job: Job, window: Window) -> str:
    """It holds the language, so the same window has one key whether that was given or detected."""
    chosen = job.settings_of(window.recording).decode
    settings = chosen.affecting_rows() | {"language": language.load(job, window).code}
    del settings["language_scope"], settings["second_pass"]
    decoder = job.engine.checkpoint.digests.decoder
    return owned(window.owner, "decode", VERSION, encode.key(job.engine, window), decoder, settings)


def run(job: Job, windows: Sequence[Window], then: Then | None = None) -> None:
    """`then` is given each result while the decoder still holds its window."""
    alone = {  # by all that their keys will hold but the language
        (window.key, window.recording.overrides): window
        for window in windows
        if not window.draft and language.votes_alone(job, window)
    }
    others = [w for w in windows if (w.key, w.recording.overrides) not in alone]
    language.settle(job, others)
    distinct = {key(job, window): window for window in others}
    missing = [window for window in distinct.values() if stored(job, window) is None]
    _compute(job, [*missing, *alone.values()], then)


def stored(job: Job, window: Window) -> Decoded | None:
    return job.cache.read("decode", key(job, window), Decoded)


def load(job: Job, window: Window) -> Decoded:
    return stored(job, window) or _compute(job, [window])[0]


def _compute(job: Job, windows: Sequence[Window], then: Then | None = None) -> list[Decoded]:
    """In the order in which they finish."""
    results = []

    def request(window: Window) -> Request:
        def choose_language(admitted: Admitted) -> str | None:
            if language.votes_alone(job, window):
                language.cast(job, window, admitted)
                if stored(job, window):
                    return None
            return language.load(job, window).code

        def deliver(decoded: Decoded, counts: Counts, admitted: Admitted) -> None:
            name = key(job, window)
            job.cache.write("decode", name, decoded)
            job.tally.computed("decode", name, window.seconds)
            job.tally.decoded(counts)
            results.append(decoded)
            if then:
                then(job, window, decoded, admitted)

        return Request(
            window.key,
            window.seconds,
            choose_language,
            job.settings_of(window.recording).decode.context,
            lambda engine: encode.load(job, engine, window),
            deliver,
        )

    by_draft: defaultdict[str | None, list[Request]] = defaultdict(list)
    # The longest first, so that the batch does not end with one of them running alone.
    for window in sorted(windows, key=lambda window: -window.samples):
        draft = window.draft
        suited = draft and drafting.suits(draft, language.load(job, window).code, job.settings)
        by_draft[draft if suited else None].append(request(window))
    for draft, requests in by_draft.items():
        decode(job.engine, requests, job.settings.decode, job.engine_of(draft) if draft else None)
    return results
