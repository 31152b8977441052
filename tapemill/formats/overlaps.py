"""Puts speakers who talk at the same time into shared cues, with a line for each."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence

from tapemill.configs.settings import SubtitleSettings
from tapemill.formats.breaks import break_cost, width
from tapemill.formats.types import DASH, MAX_DELAY, Cue, CueWord, Speaker, name_width


def merge_overlaps(
    cues: Sequence[Cue], limits: SubtitleSettings, language: str | None, with_names: bool
) -> Iterator[Cue]:
    """Yields the cues, merging those of speakers who overlap for more than MAX_DELAY.

    Both input and output are sorted by start.
    """
    for group, overlap in _overlapping(cues):
        speakers = {line[0].speaker for cue in group for line in cue.lines}
        if overlap <= MAX_DELAY or not 1 < len(speakers) <= limits.lines:
            yield from group
            continue
        words = sorted((word for cue in group for word in cue.words), key=lambda word: word.start)
        costs, first = _cut_costs(words, language), 0
        while first < len(words):
            furthest = _furthest_end(words, first, limits, with_names)
            options = (
                range(furthest, (first + furthest) // 2, -1)
                if furthest < len(words)
                else [furthest]
            )
            last = min(options, key=costs.__getitem__)
            cue = Cue.of(list(_by_speaker(words[first:last]).values()))
            yield cue._replace(end=min(cue.end, words[last].start)) if last < len(words) else cue
            first = last


def _overlapping(cues: Sequence[Cue]) -> Iterator[tuple[list[Cue], int]]:
    """Yields each group of overlapping cues, with the total duration of the overlap."""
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


def _by_speaker(words: Sequence[CueWord]) -> dict[Speaker, list[CueWord]]:
    """Groups words by speaker, in channel order, so that each keeps their line from cue to cue."""
    lines = defaultdict(list)
    for word in sorted(words, key=lambda word: word.speaker.channel or 0):
        lines[word.speaker].append(word)
    return lines


def _cut_costs(words: Sequence[CueWord], language: str | None) -> list[float]:
    """Returns the cost of a cut before each word and after the last, summed over the speakers."""
    after = {
        id(word): break_cost(word.text, later.text, max(later.start - word.end, 0) / 1000, language)
        for line in _by_speaker(words).values()
        for word, later in itertools.pairwise(line)
    }
    costs, current = [0.0], dict[Speaker, float]()
    for word in words:
        current[word.speaker] = after.get(id(word), 0)
        costs.append(sum(current.values()))
    return costs


def _furthest_end(
    words: Sequence[CueWord], first: int, limits: SubtitleSettings, with_names: bool
) -> int:
    """Returns the largest end index for a cue that starts at `first`. One word always fits."""
    lines: dict[Speaker, list[str]] = defaultdict(list)
    for last in range(first, len(words)):
        word, line = words[last], lines[words[last].speaker]
        line.append(word.text)
        indent = name_width(word.speaker, with_names) if word.speaker.name else len(DASH)
        too_wide = indent + width("".join(line).lstrip()) > limits.line_length
        too_long = word.end - words[first].start > 1000 * limits.max_duration
        if last > first and (too_wide or too_long or 0 < limits.line_words < len(line)):
            return last
    return len(words)
