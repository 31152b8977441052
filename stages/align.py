"""Stage 7. From a window's features and tokens: when each token is spoken."""

import time
from collections.abc import Sequence

from tapemill.model.alignment import Alignment, align
from tapemill.model.decoding.fallback import DecodingResult
from tapemill.model.engine import DecoderSlot
from tapemill.model.shapes import FRAME_SAMPLES
from tapemill.runtime.cache import owned
from tapemill.runtime.context import RunContext
from tapemill.stages import decode, encode, language
from tapemill.types import Window

VERSION = 2


def key(context: RunContext, window: Window) -> str:
    heads, width = context.engine.checkpoint.alignment_heads, context.settings.align.median_width
    return owned(window.owner, "align", VERSION, decode.key(context, window), heads, width)


def run(context: RunContext, windows: Sequence[Window]) -> None:
    distinct = {key(context, window): window for window in windows}
    context.engine.map(lambda window: load(context, window), list(distinct.values()))


def stored(context: RunContext, window: Window) -> Alignment | None:
    return context.cache.read("align", key(context, window), Alignment)


def load(context: RunContext, window: Window) -> Alignment:
    return (
        stored(context, window)
        or context.engine.map(lambda each: _compute(context, each), [window])[0]
    )


def while_admitted(
    context: RunContext, window: Window, decoded: DecodingResult, admitted: DecoderSlot
) -> None:
    """Align a window that was just decoded, which spares projecting its keys and values again."""
    if "align" in context.window_stages:
        started = time.perf_counter()
        _align(context, window, decoded, admitted)
        context.stats.move(
            (time.perf_counter() - started) / context.engine.lanes, "decode", "align"
        )


def _compute(context: RunContext, window: Window) -> Alignment:
    decoded = decode.load(context, window)
    return _align(
        context,
        window,
        decoded,
        context.engine.load_slot(encode.load(context, context.engine, window)),
    )


def _align(
    context: RunContext, window: Window, decoded: DecodingResult, admitted: DecoderSlot
) -> Alignment:
    tokenizer = context.engine.checkpoint.tokenizer
    text = [token for token in decoded.tokens if token < tokenizer.eot]
    alignment = Alignment((0,), (), (0.0,), (0.0,))
    if text:
        alignment = align(
            context.engine,
            admitted,
            tokenizer.sot_sequence(
                language.load(context, window).code, context.settings.decode.task
            ),
            text,
            frames=max(window.samples // FRAME_SAMPLES, 1),
            median_width=context.settings.align.median_width,
        )
    name = key(context, window)
    context.cache.write("align", name, alignment)
    context.stats.computed("align", name, window.seconds)
    return alignment
