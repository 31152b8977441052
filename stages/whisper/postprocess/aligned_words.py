"""Groups a window's tokens into words, and times them in the window."""

import itertools
import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tapemill.model.loudness import Levels
from tapemill.model.whisper.alignment import Alignment
from tapemill.model.whisper.checkpoint import Checkpoint
from tapemill.model.whisper.decoding.fallback import DecodingResult
from tapemill.model.whisper.shapes import FRAME_SAMPLES
from tapemill.model.whisper.timing import count_letters, word_times
from tapemill.model.whisper.token_words import WordTokens, split_compound, split_words
from tapemill.model.whisper.tokenizer import Tokenizer
from tapemill.stages.gaps import GAP_PADDING
from tapemill.stages.splices import LONGEST_SPANNED, Splices
from tapemill.types import SAMPLE_RATE, Span

USUAL_FOCUS = 0.55  # the least that is expected of a window's better words

_SLACK = SAMPLE_RATE // 3
LETTER_SAMPLES = SAMPLE_RATE // 16  # about as long as one takes to say


@dataclass(frozen=True)
class AlignedWord:
    """A written word. Its times count samples from the start of its window."""

    text: str  # with the space before it, if any
    start: int
    end: int
    reach: Span  # all the sound that it may stand for, as with a number read out slowly
    probability: float
    focus: float | None  # how much of its attention rests in one place; None without alignment
    letters: int
    tokens: tuple[int, ...]
    logprobs: tuple[float, ...]
    phrase: int  # counts the timestamps before it
    spliced_out: int = 0  # the samples of pauses that the window lacks before it
    pass_index: int = 0  # 0 in a window's first pass, and then one for each window of a retry


def time_words(
    checkpoint: Checkpoint,
    text: DecodingResult,
    alignment: Alignment | None,
    levels: Levels | None,
    splices: Splices,
) -> list[AlignedWord]:
    """Returns the words of a text, with their times in the window.

    Without `levels`, the times are those of plain DTW. Without an alignment, they are even.
    """
    tokenizer, length = checkpoint.tokenizer, splices.length
    kept = [index for index, token in enumerate(text.tokens) if token < tokenizer.eot]
    tokens = [text.tokens[index] for index in kept]
    logprobs = [text.logprobs[index] for index in kept]
    if not (words := split_words(tokenizer, tokens)):
        return []
    if alignment:  # a number that was said in parts has a word for each
        centres = np.array(alignment.centres) * FRAME_SAMPLES
        utterances = np.searchsorted(splices.longer_than(LONGEST_SPANNED), centres).tolist()
        words = [
            part
            for word in words
            for part in split_compound(
                tokenizer, tokens, word, lambda a, b: utterances[a] < utterances[b]
            )
        ]
    letters = [count_letters(tokenizer.bytes_of([token])) for token in tokens]
    if alignment is None:
        spread = _spread(tokenizer, text.tokens, length)
        times = [(spread[word.spoken[0]][0], spread[word.spoken[-1]][1]) for word in words]
    elif levels is None:
        edges = [start * FRAME_SAMPLES for start in alignment.starts]
        times = [(edges[word.spoken[0]], edges[word.spoken[-1] + 1]) for word in words]
    else:
        times = word_times(words, letters, alignment, levels, checkpoint.shapes)
    chances = alignment.probabilities if alignment else [math.exp(each) for each in logprobs]
    return [
        AlignedWord(
            text=word.text,
            start=min(start, length),
            end=min(end, length),
            reach=_reach(word, letters, alignment, (start, end)),
            probability=_mean(chances, word),
            focus=_mean(alignment.focus, word) if alignment else None,
            letters=sum(letters[index] for index in word.spoken),
            tokens=tuple(tokens[word.tokens.start : word.tokens.stop]),
            logprobs=tuple(logprobs[word.tokens.start : word.tokens.stop]),
            phrase=kept[word.spoken[0]] - word.spoken[0],
            spliced_out=splices.removed_before((start, end)),
        )
        for word, (start, end) in zip(words, times, strict=True)
    ]


def pause_between(word: AlignedWord, after: AlignedWord) -> int:
    """Returns the samples between two words of one pass, with those that were spliced out."""
    return after.start - word.end + after.spliced_out - word.spliced_out


def extent(own: Sequence[AlignedWord], words: Sequence[AlignedWord], length: int) -> Span:
    """Returns the span of some neighbouring words, with a part of the pause on each side."""
    start, end = own[0].start, own[-1].end
    before = max((word.end for word in words if word.start < start), default=-start)
    after = min((word.start for word in words if word.end > end), default=2 * length - end)
    first = max((min(before, start) + start) // 2, start - GAP_PADDING, 0)
    return first, min((max(after, end) + end) // 2, end + GAP_PADDING, length)


def mean_focus(words: Sequence[AlignedWord]) -> float:
    return statistics.fmean(1.0 if word.focus is None else word.focus for word in words)


def usual_focus(words: Sequence[AlignedWord]) -> float:
    """Returns the upper quartile of the words' focus, or USUAL_FOCUS if that is higher."""
    ordered = sorted(word.focus or 0.0 for word in words) or [0.0]
    return max(ordered[3 * len(ordered) // 4], USUAL_FOCUS)


def _mean(values: Sequence[float], word: WordTokens) -> float:
    return statistics.fmean(values[word.spoken.start : word.spoken.stop])


def _reach(
    word: WordTokens, letters: Sequence[int], alignment: Alignment | None, times: Span
) -> Span:
    """Returns the stretch that a word's attention covers, in which no gap is looked for."""
    if alignment is None:
        return times
    first, last = word.spoken[0], word.spoken[-1]
    start = round(alignment.centres[first] * FRAME_SAMPLES)
    end = round(alignment.centres[last] * FRAME_SAMPLES) + letters[last] * LETTER_SAMPLES
    if any(char.isdigit() for char in word.text):  # its unit, too, may be said and not written
        start, end = start - SAMPLE_RATE // 2, end + SAMPLE_RATE
    # Plain DTW gives a word all that lies before it, whether that was said for it or not.
    return max(min(start, times[0]), start - _SLACK), min(max(end, times[1]), end + _SLACK)


def _spread(tokenizer: Tokenizer, tokens: Sequence[int], length: int) -> list[Span]:
    """Returns each text token's even share of the time between its timestamps."""
    runs = [list(run) for _, run in itertools.groupby(tokens, lambda token: token < tokenizer.eot)]

    def time_of(token: int) -> int:
        return min((token - tokenizer.timestamp_begin) * FRAME_SAMPLES, length)

    times: list[Span] = []
    for number, run in enumerate(runs):
        if run[0] < tokenizer.eot:
            start = time_of(runs[number - 1][-1]) if number else 0
            end = time_of(runs[number + 1][0]) if number + 1 < len(runs) else length
            edges = np.linspace(min(start, end), end, len(run) + 1, dtype=int)
            times += itertools.pairwise(edges.tolist())
    return times
