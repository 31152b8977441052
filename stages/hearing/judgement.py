"""Tells words that were said from words that the model made up.

The strongest sign is focus. For a word that it hears, the model attends to one place in the sound;
for one that it invents, to many. docs/accuracy.md has the other signs, and how they were weighed.
"""

import itertools
import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tapemill.configs.settings import Decode
from tapemill.model.decoding.attempts import Decoded
from tapemill.model.shapes import SAMPLE_RATE
from tapemill.model.words import term
from tapemill.stages.hearing.words import Said, ends_sentence

_WORTH_A_LOOK = -5.0  # log-odds of speech, above which rejected words get a second pass
_USUAL_FOCUS = 0.55  # the least that is expected of a window's better words
_BLIND = 0.1  # with less, the model has looked nowhere
_APART = SAMPLE_RATE  # a sentence this far from its neighbours has to stand by itself
_LONGEST_CYCLE = 40  # words
_QUICKEST_LETTER = SAMPLE_RATE // 45

Sentence = Sequence[Said]


@dataclass(frozen=True)
class Verdict:
    kept: Sequence[Said]
    doubted: Sequence[Sentence]  # left out, but perhaps said: heard alone, they will tell


def judge(words: Sequence[Said], decoded: Decoded, settings: Decode) -> Verdict:
    if settings.compression_ratio_threshold is not None:
        words = list(_without_loops(words))
    if settings.no_speech_threshold is None or not words:
        return Verdict(words, [])
    sentences = _sentences(words)
    usual = _usual_focus(words)
    adrift = [_is_adrift(sentences, index, usual) for index in range(len(sentences))]
    kept = [word for each, lost in zip(sentences, adrift, strict=True) if not lost for word in each]
    odds = _odds(kept or words, decoded, settings.no_speech_threshold)
    if kept and odds > 0:
        return Verdict(kept, list(itertools.compress(sentences, adrift)))
    return Verdict([], sentences if odds > _WORTH_A_LOOK and not decoded.repetitive else [])


def _odds(words: Sequence[Said], decoded: Decoded, threshold: float) -> float:
    """The log-odds that the window holds speech, from a logistic fit with tiny and small."""
    assumed = 0.25 if decoded.repetitive else _USUAL_FOCUS
    focus = [assumed if word.focus is None else word.focus for word in words]
    if statistics.fmean(focus) < _BLIND and not decoded.impression.holds_speech:
        return -math.inf
    logprob = -2 if decoded.repetitive else max(decoded.avg_logprob, -2)  # a loop is very sure
    return (
        -1.2
        + 7 * (threshold - decoded.impression.no_speech_prob)
        - 6 * decoded.impression.caption_prob
        - 4 * decoded.impression.is_like_a_cry
        + 2.3 * logprob
        + 6.5 * statistics.fmean(focus)
        + 0.25 * min(sum(each > 0.5 for each in focus) - 1, 24)
    )


def _sentences(words: Sequence[Said]) -> list[Sentence]:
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
    return _focus(own) < usual * (0.65 if apart else 0.5 if last else 0.35)


def _without_loops(words: Sequence[Said]) -> Iterator[Said]:
    """Leaves out each repeat that has no sound of its own to go with it."""
    terms, usual, index = [term(word.text) for word in words], _usual_focus(words), 0
    while index < len(words):
        size = next(
            (
                size
                for size in range(1, min(index, _LONGEST_CYCLE) + 1)
                if terms[index - size] == terms[index] and _repeats(terms, index, size)
            ),
            0,
        )
        copy = words[index : index + max(size, 1)]
        hurried = copy[-1].end - copy[0].start < _QUICKEST_LETTER * sum(w.letters for w in copy)
        # Once is a stammer, or "that that". Only the model says a word thrice in no time.
        suspect = size > 2 or (size and _is_third(terms, index, size))
        if not (suspect and copy[0].focus is not None and (hurried or _focus(copy) < usual / 2)):
            yield from copy
        index += len(copy)


def _repeats(terms: Sequence[str], index: int, size: int) -> bool:
    """Whether the words from here on are the last `size` again, or as many of them as follow."""
    copy = terms[index : index + size]
    whole = len(copy) == size or _is_third(terms, index, size)
    return whole and copy == terms[index - size : index - size + len(copy)]


def _is_third(terms: Sequence[str], index: int, size: int) -> bool:
    return (
        index >= 2 * size and terms[index - 2 * size : index - size] == terms[index - size : index]
    )


def _focus(words: Sequence[Said]) -> float:
    return statistics.fmean(1.0 if word.focus is None else word.focus for word in words)


def _usual_focus(words: Sequence[Said]) -> float:
    ordered = sorted(word.focus or 0.0 for word in words) or [0.0]
    return max(ordered[3 * len(ordered) // 4], _USUAL_FOCUS)
