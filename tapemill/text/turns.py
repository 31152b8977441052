"""Joins stretches of speech into turns, for new rows and for those of an older folder alike."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

LONGEST_PAUSE = 1.0  # seconds, within a turn


@dataclass(frozen=True)
class Turn:
    start: float  # seconds
    end: float
    channel: int
    speaker: str | None


def join_turns(stretches: Iterable[Turn], longest_pause: float = LONGEST_PAUSE) -> list[Turn]:
    """Returns the stretches in order of start, with each speaker's joined over short pauses."""
    turns: list[Turn] = []
    latest: dict[tuple[int, str | None], int] = {}  # each speaker's place in `turns`
    for each in sorted(stretches, key=lambda each: (each.start, each.channel, each.speaker or "")):
        at = latest.get((each.channel, each.speaker))
        if at is not None and each.start - turns[at].end <= longest_pause:
            turns[at] = replace(turns[at], end=max(turns[at].end, each.end))
        else:
            latest[each.channel, each.speaker] = len(turns)
            turns.append(each)
    return turns
