"""Moves the boundaries that DTW gives to where words really begin and end.

Times here count hops of 10 ms. The constants were fitted on read English with whisper-small, and
hold for base and tiny.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tapemill.model.alignment import Alignment
from tapemill.model.loudness import Levels, moving_mean, pauses
from tapemill.model.shapes import FRAME_SAMPLES, HOP, Shapes
from tapemill.model.words import WordTokens

Times = NDArray[np.float64]

_HOPS_PER_FRAME = FRAME_SAMPLES // HOP  # in a frame of features
_LAG, _TINY_LAG = -4.5, -16.0  # how late a model's attention usually is; tiny's heads trail
_LAG_SPREAD = 3
_LAGS = np.arange(-15, 16)
_LAST_SYLLABLE = 8  # a word before a punctuation mark is drawn out by so much
_SHORTEST_GAP = 15  # between two words, where the sound shows no pause
_LETTER = 6  # as long as one usually takes
_DRAWL = 35  # a word may last this much over twice its usual length


def count_letters(text: bytes) -> int:
    """How many Latin letters a token is as long to say as. Its bytes may be part of a character."""
    digits = sum(byte in b"0123456789" for byte in text)
    wide = sum(byte >= 0x80 and not 0xC0 <= byte < 0xE0 for byte in text)  # 1 for 2 bytes, else all
    if (whole := text.decode(errors="ignore")) and not any(char.isalnum() for char in whole):
        return 0 if len(whole.encode()) == len(text) else wide
    return sum(bytes([byte]).isalpha() for byte in text) + wide + 5 * digits


def word_times(
    words: Sequence[WordTokens],
    letters: Sequence[int],
    alignment: Alignment,
    levels: Levels,
    shapes: Shapes,
) -> list[tuple[int, int]]:
    """Each word's start and end, in samples. `letters` has a count for each token."""
    edges = _token_edges(alignment, letters) + (_TINY_LAG if shapes.width < 512 else _LAG)
    # Gap i lies before word i: it opens where the word before ends, and closes where i starts.
    closes = edges[[*(word.spoken[0] for word in words), words[-1].spoken[-1] + 1]]
    opens = np.minimum(closes, edges[[words[0].spoken[0], *(w.spoken[-1] + 1 for w in words)]])
    lag = _residual_lag(closes[:-1], levels)
    numbers = [  # a number may be read out with pauses in it
        (
            alignment.centres[word.spoken[0]] * _HOPS_PER_FRAME,
            alignment.centres[word.spoken[-1]] * _HOPS_PER_FRAME,
        )
        for word in words
        if any(char.isdigit() for char in word.text)
    ]
    silences = [p for p in pauses(levels) if not any(a < p[0] and p[1] < b for a, b in numbers)]
    opens, closes = _snap_to_pauses(opens + lag, closes + lag, silences)
    times = []
    for word, start, end in zip(words, closes[:-1], opens[1:], strict=True):
        usual = _LETTER * (2 + sum(letters[index] for index in word.spoken))
        if end - start > 2 * usual + _DRAWL:  # it has taken in music, or speech that got no words
            first, last = (
                alignment.centres[word.spoken[index]] * _HOPS_PER_FRAME for index in (0, -1)
            )
            start = min(max(start, first - 2 * _LETTER), end - usual)
            end = min(end, max(start + usual, last + _LETTER * letters[word.spoken[-1]]))
        times.append((round(max(start, 0) * HOP), round(max(start, end, 0) * HOP)))
    return times


def _token_edges(alignment: Alignment, letters: Sequence[int]) -> Times:
    """DTW parts two tokens midway between their attention, which rests early in a long token."""
    starts, length = (
        np.array(alignment.starts, float) * _HOPS_PER_FRAME,
        np.minimum([*letters, 0], 12),
    )
    previous_length = np.concatenate([[0], length[:-1]])
    to_centre = np.maximum(np.array(alignment.centres) * _HOPS_PER_FRAME - starts, -20)
    to_centre = np.where(
        to_centre > 60, to_centre - 24, 0.6 * to_centre
    )  # the rest is a wait for it
    spoken = starts + to_centre + previous_length - 0.5 * length
    return np.asarray(
        np.where(length > 0, spoken, starts + 2 * previous_length + _LAST_SYLLABLE), np.float64
    )


def _residual_lag(starts: Times, levels: Levels) -> int:
    """The shift that puts the most starts in dips of loudness. It suits any model to the sound."""
    dips = moving_mean(levels, 21) - moving_mean(levels, 3)
    places = np.clip(starts.round().astype(int)[:, None] + _LAGS, 0, len(levels) - 1)
    evidence = dips[places].sum(axis=0) / max(float(dips.std()), 1.0)
    return int(_LAGS[np.argmax(evidence - 0.5 * (_LAGS / _LAG_SPREAD) ** 2)])


def _snap_to_pauses(
    opens: Times, closes: Times, silences: Sequence[tuple[int, int]]
) -> tuple[Times, Times]:
    """Each pause goes to the gap nearest to it, so that no word holds one."""
    ends, starts = np.where(closes - opens < _SHORTEST_GAP, closes, opens), closes.copy()
    snapped = set()
    for first, last in sorted(silences, key=lambda pause: pause[0] - pause[1]):
        distances = np.maximum(np.maximum(opens - last, first - closes), 0)
        distances += np.abs(opens + closes - first - last) / 200
        gap = int(distances.argmin())
        if distances[gap] > (last - first if last - first < 50 else math.inf):
            continue  # a consonant's closure
        last -= 2  # speech begins softly
        if gap not in snapped:  # a pause far inside a wide gap does not draw the words to it
            ends[gap] = first if first < opens[gap] + 25 else opens[gap]
            starts[gap] = last if last > closes[gap] - 15 else closes[gap]
            snapped.add(gap)
        elif distances[gap] < 25:  # a breath or a click parts the pause in two
            if abs(first - opens[gap]) < abs(ends[gap] - opens[gap]) and first < ends[gap]:
                ends[gap] = first
            if abs(last - closes[gap]) < abs(starts[gap] - closes[gap]):
                starts[gap] = last
    return ends, starts
