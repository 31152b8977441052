"""Stage 6. From a window's features: its tokens and their scores."""

from collections import defaultdict
from collections.abc import Callable, Sequence

from tapemill.model import drafting
from tapemill.model.decoding.batch import decode
from tapemill.model.decoding.counts import DecodingCounts
from tapemill.model.decoding.fallback import DecodingResult
from tapemill.model.decoding.slots import DecodingRequest
from tapemill.model.engine import DecoderSlot
from tapemill.runtime.cache import owned
from tapemill.runtime.context import RunContext
from tapemill.stages import encode, language
from tapemill.types import Window

VERSION = 2

Then = Callable[[RunContext, Window, DecodingResult, DecoderSlot], None]


def key(context: RunContext, window: Window) -> str:
    """It holds the language, so the same window has one key whether that was given or detected."""
    chosen = context.settings_of(window.recording).decode
    settings = chosen.affecting_rows() | {"language": language.load(context, window).code}
    del settings["language_scope"], settings["second_pass"]
    decoder = context.engine.checkpoint.digests.decoder
    return owned(
        window.owner, "decode", VERSION, encode.key(context.engine, window), decoder, settings
    )


def run(context: RunContext, windows: Sequence[Window], then: Then | None = None) -> None:
    """`then` is given each result while the decoder still holds its window."""
    alone = {  # by all that their keys will hold but the language
        (window.key, window.recording.overrides): window
        for window in windows
        if not window.draft and language.votes_alone(context, window)
    }
    others = [w for w in windows if (w.key, w.recording.overrides) not in alone]
    language.settle(context, others)
    distinct = {key(context, window): window for window in others}
    missing = [window for window in distinct.values() if stored(context, window) is None]
    _compute(context, [*missing, *alone.values()], then)


def stored(context: RunContext, window: Window) -> DecodingResult | None:
    return context.cache.read("decode", key(context, window), DecodingResult)


def load(context: RunContext, window: Window) -> DecodingResult:
    return stored(context, window) or _compute(context, [window])[0]


def _compute(
    context: RunContext, windows: Sequence[Window], then: Then | None = None
) -> list[DecodingResult]:
    """In the order in which they finish."""
    results = []

    def request(window: Window) -> DecodingRequest:
        def choose_language(admitted: DecoderSlot) -> str | None:
            if language.votes_alone(context, window):
                language.cast(context, window, admitted)
                if stored(context, window):
                    return None
            return language.load(context, window).code

        def on_decoded(
            decoded: DecodingResult, counts: DecodingCounts, admitted: DecoderSlot
        ) -> None:
            name = key(context, window)
            context.cache.write("decode", name, decoded)
            context.stats.computed("decode", name, window.seconds)
            context.stats.decoded(counts)
            results.append(decoded)
            if then:
                then(context, window, decoded, admitted)

        return DecodingRequest(
            window.key,
            window.seconds,
            choose_language,
            context.settings_of(window.recording).decode.context,
            lambda engine: encode.load(context, engine, window),
            on_decoded,
        )

    by_draft: defaultdict[str | None, list[DecodingRequest]] = defaultdict(list)
    # The longest first, so that the batch does not end with one of them running alone.
    for window in sorted(windows, key=lambda window: -window.samples):
        draft = window.draft
        suited = draft and drafting.suits(
            draft, language.load(context, window).code, context.settings
        )
        by_draft[draft if suited else None].append(request(window))
    for draft, requests in by_draft.items():
        decode(
            context.engine,
            requests,
            context.settings.decode,
            context.engine_of(draft) if draft else None,
        )
    return results
