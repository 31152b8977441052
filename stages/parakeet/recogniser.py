"""Parakeet's chain of stages, and how its results and the fallback's become text."""

import itertools
import statistics
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from tapemill.configs.settings import Settings
from tapemill.model.hub import is_parakeet
from tapemill.runtime.context import RunContext
from tapemill.stages.cuts import split
from tapemill.stages.parakeet.align import ALIGN
from tapemill.stages.parakeet.engines import check_settings, engine_for, engine_of
from tapemill.stages.parakeet.language import LANGUAGE, language_of
from tapemill.stages.parakeet.network import DECODE, ENCODE, MEL
from tapemill.stages.parakeet.postprocess import POSTPROCESS, JudgedWindow
from tapemill.stages.parakeet.whisper_windows import fallback_overrides, heard_with, with_overrides
from tapemill.stages.recogniser import LONGEST_PAUSE, Aligner, Recogniser, WindowText
from tapemill.stages.splices import Splices
from tapemill.stages.whisper.recogniser import WHISPER
from tapemill.text.words import Scores, Segment, Word, ends_sentence, term
from tapemill.types import Channel, Overrides, Window

Result = TypeVar("Result")

_LIKELY = 0.6  # the mean probability that Whisper's words need, in a passage between trusted ones


class Parakeet(Recogniser):
    stages = (LANGUAGE, MEL, ENCODE, DECODE, ALIGN, POSTPROCESS)

    def serves(self, settings: Settings) -> bool:
        return is_parakeet(settings.model.name)

    def read(self, context: RunContext, window: Window) -> WindowText:
        judged, language = context.get(POSTPROCESS, window), language_of(context, window)
        model, others = context.settings_of(window).model.name, POSTPROCESS.windows(context, window)
        segments = list(_segments(judged, Splices(window.spans), language.code, model))
        probabilities = {language.code: language.probability}
        unheard = judged.passages[len(others) :]
        missed = [span for each in unheard for span in split(window.spans, [0, *each])[1]]
        for other in others:
            text = WHISPER.read(context, other)
            if not judged.words:
                if len(others) == 1:
                    return text
            elif text.segments and _probability(text.segments) < _LIKELY:
                missed += other.spans
                continue
            segments += text.segments
            missed += text.missed
            probabilities = {**text.language_probabilities, **probabilities}
        segments.sort(key=lambda each: each.words[0].start)
        first = segments and term(segments[0].words[0].text)
        is_common = (
            len(first) > 1 and f" {first}" in engine_of(context, window).checkpoint.tokenizer.pieces
        )
        return WindowText(segments, missed, probabilities, opens_with_name=not is_common)

    def aligner(
        self, context: RunContext, channel: Channel, language_of: Callable[[Window], str]
    ) -> Aligner:
        overrides = fallback_overrides(context.settings_of(channel))
        whisper = WHISPER.aligner(context, with_overrides(channel, overrides), language_of)
        return _BorrowedAligner(whisper, overrides)

    def language(self, context: RunContext, window: Window) -> str:
        found = language_of(context, window)
        return found.of_channel or found.code

    def check(self, settings: Settings) -> None:
        check_settings(settings)

    def prepare(self, context: RunContext, settings: Settings) -> None:
        engine_for(context, settings).prepare()


PARAKEET = Parakeet()


class _BorrowedAligner:
    """Has Whisper time a person's words, as Parakeet's vocabulary cannot spell every text."""

    def __init__(self, whisper: Aligner, overrides: Overrides) -> None:
        self._whisper, self._overrides = whisper, overrides

    def map(self, work: Callable[[Any], Result], items: Sequence[Any]) -> list[Result]:
        return self._whisper.map(work, items)

    def count_words(self, window: Window, words: Sequence[str], fewest: int) -> int:
        return self._whisper.count_words(heard_with(window, self._overrides), words, fewest)

    def time_words(self, window: Window, words: Sequence[str]) -> list[Word]:
        return self._whisper.time_words(heard_with(window, self._overrides), words)


def _segments(
    judged: JudgedWindow, splices: Splices, language: str, model: str
) -> Iterator[Segment]:
    """Ends a segment with a sentence, at a long pause, and where the fallback takes over."""
    if not (words := judged.words):
        return
    places = splices.to_recording_time([(word.start, word.end) for word in words])
    breaks = [
        index
        for index, (word, after) in enumerate(itertools.pairwise(words), 1)
        if ends_sentence(word.text, after.text)
        or places[index][0] - places[index - 1][1] > LONGEST_PAUSE
        or any(word.start <= start <= after.start for start, _ in judged.passages)
    ]
    for own in itertools.starmap(slice, itertools.pairwise([0, *breaks, len(words)])):
        timed = (
            Word(w.text, *at, w.probability) for w, at in zip(words[own], places[own], strict=True)
        )
        tokens, logprobs = zip(*((word.tokens, word.logprobs) for word in words[own]), strict=True)
        yield Segment(tuple(timed), language, scores=Scores(tokens, logprobs, model=model))


def _probability(segments: Sequence[Segment]) -> float:
    return statistics.fmean(word.probability for segment in segments for word in segment.words)
