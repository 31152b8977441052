"""Tells words that were said from words that the model made up.

The strongest sign is focus. For a word that it hears, the model attends to one place in the sound;
for one that it invents, to many. docs/accuracy.md has the other signs, and how they were weighed.
"""

import itertools
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from tapemill.configs.settings import DecodeSettings
from tapemill.model.decoding.fallback import DecodingResult
from tapemill.model.loudness import Levels
from tapemill.model.shapes import SAMPLE_RATE
from tapemill.model.words import ends_sentence
from tapemill.stages.postprocess.repeats import without_loops
from tapemill.stages.postprocess.words import (
    USUAL_FOCUS,
    AlignedWord,
    mean_focus,
    usual_focus,
)

_WORTH_A_LOOK = -5.0  # log-odds of speech, above which rejected words get a second pass
_BLIND = 0.1  # of focus, for each reason to suspect it; with less, the model has looked nowhere
_APART = SAMPLE_RATE  # a sentence this far from its neighbours has to stand by itself

Sentence = Sequence[AlignedWord]


@dataclass(frozen=True)
class FilterResult:
    kept: Sequence[AlignedWord]
    doubted: Sequence[Sentence]  # left out, but perhaps said: heard alone, they will tell


def filter_hallucinations(
    words: Sequence[AlignedWord], decoded: DecodingResult, levels: Levels, settings: DecodeSettings
) -> FilterResult:
    if settings.compression_ratio_threshold is not None:
        words = list(without_loops(words, levels))
    if settings.no_speech_threshold is None or not words:
        return FilterResult(words, [])
    sentences = _sentences(words)
    usual = usual_focus(words)
    adrift = [_is_adrift(sentences, index, usual) for index in range(len(sentences))]
    kept = [word for each, lost in zip(sentences, adrift, strict=True) if not lost for word in each]
    odds = _odds(kept or words, decoded, settings.no_speech_threshold)
    if kept and odds > 0:
        return FilterResult(kept, list(itertools.compress(sentences, adrift)))
    return FilterResult([], sentences if odds > _WORTH_A_LOOK and not decoded.repetitive else [])


def _odds(words: Sequence[AlignedWord], decoded: DecodingResult, threshold: float) -> float:
    """The log-odds that the window holds speech, from a logistic fit with tiny and small."""
    assumed = 0.25 if decoded.repetitive else USUAL_FOCUS
    focus = [assumed if word.focus is None else word.focus for word in words]
    suspicions = decoded.speech_scores.ignores_silence + (not decoded.speech_scores.holds_speech)
    if statistics.fmean(focus) < _BLIND * suspicions:
        return -math.inf
    logprob = -2 if decoded.repetitive else max(decoded.avg_logprob, -2)  # a loop is very sure
    return (
        -1.2
        + 7 * (threshold - decoded.speech_scores.effective_no_speech_prob)
        - 6 * decoded.speech_scores.caption_prob
        - 4 * decoded.speech_scores.is_nonverbal
        + 2.3 * logprob
        + 6.5 * statistics.fmean(focus)
        + 0.25 * min(sum(each > 0.5 for each in focus) - 1, 24)
    )


def _sentences(words: Sequence[AlignedWord]) -> list[Sentence]:
    breaks = [
        index
        for index, (word, after) in enumerate(itertools.pairwise(words), 1)
        if after.start - word.end > 2 * _APART or ends_sentence(word.text, after.text)
    ]
    return [words[first:last] for first, last in itertools.pairwise([0, *breaks, len(words)])]


def _is_adrift(sentences: Sequence[Sentence], index: int, usual: float) -> bool:
    """Whether its focus is far under that of the window's other words."""
    own, last = sentences[index], index == len(sentences) - 1
    if len(sentences) == 1:
        return False
    apart = (index == 0 or own[0].start - sentences[index - 1][-1].end > _APART) and (
        last or sentences[index + 1][0].start - own[-1].end > _APART
    )
    return mean_focus(own) < usual * (0.65 if apart else 0.5 if last else 0.35)
