"""The `postprocess` stage times a window's words, drops hallucinations, and chooses its retries.

A retry is a stretch of the window that goes through the window stages again, cut out by itself: the
second pass. It is for skipped speech, for long repeats, for speech in another language, and for a
window that is too long for the language that it turned out to have.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from tapemill.configs.settings import Settings
from tapemill.model.loudness import energies_of
from tapemill.runtime.context import RunContext
from tapemill.runtime.stage import Results, WindowMaker
from tapemill.runtime.storage import RecordStorage
from tapemill.stages import gaps
from tapemill.stages.cuts import choose_cuts
from tapemill.stages.splices import Splices
from tapemill.stages.syllables import Syllables
from tapemill.stages.whisper.align import ALIGN
from tapemill.stages.whisper.decode import DECODE, DecodedWindow
from tapemill.stages.whisper.engines import engine_of
from tapemill.stages.whisper.language import follows_switches, is_mixed
from tapemill.stages.whisper.mel import LEVELS, VOICING, attachment
from tapemill.stages.whisper.postprocess.aligned_words import AlignedWord, extent, time_words
from tapemill.stages.whisper.postprocess.counting import find_recounts
from tapemill.stages.whisper.postprocess.hallucinations import filter_hallucinations
from tapemill.stages.whisper.postprocess.retries import Retry
from tapemill.stages.whisper.postprocess.sentences import attach_first_words
from tapemill.stages.whisper.postprocess.switching import find_switches
from tapemill.stages.windows import is_too_long, longest_window, may_retry, retry_window
from tapemill.types import SAMPLE_RATE, Span, Window

_SHORTEST_WINDOW = SAMPLE_RATE // 10  # no word fits in less
_LEAD_IN = 3 * SAMPLE_RATE
_LONGEST_BESIDE = 4 * SAMPLE_RATE  # of a gap that is counted with the repeat beside it
_LONGEST_RETRY = 9 * SAMPLE_RATE  # in more, the model often skips or loops as it did before
_MOSTLY = 0.75
_SHORTEST_HALVED = 6 * SAMPLE_RATE
_SHORTEST_IN_TRANSLATION = 6 * SAMPLE_RATE  # a translation's words do not follow the sound's order


@dataclass(frozen=True)
class FilteredWindow:
    """One pass over a window. Times count samples from the window's start."""

    decoded: DecodedWindow
    words: tuple[AlignedWord, ...]
    retries: tuple[Retry, ...] = ()  # for gaps and repeats, none overlapping
    unwritten: tuple[Span, ...] = ()  # what is clearly speech and has no words


class PostprocessStage(WindowMaker[Window, FilteredWindow]):
    name = "postprocess"
    version = 4
    unit = Window
    needs = (DECODE, ALIGN)
    settings = (
        "align.enabled",
        "align.method",
        "windows.max_seconds",
        "decode.task",
        "decode.timestamps",
        "decode.compression_ratio_threshold",
        "decode.no_speech_threshold",
    )
    storage = RecordStorage("postprocess", rank=100, memoize=True, record=FilteredWindow)
    reads = (LEVELS, VOICING)

    def fingerprint(self, context: RunContext, window: Window) -> object:
        """Returns what the samples do not show: their splices, and whether they are a retry."""
        first = window.spans[0][0] if window.spans else 0
        return [(start - first, end - first) for start, end in window.spans], bool(window.whole)

    def compute(
        self,
        context: RunContext,
        windows: Sequence[Window],
        results: Results[Window, FilteredWindow],
    ) -> None:
        results.map(partial(_postprocess, context), windows)

    def windows(self, context: RunContext, window: Window) -> Sequence[Window]:
        retries = retries_of(context, window)
        return [each for retry in retries for each in retry_windows(context, window, retry)]


POSTPROCESS = PostprocessStage()


def retries_of(context: RunContext, window: Window) -> list[Retry]:
    """Returns the retries that this run makes for a window, in order of time."""
    settings = context.settings_of(window)
    if not may_retry(window, settings):
        return []
    first = context.get(POSTPROCESS, window)
    retries = list(first.retries)
    if follows_switches(context, window) and _follows_sound(settings) and not window.whole:
        mixed = is_mixed(context, window, first.decoded.text.language)
        retries = _apart([*retries, *find_switches(first.words, window.samples, mixed)])
    return sorted(retries, key=lambda retry: retry.cuts)


def retry_windows(context: RunContext, window: Window, retry: Retry) -> list[Window]:
    """Returns a retry's windows. Each piece of a repeat is heard after the words that led up to it.

    Without those, the model mishears a few bare syllables, and spells each piece differently.
    """
    lead_in = None
    if retry.reason == "repeat":
        start = retry_window(window, retry.span).stretches[0][0]
        words = context.get(POSTPROCESS, window.root).words
        if before := [word for word in words if word.start < word.end <= start]:
            before = [word for word in before if word.start >= before[-1].start - _LEAD_IN]
            first, last = extent(before, words, window.root.samples)
            lead_in = first, min(last, start)
    return [retry_window(window, span, lead_in) for span in itertools.pairwise(retry.cuts)]


def _postprocess(context: RunContext, window: Window) -> FilteredWindow:
    settings, decoded = context.settings_of(window), context.get(DECODE, window)
    if window.samples < _SHORTEST_WINDOW:
        return FilteredWindow(decoded, ())
    levels = attachment(context, window, LEVELS)
    if is_too_long(window, settings, decoded.text.language):
        longest = longest_window(settings, [decoded.text.language])
        cuts = choose_cuts([(0, window.samples)], energies_of(levels), longest=longest)
        return FilteredWindow(decoded, (), (Retry("pieces", tuple(cuts)),))
    splices = Splices(window.spans)
    words = time_words(
        engine_of(context, window).checkpoint,
        decoded.result,
        context.get(ALIGN, window) if settings.align.enabled else None,
        levels if settings.align.method == "refined" else None,
        splices,
    )
    if settings.align.method == "refined":
        words = attach_first_words(words, splices)
    result, holds_speech = decoded.result, decoded.result.speech_scores.holds_speech
    kept = tuple(filter_hallucinations(words, result, levels, settings.decode, bool(window.whole)))
    syllables = Syllables(attachment(context, window, VOICING), len(kept))
    if result.cut_at_loop and not settings.align.enabled:
        # There is no telling where the text ends, so all of the window is retried in pieces.
        cuts = syllables.cuts((0, window.samples), math.inf, 0.75 * window.samples)
        return FilteredWindow(decoded, (), (Retry("pieces", tuple(cuts)),))
    if not (_has_times(settings) if kept else holds_speech):
        return FilteredWindow(decoded, kept)
    is_cut_off = result.cut_at_loop or not result.finished
    find_gaps = partial(gaps.find_gaps, syllables, window.samples, is_cut_off)
    if settings.align.enabled and settings.align.method == "refined":
        kept = tuple(attach_first_words(kept, splices, list(find_gaps([w.reach for w in kept]))))
    found = find_gaps([word.reach for word in kept])
    unwritten = [gap for gap in found if _counts(gap, kept, settings)]
    # A few words for a window of speech are aligned anywhere, so the retry takes them in too.
    is_sparse = sum(end - start for start, end in unwritten) > _MOSTLY * window.samples
    retried = list(find_gaps(())) if is_sparse else unwritten
    retries = list(_gap_retries(retried, syllables, window.samples, bool(kept)))
    if settings.decode.compression_ratio_threshold is not None and _follows_sound(settings):
        # A long gap may be ordinary speech, so it gets a retry of its own first.
        beside = [gap for gap in unwritten if window.whole or gap[1] - gap[0] < _LONGEST_BESIDE]
        written = words if result.repetitive else kept
        retries = [*find_recounts(written, syllables, beside, window), *retries]
    return FilteredWindow(decoded, kept, tuple(_apart(retries)), tuple(unwritten))


def _gap_retries(
    found: Sequence[Span], syllables: Syllables, length: int, has_words: bool
) -> Iterator[Retry]:
    # The same sound again would give the same result, so a window without words is cut smaller.
    longest = _LONGEST_RETRY if has_words else min(_LONGEST_RETRY, 0.75 * length)
    for start, end in found:
        cuts = syllables.cuts((start, end), math.inf, longest)
        if cuts != [0, length] and (end - start <= longest or length >= _SHORTEST_HALVED):
            yield Retry("gap", tuple(cuts))


def _counts(gap: Span, words: Sequence[AlignedWord], settings: Settings) -> bool:
    translated = words and settings.decode.task == "translate"
    return not translated or gap[1] - gap[0] > _SHORTEST_IN_TRANSLATION


def _has_times(settings: Settings) -> bool:
    """Says whether words have times to go by, rather than an even share of their window."""
    return settings.align.enabled or settings.decode.timestamps


def _follows_sound(settings: Settings) -> bool:
    """Says whether the words of a stretch can be picked out by their times, and replaced."""
    return _has_times(settings) and settings.decode.task != "translate"


def _apart(retries: Sequence[Retry]) -> list[Retry]:
    """Keeps each retry that overlaps none before it."""
    kept: list[Retry] = []
    for retry in retries:
        if not any(retry.overlaps(other.span) for other in kept):
            kept.append(retry)
    return kept
