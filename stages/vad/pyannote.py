"""Finds regions of speech with pyannote's segmentation, and adds the loud sound that it rejects.

The network misses some radio, whispers and singing. Whisper is the better judge of those, so only
what is both rejected and faint or brief is left out: pauses, breaths and clicks.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from tapemill.configs.settings import VadSettings
from tapemill.model.loudness import Energies, Levels, moving_mean, runs
from tapemill.model.speakers.segmentation import (
    FIRST_FRAME,
    FRAME,
    Floats,
    speaker_changes,
    speech_probabilities,
)
from tapemill.stages.vad.energy import mark_sound, regions_of, smooth_level
from tapemill.types import HOP, Span

Marks = NDArray[np.bool_]  # for each 10 ms

_ONSET, _OFFSET = 0.8, 0.35  # speech must reach the first probability, and lasts down to the second
_EDGE = 15  # frames beside speech, whose sound belongs to it
# Rejected sound is kept if it fills a share of so many frames, within so many dB of the speech.
_BURST, _SUSTAINED = (0.7, 25, 20), (0.6, 81, 45)


def find_regions(
    sections: Iterable[tuple[Span, Floats]], energies: Energies, length: int, settings: VadSettings
) -> tuple[tuple[Span, ...], tuple[int, ...]]:
    """Returns the regions, and the samples at which the speaker changes."""
    if not len(energies):
        return (), ()
    level, kept, changes = smooth_level(energies), np.zeros(len(energies), bool), list[int]()
    sound = mark_sound(level, settings.margin_db)
    for (start, end), chunks in sections:
        own = slice(start // HOP, min(end // HOP, len(level)))
        frames = (np.arange(own.start + 1, own.stop + 1) * HOP - start - FIRST_FRAME) // FRAME
        if len(frames):
            speech = _speech(speech_probabilities(chunks).take(frames, mode="clip"))
            kept[own] = speech | _loud(level[own], sound[own], speech)
        changes += (start + FIRST_FRAME + frame * FRAME for frame in speaker_changes(chunks))
    return regions_of(kept, length, settings), tuple(changes)


def _speech(probabilities: Floats) -> Marks:
    speech = probabilities > _OFFSET
    for first, last in runs(speech):
        speech[first:last] = probabilities[first:last].max() >= _ONSET
    return speech


def _loud(level: Levels, sound: Marks, speech: Marks) -> Marks:
    """Marks the rejected sound that may still be a voice. Without any speech, that is all of it."""
    if not speech.any():
        return sound
    usual, kept = np.percentile(level[speech], 75), np.zeros_like(sound)
    rejected = sound & ~_widened(speech, _EDGE)
    for share, frames, decibels in _BURST, _SUSTAINED:
        audible = rejected & (level > usual - decibels)
        dense = moving_mean(audible.astype(np.float32), frames) > share
        kept |= audible & _widened(dense, frames // 2)
    return kept


def _widened(marks: Marks, reach: int) -> Marks:
    wide = marks.copy()
    for first, last in runs(marks):
        wide[max(first - reach, 0) : last + reach] = True
    return wide
