"""Describes the stretches of a window that are transcribed again, as windows of their own."""

from dataclasses import dataclass
from typing import Literal

from tapemill.types import Span


@dataclass(frozen=True)
class Retry:
    """Its words replace those that the window has within it, if they earn their place.

    The reason is `gap` for speech without words, `repeat` for repeats to be counted, `language` for
    speech that may be in another language, or `pieces` for a window that has no text of its own.
    """

    reason: Literal["gap", "repeat", "language", "pieces"]
    cuts: tuple[int, ...]  # in the window's samples; between each two lies a window
    syllables: int = 0  # in a repeat

    @property
    def span(self) -> Span:
        return self.cuts[0], self.cuts[-1]

    def overlaps(self, span: Span) -> bool:
        return self.cuts[0] < span[1] and span[0] < self.cuts[-1]
