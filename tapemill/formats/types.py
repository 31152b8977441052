"""What a subtitle is made of. Times count milliseconds."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tapemill.formats.breaks import width

MAX_DELAY = 1500  # a cue waits no longer than this for another speaker's to be read
DASH = "- "  # before each of two speakers who share a cue and have no names


class Speaker(NamedTuple):
    channel: int | None
    name: str | None


@dataclass(frozen=True)
class CueWord:
    """A word."""

    text: str  # with the space before it, if any
    start: int
    end: int
    speaker: Speaker


Line = Sequence[CueWord]  # of one voice


@dataclass(frozen=True)
class Cue:
    start: int
    end: int
    lines: tuple[Line, ...]

    @classmethod
    def of(cls, lines: Sequence[Line]) -> "Cue":
        """For just as long as its words are said."""
        start, end = min(line[0].start for line in lines), max(line[-1].end for line in lines)
        return cls(start, end, tuple(lines))

    @property
    def words(self) -> list[CueWord]:
        """In order of time."""
        return sorted((word for line in self.lines for word in line), key=lambda word: word.start)

    @property
    def speakers(self) -> set[Speaker]:
        return {line[0].speaker for line in self.lines}

    @property
    def size(self) -> int:
        return sum(width(word.text) for line in self.lines for word in line)


def name_width(speaker: Speaker, with_names: bool) -> int:
    """Of `Speaker: `, in a format that writes it out."""
    return width(f"{speaker.name}: ") if speaker.name and with_names else 0
