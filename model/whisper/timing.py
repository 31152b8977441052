"""Refines DTW's token boundaries into the times at which words really begin and end.

Times here count hops of 10 ms. The fitted numbers are in `timing_weights.py`.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tapemill.model.loudness import Levels, moving_mean, pauses
from tapemill.model.whisper.alignment import Alignment
from tapemill.model.whisper.shapes import FRAME_SAMPLES, Shapes
from tapemill.model.whisper.timing_weights import TIMING
from tapemill.model.whisper.token_words import WordTokens
from tapemill.types import HOP

Times = NDArray[np.float64]

_HOPS_PER_FRAME = FRAME_SAMPLES // HOP
_BASE_WIDTH = 512  # only tiny is narrower
_LAGS = np.arange(-TIMING.max_residual_lag, TIMING.max_residual_lag + 1)


def count_letters(text: bytes) -> int:
    """Estimates how long a token takes to say, as a number of Latin letters.

    A digit counts as five, a two-byte character as one, and a longer character as one for each
    byte. The token's bytes may be only part of a character.
    """
    digits = sum(byte in b"0123456789" for byte in text)
    wide = sum(byte >= 0x80 and not 0xC0 <= byte < 0xE0 for byte in text)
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
    """Returns each word's start and end, in samples. `letters` has a count for each token."""
    model_lag = TIMING.tiny_lag if shapes.width < _BASE_WIDTH else TIMING.lag
    edges = _token_edges(alignment, letters) + model_lag
    # Gap i lies before word i: it opens where the word before ends, and closes where i starts.
    closes = edges[[*(word.spoken[0] for word in words), words[-1].spoken[-1] + 1]]
    opens = np.minimum(closes, edges[[words[0].spoken[0], *(w.spoken[-1] + 1 for w in words)]])
    lag = _residual_lag(closes[:-1], levels)
    centres = [centre * _HOPS_PER_FRAME for centre in alignment.centres]
    numbers = [  # a number may be read out with pauses in it
        (centres[word.spoken[0]], centres[word.spoken[-1]])
        for word in words
        if any(char.isdigit() for char in word.text)
    ]
    silences = [p for p in pauses(levels) if not any(a < p[0] and p[1] < b for a, b in numbers)]
    opens, closes = snap_to_pauses(opens + lag, closes + lag, silences)
    times, letter = [], TIMING.letter_duration
    for word, start, end in zip(words, closes[:-1], opens[1:], strict=True):
        usual = letter * (TIMING.word_overhead + sum(letters[index] for index in word.spoken))
        if end - start > TIMING.max_stretch * usual + TIMING.stretch_allowance:
            # The word has absorbed music, or speech that got no words. Trim it to its attention.
            first, last = centres[word.spoken[0]], centres[word.spoken[-1]]
            start = min(max(start, first - TIMING.trimmed_lead), end - usual)
            end = min(end, max(start + usual, last + letter * letters[word.spoken[-1]]))
        times.append((round(max(start, 0) * HOP), round(max(start, end, 0) * HOP)))
    return times


def _token_edges(alignment: Alignment, letters: Sequence[int]) -> Times:
    """Returns the corrected start of each token, followed by the end of the last.

    DTW puts a boundary midway between two tokens' attention, and attention rests on the early part
    of a long token. So the correction depends on both tokens' lengths.
    """
    starts = np.array(alignment.starts, float) * _HOPS_PER_FRAME
    length = np.minimum([*letters, 0], TIMING.max_token_letters)
    previous_length = np.concatenate([[0], length[:-1]])
    centres = np.array(alignment.centres) * _HOPS_PER_FRAME
    to_centre = np.maximum(centres - starts, -TIMING.max_centre_lead)
    after_wait = to_centre > TIMING.long_wait
    shift = np.where(after_wait, to_centre - TIMING.lead_after_wait, TIMING.centre_pull * to_centre)
    delay = TIMING.delay_per_previous_letter * previous_length
    spoken = starts + shift + delay - TIMING.advance_per_letter * length
    punctuation = (
        starts + TIMING.punctuation_delay_per_letter * previous_length + TIMING.punctuation_delay
    )
    return np.asarray(np.where(length > 0, spoken, punctuation), np.float64)


def _residual_lag(starts: Times, levels: Levels) -> int:
    """Returns the shift, in hops, that best moves the words' starts into dips of loudness.

    This adapts the fitted lag to any model and any recording.
    """
    dips = moving_mean(levels, TIMING.dip_context) - moving_mean(levels, TIMING.dip_width)
    places = np.clip(starts.round().astype(int)[:, None] + _LAGS, 0, len(levels) - 1)
    evidence = dips[places].sum(axis=0) / max(float(dips.std()), TIMING.min_dip_deviation)
    return int(_LAGS[np.argmax(evidence - 0.5 * (_LAGS / TIMING.residual_lag_deviation) ** 2)])


def snap_to_pauses(
    opens: Times, closes: Times, silences: Sequence[tuple[int, int]]
) -> tuple[Times, Times]:
    """Assigns each pause to the nearest gap between words, so that no word contains a pause.

    It returns each gap's new bounds: the ends of the words before, and the starts of those after.
    """
    ends, starts = np.where(closes - opens < TIMING.min_gap, closes, opens), closes.copy()
    snapped = set()
    for first, last in sorted(silences, key=lambda pause: pause[0] - pause[1]):
        distances = np.maximum(np.maximum(opens - last, first - closes), 0)
        distances += np.abs(opens + closes - first - last) / TIMING.midpoint_divisor
        gap = int(distances.argmin())
        if distances[gap] > (last - first if last - first < TIMING.certain_pause else math.inf):
            continue  # it is a consonant's closure, not a pause
        last -= TIMING.soft_onset
        if gap not in snapped:  # words are not stretched to a pause deep inside a wide gap
            ends[gap] = first if first < opens[gap] + TIMING.max_end_delay else opens[gap]
            starts[gap] = last if last > closes[gap] - TIMING.max_start_advance else closes[gap]
            snapped.add(gap)
        elif distances[gap] < TIMING.split_pause_distance:  # a breath or a click split the pause
            if abs(first - opens[gap]) < abs(ends[gap] - opens[gap]) and first < ends[gap]:
                ends[gap] = first
            if abs(last - closes[gap]) < abs(starts[gap] - closes[gap]):
                starts[gap] = last
    return ends, starts
