"""The parts of a subtitle. Times are in milliseconds."""

from collections.abc import Sequence
from typing import NamedTuple

from tapemill.formats.breaks import width

MAX_DELAY = 1500  # how long a cue may wait for another speaker's cue to be read
DASH = "- "  # before each of two speakers who share a cue and have no names


class Speaker(NamedTuple):
    channel: int | None
    name: str | None


class CueWord(NamedTuple):
    text: str  # with the space before it, if any
    start: int
    end: int
    speaker: Speaker


Line = Sequence[CueWord]  # the words of one speaker


class Cue(NamedTuple):
    start: int
    end: int
    lines: tuple[Line, ...]
    continues: bool = False  # its speaker is that of the cue before, and is not named again

    @classmethod
    def of(cls, lines: Sequence[Line], continues: bool = False) -> "Cue":
        """Makes a cue that lasts from its first word's start to its last word's end."""
        start, end = min(line[0].start for line in lines), max(line[-1].end for line in lines)
        return cls(start, end, tuple(lines), continues)

    @property
    def words(self) -> list[CueWord]:
        """Returns the words of all lines, sorted by start."""
        return sorted((word for line in self.lines for word in line), key=lambda word: word.start)

    @property
    def speakers(self) -> set[Speaker]:
        return {line[0].speaker for line in self.lines}

    @property
    def size(self) -> int:
        return width("".join([word.text for line in self.lines for word in line]))


def name_width(speaker: Speaker, with_names: bool) -> int:
    """Returns the width of the `Speaker: ` prefix, or 0 if none is written."""
    return width(f"{speaker.name}: ") if speaker.name and with_names else 0
