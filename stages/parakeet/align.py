"""Parakeet's `align` stage groups tokens into words, and refines their times with the loudness."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from tapemill.model.parakeet.checkpoint import FRAME_SAMPLES, Tokenizer
from tapemill.model.parakeet.emissions import Emission
from tapemill.model.parakeet.timing import word_times
from tapemill.model.whisper.token_words import WordTokens, split_compound, split_words
from tapemill.runtime.context import RunContext
from tapemill.runtime.stage import Results
from tapemill.runtime.storage import RecordStorage
from tapemill.stages.parakeet.engines import engine_of
from tapemill.stages.parakeet.network import DECODE, LEVELS, MEL, VOICING, ParakeetStage
from tapemill.stages.splices import LONGEST_SPANNED, Splices
from tapemill.types import Window


@dataclass(frozen=True)
class TimedWord:
    """Its times count samples from the start of its window."""

    text: str
    start: int
    end: int
    probability: float
    tokens: tuple[int, ...]
    logprobs: tuple[float, ...]


@dataclass(frozen=True)
class TimedWords:
    words: tuple[TimedWord, ...]


class AlignStage(ParakeetStage):
    name = "align"
    needs = (DECODE,)
    storage = RecordStorage("parakeet_align", rank=101, record=TimedWords)
    reads = (LEVELS, VOICING)

    def fingerprint(self, context: RunContext, window: Window) -> object:
        return Splices(window.spans).longer_than(LONGEST_SPANNED)

    def compute(
        self, context: RunContext, windows: Sequence[Window], results: Results[Window, TimedWords]
    ) -> None:
        results.map(partial(_align, context), windows)


ALIGN = AlignStage()


def _align(context: RunContext, window: Window) -> TimedWords:
    emitted, tokenizer = (
        context.get(DECODE, window).emitted,
        engine_of(context, window).checkpoint.tokenizer,
    )
    if not (words := _words(tokenizer, emitted, Splices(window.spans))):
        return TimedWords(())
    levels = context.attachment(MEL, window, LEVELS.read).astype(np.float32)
    vowels = context.attachment(MEL, window, VOICING.read)[0].astype(np.float32)
    return TimedWords(
        tuple(
            TimedWord(
                word.text if number else f" {word.text.lstrip()}",
                min(start, window.samples),
                min(end, window.samples),
                statistics.fmean(math.exp(emitted[index].logprob) for index in word.spoken),
                tuple(emitted[index].token for index in word.tokens),
                tuple(emitted[index].logprob for index in word.tokens),
            )
            for number, (word, (start, end)) in enumerate(
                zip(words, word_times(words, emitted, levels, vowels), strict=True)
            )
        )
    )


def _words(tokenizer: Tokenizer, emitted: Sequence[Emission], splices: Splices) -> list[WordTokens]:
    tokens, times = (
        [each.token for each in emitted],
        [(each.frame + 1) * FRAME_SAMPLES for each in emitted],
    )
    utterances = np.searchsorted(splices.longer_than(LONGEST_SPANNED), times).tolist()
    return [
        part
        for word in split_words(tokenizer, tokens)
        for part in split_compound(
            tokenizer, tokens, word, lambda a, b: utterances[a] < utterances[b]
        )
    ]
