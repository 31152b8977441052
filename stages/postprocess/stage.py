"""The `postprocess` stage times a window's words, drops hallucinations, and finds its gaps.

A gap is sound that may be speech and got no words. Each goes through the window stages once more,
as a window of its own: the second pass.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from tapemill.configs.settings import Settings
from tapemill.model.decoding.fallback import DecodingResult
from tapemill.model.loudness import Levels
from tapemill.model.shapes import SAMPLE_RATE
from tapemill.runtime.context import RunContext
from tapemill.runtime.stage import Results, Stage
from tapemill.runtime.storage import RecordStorage
from tapemill.stages.align import ALIGN
from tapemill.stages.decode import DECODE, DecodedWindow
from tapemill.stages.mel import LEVELS, levels
from tapemill.stages.postprocess.gaps import find_gaps, halves
from tapemill.stages.postprocess.hallucinations import FilterResult, filter_hallucinations
from tapemill.stages.postprocess.words import AlignedWord, time_words
from tapemill.stages.windows import part_of
from tapemill.types import Span, Window

_SHORTEST_WINDOW = SAMPLE_RATE // 10  # no word fits in less
_SHORTEST_HALVED = 6 * SAMPLE_RATE
_SHORTEST_IN_TRANSLATION = 6 * SAMPLE_RATE  # a translation's words do not follow the sound's order


@dataclass(frozen=True)
class FilteredWindow:
    """One pass over a window. Times count samples from the window's start."""

    decoded: DecodedWindow
    words: tuple[AlignedWord, ...]
    gaps: tuple[Span, ...]


class PostprocessStage(Stage[Window, FilteredWindow]):
    name = "postprocess"
    version = 1
    unit = Window
    needs = (DECODE, ALIGN)
    settings = (
        "align.enabled",
        "align.method",
        "decode.task",
        "decode.timestamps",
        "decode.compression_ratio_threshold",
        "decode.no_speech_threshold",
    )
    storage = RecordStorage("postprocess", rank=100, record=FilteredWindow)
    reads = (LEVELS,)

    def compute(
        self,
        context: RunContext,
        windows: Sequence[Window],
        results: Results[Window, FilteredWindow],
    ) -> None:
        results.map(partial(_postprocess, context), windows)

    def windows(self, context: RunContext, window: Window) -> Sequence[Window]:
        """Returns the window's gaps as windows, unless it is a gap itself."""
        settings = context.settings_of(window)
        if window.part or not settings.decode.second_pass or settings.vad.method == "none":
            return []
        parts = [part_of(window, gap) for gap in context.get(self, window).gaps]
        if settings.decode.may_switch_language:  # a part unsure of its language takes its window's
            return [replace(part, probes=(window,)) for part in parts]
        return parts


POSTPROCESS = PostprocessStage()


def _postprocess(context: RunContext, window: Window) -> FilteredWindow:
    settings, decoded = context.settings_of(window), context.get(DECODE, window)
    if window.samples < _SHORTEST_WINDOW:
        return FilteredWindow(decoded, (), ())
    text, loudness = decoded.text, levels(context, window)
    words = time_words(
        context.engine(window).checkpoint,
        text,
        decoded.result.logprobs if text.origin == "model" else [0.0] * len(text.tokens),
        context.get(ALIGN, window) if settings.align.enabled else None,
        loudness if settings.align.method == "refined" else None,
        window.samples,
    )
    if text.origin == "person":  # it is neither doubted nor added to
        return FilteredWindow(decoded, tuple(words), ())
    filtered = filter_hallucinations(words, decoded.result, loudness, settings.decode)
    if words and not settings.align.enabled and not settings.decode.timestamps:
        return FilteredWindow(decoded, tuple(filtered.kept), ())  # guessed times show no gaps
    gaps = _gaps(filtered, decoded.result, loudness, window.samples, settings)
    return FilteredWindow(decoded, tuple(filtered.kept), tuple(gaps))


def _gaps(
    filtered: FilterResult,
    decoded: DecodingResult,
    loudness: Levels,
    length: int,
    settings: Settings,
) -> list[Span]:
    if filtered.kept or not decoded.speech_scores.holds_speech:
        gaps = find_gaps(filtered, loudness)
    else:
        gaps = halves(loudness) if length >= _SHORTEST_HALVED else []
    least = _SHORTEST_IN_TRANSLATION if settings.decode.task == "translate" and filtered.kept else 0
    within = [(start, min(end, length)) for start, end in gaps]
    # Nearly the same sound again would only give a hallucination a second chance.
    most = length if filtered.kept else 0.75 * length
    return [(start, end) for start, end in within if least < end - start < most]
