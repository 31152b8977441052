"""Puts speakers who talk at once into the same cues, a line for each, as neither can wait."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from tapemill.configs.settings import SubtitleSettings
from tapemill.formats.breaks import break_cost, width
from tapemill.formats.types import DASH, LATEST, Cue, Piece, Voice, name_width


def share_cues(
    cues: Sequence[Cue], limits: SubtitleSettings, language: str | None, named: bool
) -> Iterator[Cue]:
    """Takes and gives them in order of their starts."""
    for group, overlap in _overlapping(cues):
        voices = {voice for cue in group for voice in cue.voices}
        if overlap <= LATEST or not 1 < len(voices) <= limits.lines:
            yield from group
            continue
        words = sorted((word for cue in group for word in cue.words), key=lambda word: word.start)
        costs, first = _cut_costs(words, language), 0
        while first < len(words):
            most = _fitting(words, first, limits, named)
            options = range(most, (first + most) // 2, -1) if most < len(words) else [most]
            last = min(options, key=costs.__getitem__)
            cue = Cue.of(list(_by_voice(words[first:last]).values()))
            yield replace(cue, end=min(cue.end, words[last].start)) if last < len(words) else cue
            first = last


def _overlapping(cues: Sequence[Cue]) -> Iterator[tuple[list[Cue], int]]:
    """Each run of cues that overlap, and for how long they do in all."""
    group, overlap, reached = list[Cue](), 0, 0
    for cue in cues:
        if group and cue.start >= reached:
            yield group, overlap
            group, overlap = [], 0
        group.append(cue)
        overlap += max(min(reached, cue.end) - cue.start, 0)
        reached = max(reached, cue.end)
    if group:
        yield group, overlap


def _by_voice(words: Sequence[Piece]) -> dict[Voice, list[Piece]]:
    """In one order, so that a speaker keeps a line from cue to cue."""
    lines = defaultdict(list)
    for word in sorted(words, key=lambda word: word.voice.channel or 0):
        lines[word.voice].append(word)
    return lines


def _cut_costs(words: Sequence[Piece], language: str | None) -> list[float]:
    """Before each word and after the last: the sum for the breaks in every speaker's text."""
    after = {
        id(word): break_cost(word.text, later.text, max(later.start - word.end, 0) / 1000, language)
        for line in _by_voice(words).values()
        for word, later in itertools.pairwise(line)
    }
    costs, current = [0.0], dict[Voice, float]()
    for word in words:
        current[word.voice] = after.get(id(word), 0)
        costs.append(sum(current.values()))
    return costs


def _fitting(words: Sequence[Piece], first: int, limits: SubtitleSettings, named: bool) -> int:
    """Where a cue from `first` must end at the latest. It holds at least one word."""
    lines: dict[Voice, list[str]] = defaultdict(list)
    for last in range(first, len(words)):
        word, line = words[last], lines[words[last].voice]
        line.append(word.text)
        indent = name_width(word.voice, named) if word.voice.name else len(DASH)
        long = indent + width("".join(line).lstrip()) > limits.line_length
        slow = word.end - words[first].start > 1000 * limits.max_duration
        if last > first and (long or slow or 0 < limits.line_words < len(line)):
            return last
    return len(words)
