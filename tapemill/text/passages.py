"""Cuts a conversation into passages of about half a minute, each question with its answer."""

import itertools
import re
from collections.abc import Sequence
from typing import Protocol, TypeVar

from tapemill.text.words import ends_sentence

_USUAL, _SPREAD, _LONGEST = 30, 15, 90  # seconds
_ASKS = re.compile(r"[?？؟]\W*$")  # noqa: RUF001
# What a cut costs. A passage costs 1 if its length is off by the spread.
_AFTER_QUESTION, _IN_SENTENCE, _BETWEEN_SENTENCES, _BEFORE_QUESTION = 20, 6, 2, 0


class Said(Protocol):
    @property
    def start_time(self) -> float: ...
    @property
    def end_time(self) -> float: ...
    @property
    def text(self) -> str: ...


Segment = TypeVar("Segment", bound=Said)


def cut_passages(segments: Sequence[Segment]) -> list[Sequence[Segment]]:
    """Takes segments in order of time, and chooses all the cuts between them together."""
    cuts = [0, *itertools.starmap(_cut_cost, itertools.pairwise(segments))]
    best = [(0.0, 0)]  # for the first N segments: the least cost, and the last passage's start
    for stop, last in enumerate(segments, 1):
        choices = list[tuple[float, int]]()
        for start in reversed(range(stop)):
            if (seconds := last.end_time - segments[start].start_time) > _LONGEST and choices:
                break
            cost = best[start][0] + cuts[start] + ((seconds - _USUAL) / _SPREAD) ** 2
            choices.append((cost, start))
        best.append(min(choices))
    edges = [len(segments)]
    while edges[-1]:
        edges.append(best[edges[-1]][1])
    return [segments[start:stop] for start, stop in itertools.pairwise(reversed(edges))]


def _cut_cost(before: Said, after: Said) -> int:
    if _ASKS.search(before.text):
        return _AFTER_QUESTION
    if not ends_sentence(f" {before.text.rpartition(' ')[2]}", after.text):
        return _IN_SENTENCE
    return _BEFORE_QUESTION if _ASKS.search(after.text) else _BETWEEN_SENTENCES
