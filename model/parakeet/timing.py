"""Refines the frames at which words were written into the times at which they begin and end.

A frame is 80 ms long, and a word is often written a frame or two early or late. So all starts are
chosen together: near those frames, where the sound changes as the letters on each side suggest, and
with a length for each word that suits its letters. Times here count hops of 10 ms.
"""

import unicodedata
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tapemill.model.loudness import Levels, moving_mean, pauses
from tapemill.model.parakeet.checkpoint import FRAME_SAMPLES
from tapemill.model.parakeet.emissions import Emission
from tapemill.model.whisper.timing import count_letters, snap_to_pauses
from tapemill.model.whisper.token_words import WordTokens
from tapemill.types import HOP, Span

_HOPS_A_FRAME = FRAME_SAMPLES // HOP
_SHIFTS = np.arange(-32, 33)

# These were fitted on read English.
_START_LAG, _END_LAG, _DEVIATION = -3, 16, 9
_CLEAR_CHANGE_DB, _SPEECH_RANGE_DB = 8, 40
_VOWEL_WEIGHT, _HISS_WEIGHT, _DIP_WEIGHT, _LENGTH_WEIGHT = 2.2, 2, 0.6, 1

# How loud a letter's sound is in the band of vowels, in Latin, Greek and Cyrillic script.
_VOWELS, _SONORANTS = "aeiouyæøαεηιουωаеиоуыэюяіє", "lrwmnλρμνлрмн"  # noqa: RUF001
_SONORITY = dict.fromkeys(_VOWELS, 1.0) | dict.fromkeys(_SONORANTS, 0.6)
_HISSING = "szxjσςζξсзшщжчц"  # noqa: RUF001


def word_times(
    words: Sequence[WordTokens], emitted: Sequence[Emission], levels: Levels, vowels: Levels
) -> list[Span]:
    """Returns each word's start and end, in samples. `vowels` is the level in their band."""
    vowels = np.resize(vowels, len(levels))
    firsts = np.array([emitted[word.tokens[0]].frame for word in words]) * _HOPS_A_FRAME
    lasts = [emitted[word.spoken[-1]] for word in words]
    ends = np.array([each.frame + each.duration for each in lasts]) * _HOPS_A_FRAME
    numbers = [  # a number may be read out with pauses in it
        (first, last.frame * _HOPS_A_FRAME)
        for word, first, last in zip(words, firsts, lasts, strict=True)
        if any(char.isdigit() for char in word.text)
    ]
    silences = pauses(np.maximum(vowels, np.percentile(vowels, 90) - _SPEECH_RANGE_DB))
    places = np.clip(firsts[:, None] + _START_LAG + _SHIFTS, 0, len(levels) - 1)
    scores = _evidence(words, places, levels, vowels) - (_SHIFTS / _DEVIATION) ** 2 / 2
    starts = _likeliest_starts(words, places, scores, silences, len(levels)).astype(float)
    ends = np.maximum(ends + _END_LAG, starts + _HOPS_A_FRAME)
    closes = np.append(starts, ends[-1])
    between = [p for p in silences if not any(a < p[0] and p[1] < b for a, b in numbers)]
    opens, closes = snap_to_pauses(np.minimum(closes, np.append(starts[0], ends)), closes, between)
    return [
        (round(max(start, 0) * HOP), round(max(start, end, 0) * HOP))
        for start, end in zip(closes[:-1], opens[1:], strict=True)
    ]


def _evidence(
    words: Sequence[WordTokens], places: NDArray[np.intp], levels: Levels, vowels: Levels
) -> NDArray[np.float64]:
    """Scores each place at which each word may start, by the sound there."""
    plain = [unicodedata.normalize("NFD", word.text.lower()) for word in words]
    letters = ["".join(filter(str.isalnum, text)) or "-" for text in plain]
    # The last e of a longer word is often silent.
    finals = ["-", *(own[-2] if len(own) > 3 and own[-1] == "e" else own[-1] for own in letters)]
    sides = finals[:-1], [own[0] for own in letters]
    before, after = (np.array([[_SONORITY.get(letter, 0)] for letter in side]) for side in sides)
    hissed, hisses = (np.array([[float(letter in _HISSING)] for letter in side]) for side in sides)
    dips = np.tanh((moving_mean(levels, 21) - moving_mean(levels, 3)) / _CLEAR_CHANGE_DB)
    return np.asarray(
        _VOWEL_WEIGHT * (after - before) * _rises(vowels, 5)[places]
        + _HISS_WEIGHT * (hisses - hissed) * _rises(levels - vowels, 3)[places]
        + _DIP_WEIGHT * (2 - np.maximum(before, after)) * dips[places]
    )


def _rises(levels: Levels, width: int) -> Levels:
    """Returns from -1 to 1 for how clearly the level rises at each hop."""
    smooth = np.pad(moving_mean(levels, width), (width + 1) // 2, mode="edge")
    return np.tanh((smooth[width + 1 :] - smooth[: -width - 1]) / np.float32(_CLEAR_CHANGE_DB))


def _likeliest_starts(
    words: Sequence[WordTokens],
    places: NDArray[np.intp],
    scores: NDArray[np.float64],
    silences: Sequence[Span],
    length: int,
) -> NDArray[np.intp]:
    """Chooses one of each word's places, by Viterbi's method. A word's length leaves out pauses."""
    is_sound = np.ones(length, bool)
    for first, last in silences:
        is_sound[first:last] = False
    talk = np.cumsum(is_sound)[places]
    usual = np.array([count_letters(word.text.encode()) + 1.0 for word in words])
    usual *= (np.ptp(talk[:, len(_SHIFTS) // 2]) + 1) / max(usual[:-1].sum(), 1)
    totals, previous = scores[0], []
    for word in range(1, len(words)):
        lengths = np.maximum(talk[word][:, None] - talk[word - 1], 0.5)
        options = totals - _LENGTH_WEIGHT * np.log(lengths / usual[word - 1]) ** 2
        options -= 1e3 * (places[word][:, None] <= places[word - 1])
        previous.append(options.argmax(axis=1))
        totals = options.max(axis=1) + scores[word]
    path = [totals.argmax()]
    for each in reversed(previous):
        path.append(each[path[-1]])
    return places[np.arange(len(words)), path[::-1]]
