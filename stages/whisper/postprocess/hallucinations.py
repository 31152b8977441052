"""Tells words that were said from words that the model made up.

The strongest sign is focus. For a word that it hears, the model attends to one place in the sound;
for one that it invents, to many. docs/accuracy.md has the other signs, and how they were weighed.
"""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from tapemill.configs.settings import DecodeSettings
from tapemill.model.loudness import Levels
from tapemill.model.whisper.decoding.fallback import DecodingResult
from tapemill.stages.whisper.postprocess.aligned_words import (
    USUAL_FOCUS,
    AlignedWord,
    mean_focus,
    pause_between,
    usual_focus,
)
from tapemill.stages.whisper.postprocess.repeats import without_loops
from tapemill.stages.whisper.postprocess.sentences import Sentence, split_sentences
from tapemill.types import SAMPLE_RATE

_APART = SAMPLE_RATE  # a sentence this far from its neighbours gets no support from them


@dataclass(frozen=True)
class _FilterWeights:
    """The fitted constants of the filter. docs/benchmarks.md says what they were fitted on."""

    # The log-odds that a window holds speech are the sum of these times their signs.
    intercept: float = -1.2
    no_speech: float = 7  # times the threshold less the no-speech probability
    caption: float = -6  # times the probability of a caption such as [Music]
    nonverbal: float = -4  # if it sounds like an animal or a baby
    logprob: float = 2.3  # times the mean log-probability
    focus: float = 6.5  # times the words' mean focus
    focused_word: float = 0.25  # for each further word with more focus than `focused`
    # If a model that ignores silence is unsure of a stretch that it gave no words the first time.
    blind_retry: float = -1

    focused: float = 0.5
    most_focused_words: int = 24
    lowest_logprob: float = -2  # a loop counts as this too, as the model is very sure of one
    loop_focus: float = 0.25  # assumed for a loop's words when there is no alignment
    least_focus: float = 0.1  # for each reason to suspect a window; with less, it is rejected

    # A sentence is dropped if its focus is under this share of what is usual in its window.
    isolated_share: float = 0.65
    last_share: float = 0.5
    other_share: float = 0.35


_WEIGHTS = _FilterWeights()


def filter_hallucinations(
    words: Sequence[AlignedWord],
    decoded: DecodingResult,
    levels: Levels,
    settings: DecodeSettings,
    is_retry: bool = False,
) -> Sequence[AlignedWord]:
    """Drops loops, sentences with little focus, and all words of a window without speech."""
    if settings.compression_ratio_threshold is not None:
        words = list(without_loops(words, levels))
    if settings.no_speech_threshold is None or not words:
        return words
    sentences, usual = split_sentences(words, 2 * _APART), usual_focus(words)
    unfocused = [_is_unfocused(sentences, index, usual) for index in range(len(sentences))]
    kept = [w for each, drop in zip(sentences, unfocused, strict=True) if not drop for w in each]
    log_odds = _speech_log_odds(kept or words, decoded, settings.no_speech_threshold)
    if (
        is_retry
        and decoded.speech_scores.ignores_silence
        and not decoded.speech_scores.holds_speech
    ):
        log_odds += _WEIGHTS.blind_retry
    return kept if log_odds > 0 else []


def _speech_log_odds(
    words: Sequence[AlignedWord], decoded: DecodingResult, threshold: float
) -> float:
    """Returns the log-odds that the window holds speech, by a logistic fit with tiny and small."""
    weights, scores = _WEIGHTS, decoded.speech_scores
    assumed = weights.loop_focus if decoded.repetitive else USUAL_FOCUS
    focus = [assumed if word.focus is None else word.focus for word in words]
    suspicions = scores.ignores_silence + (not scores.holds_speech)
    if statistics.fmean(focus) < weights.least_focus * suspicions:
        return -math.inf
    lowest = weights.lowest_logprob
    logprob = lowest if decoded.repetitive else max(decoded.avg_logprob, lowest)
    focused = sum(each > weights.focused for each in focus)
    return (
        weights.intercept
        + weights.no_speech * (threshold - scores.effective_no_speech_prob)
        + weights.caption * scores.caption_prob
        + weights.nonverbal * scores.is_nonverbal
        + weights.logprob * logprob
        + weights.focus * statistics.fmean(focus)
        + weights.focused_word * min(focused - 1, weights.most_focused_words)
    )


def _is_unfocused(sentences: Sequence[Sentence], index: int, usual: float) -> bool:
    """Says whether a sentence's focus is far under that of the window's other words."""
    own, last = sentences[index], index == len(sentences) - 1
    if len(sentences) == 1:
        return False
    apart = (index == 0 or pause_between(sentences[index - 1][-1], own[0]) > _APART) and (
        last or pause_between(own[-1], sentences[index + 1][0]) > _APART
    )
    if apart:
        return mean_focus(own) < usual * _WEIGHTS.isolated_share
    return mean_focus(own) < usual * (_WEIGHTS.last_share if last else _WEIGHTS.other_share)
