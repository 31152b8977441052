"""Parakeet's `postprocess` stage keeps the sentences that it can trust, and leaves the rest.

Parakeet writes nonsense for a language that it lacks, and skips or translates some that it has.
Those passages go through Whisper's stages, as windows of the fallback model.
"""

import itertools
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from tapemill.configs.errors import RecordingError, UsageError
from tapemill.configs.languages import language_name
from tapemill.configs.settings import Settings
from tapemill.runtime.context import RunContext
from tapemill.runtime.stage import Results, WindowMaker
from tapemill.runtime.storage import RecordStorage
from tapemill.stages.gaps import GAP_PADDING, find_gaps
from tapemill.stages.parakeet.align import ALIGN, TimedWord
from tapemill.stages.parakeet.engines import engine_for, engine_of
from tapemill.stages.parakeet.language import LANGUAGE, language_of
from tapemill.stages.parakeet.network import MEL, VOICING, is_known
from tapemill.stages.parakeet.text_language import is_in_another_language
from tapemill.stages.parakeet.whisper_windows import fallback_overrides, fallback_window, heard_with
from tapemill.stages.regions import joined
from tapemill.stages.syllables import Syllables
from tapemill.stages.whisper.language import SHORTEST_SWITCH
from tapemill.stages.whisper.recogniser import WHISPER
from tapemill.text.words import ends_sentence
from tapemill.types import SAMPLE_RATE, Span, Window

_NONSENSE = 0.7  # a sentence's mean probability, under which Whisper is the better guess
_FEWEST_JUDGED = 4  # words
_SENTENCE_PAUSE = SAMPLE_RATE
_BRIDGED = 2 * SAMPLE_RATE  # of trusted text between two doubted sentences, which goes with them
_MOST_OF_A_WINDOW = 0.5  # if more is left to Whisper, it gets the whole, and so the context


@dataclass(frozen=True)
class JudgedWindow:
    """Times count samples from the window's start."""

    words: tuple[TimedWord, ...]
    passages: tuple[Span, ...] = ()  # that are left to the fallback


class PostprocessStage(WindowMaker[Window, JudgedWindow]):
    name = "postprocess"
    unit = Window
    needs = (LANGUAGE, ALIGN)
    settings = ("decode.language",)
    storage = RecordStorage("parakeet_postprocess", rank=102, memoize=True, record=JudgedWindow)
    reads = (VOICING,)

    def check(self, context: RunContext, settings: Settings) -> None:
        if settings.model.fallback != "none":
            for stage in WHISPER.stages:
                stage.check(context, settings.overridden(fallback_overrides(settings)))
            return
        known = engine_for(context, settings).checkpoint.languages
        if lacking := [code for code in settings.decode.language if code not in known]:
            raise UsageError(f"--language {lacking[0]}: {_lacks(settings, lacking[0])}")

    def fingerprint(self, context: RunContext, window: Window) -> object:
        """Describes the fallback too, as the recording's text is made from both."""
        if (settings := context.settings_of(window)).model.fallback == "none":
            return None
        blank = heard_with(Window(window.recording, "", ()), fallback_overrides(settings))
        return [(stage.version, stage.fingerprint(context, blank)) for stage in WHISPER.stages]

    def compute(
        self, context: RunContext, windows: Sequence[Window], results: Results[Window, JudgedWindow]
    ) -> None:
        results.map(partial(_judge, context), windows)

    def windows(self, context: RunContext, window: Window) -> Sequence[Window]:
        if context.settings_of(window).model.fallback == "none":
            return []
        code, passages = language_of(context, window).code, context.get(self, window).passages
        is_short = (end - start < min(SHORTEST_SWITCH, window.samples) for start, end in passages)
        return [
            fallback_window(context, window, passage, code if short else None)
            for passage, short in zip(passages, is_short, strict=True)
        ]


POSTPROCESS = PostprocessStage()


def split_sentences(words: Sequence[TimedWord]) -> Iterator[Sequence[TimedWord]]:
    breaks = [
        index
        for index, (word, after) in enumerate(itertools.pairwise(words), 1)
        if ends_sentence(word.text, after.text) or after.start - word.end > _SENTENCE_PAUSE
    ]
    return (words[a:b] for a, b in itertools.pairwise([0, *breaks, len(words)]) if a < b)


def _lacks(settings: Settings, code: str) -> str:
    return (
        f"model {settings.model.name} does not know {language_name(code)}, and model.fallback is "
        "none. Set that to a Whisper model, such as small."
    )


def _judge(context: RunContext, window: Window) -> JudgedWindow:
    settings, language = context.settings_of(window), language_of(context, window)
    known, whole = engine_of(context, window).checkpoint.languages, ((0, window.samples),)
    has_fallback = settings.model.fallback != "none"
    if not is_known(context, window):
        if language.of_channel not in (None, *known) and not has_fallback:
            raise RecordingError(
                f"Its language was detected, but {_lacks(settings, language.code)}"
            )
        return JudgedWindow((), whole if has_fallback or language.of_channel else ())
    voicing, words = context.attachment(MEL, window, VOICING.read), context.get(ALIGN, window).words
    syllables = Syllables(voicing.astype(np.float32), len(words))
    if len(words) < _FEWEST_JUDGED and not syllables.within(whole[0]):
        words = ()  # it writes "Yeah." for room tone, as its mel is normalised
    doubted = [
        (each[0].start, each[-1].end)
        for each in split_sentences(words)
        if _is_nonsense(each, len(words))
        or is_in_another_language("".join(word.text for word in each), language.code, known)
    ]
    gaps = find_gaps(syllables, window.samples, False, [(word.start, word.end) for word in words])
    skipped = gaps if has_fallback or language.of_channel else ()
    passages = _passages([*joined(doubted, _BRIDGED), *skipped], words, window.samples)
    if has_fallback and sum(b - a for a, b in passages) > _MOST_OF_A_WINDOW * window.samples:
        passages = whole
    kept = (w for w in words if not any(a <= (w.start + w.end) / 2 <= b for a, b in passages))
    return JudgedWindow(tuple(kept), passages)


def _is_nonsense(sentence: Sequence[TimedWord], words_in_window: int) -> bool:
    """A short sentence among others is not judged, as an "Okay." has many spellings."""
    probability = statistics.fmean(word.probability for word in sentence)
    return len(sentence) >= min(_FEWEST_JUDGED, words_in_window) and probability < _NONSENSE


def _passages(spans: Sequence[Span], words: Sequence[TimedWord], length: int) -> tuple[Span, ...]:
    """Widens the spans into the pauses beside them, and joins those that then touch."""
    widened = (
        (
            max(start - GAP_PADDING, 0, *(word.end for word in words if word.end <= start)),
            min(end + GAP_PADDING, length, *(word.start for word in words if word.start >= end)),
        )
        for start, end in spans
    )
    return tuple(joined(widened, 0))
