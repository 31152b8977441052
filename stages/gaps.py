"""Finds the stretches of a window that hold speech and got no words.

Loudness alone would take every breath and filler for speech, so the evidence is syllables.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from tapemill.model.loudness import runs
from tapemill.stages.syllables import Syllables
from tapemill.types import HOP, SAMPLE_RATE, Span

# In a quick run, or loud ones at any pace, as when digits are read out. Fewer are mostly fillers,
# and the model invents more words for them than it finds.
_FEWEST_SYLLABLES = 5
_FEWEST_WHISPERED = 8  # as typing and rustling have unvoiced peaks too

_CLEARANCE = 8 * HOP  # from a word, whose first or last sound would otherwise be heard again
GAP_PADDING = 6 * SAMPLE_RATE // 10  # around the outer nuclei of a gap


def find_gaps(
    syllables: Syllables, length: int, is_cut_off: bool, words: Sequence[Span]
) -> Iterator[Span]:
    """Yields the gaps in order. After a text that `is_cut_off`, one syllable is enough."""
    for start, end in _free_stretches(words, length):
        fewest = 1 if is_cut_off and end > length - HOP else _FEWEST_SYLLABLES
        quick, loud = (
            syllables.in_phrases((start, end), fewest),
            syllables.within((start, end), True),
        )
        quick = quick or syllables.in_phrases((start, end), _FEWEST_WHISPERED, whispered=True)
        if quick or len(loud) >= fewest:
            yield (
                max(min(quick + loud) - GAP_PADDING, start),
                min(max(quick + loud) + GAP_PADDING, end),
            )


def _free_stretches(words: Sequence[Span], length: int) -> list[Span]:
    free = np.ones(length // HOP, bool)
    for start, end in words:
        free[max(start - _CLEARANCE, 0) // HOP : (end + _CLEARANCE) // HOP] = False
    return [(first * HOP, last * HOP) for first, last in runs(free)]
