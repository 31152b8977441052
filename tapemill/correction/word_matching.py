"""Matches a person's words with the stored ones: their channels, and the words that were kept."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from rapidfuzz.distance import Indel

from tapemill.store.tables.rows import RegionRow, WordRow
from tapemill.text.readers.transcripts import TextLine

_RUN = 3  # so many matches in a row are no coincidence
_SMALL_CHANGE = 8  # words, between two such runs
_EDGE = 2  # beside a larger change, so many words of a run may belong on its other side
_OWN_CHANNEL = 0.8  # a speaker with this share of their words on one channel is always on it


@dataclass(frozen=True)
class Match:
    old: WordRow
    certain: bool  # or else it counts only if alignment puts the word in the same place


def match_words(new: Sequence[str], old: Sequence[WordRow]) -> dict[int, Match]:
    """Returns the stored word that each new term may be, by the term's index."""
    blocks = common_blocks(new, [word.term for word in old])
    runs = [(0, 0, 0), *(each for each in blocks if each[2] >= _RUN), (len(new), len(old), 0)]
    doubtful: set[int] = set()
    for (at, old_at, size), (next_at, old_next, _) in itertools.pairwise(runs):
        if max(next_at - at, old_next - old_at) - size > _SMALL_CHANGE:
            doubtful.update(range(at + size - _EDGE, next_at + _EDGE))
    return {
        at + offset: Match(old[old_at + offset], at + offset not in doubtful)
        for at, old_at, size in blocks
        for offset in range(size)
    }


def assign_channels(
    lines: Sequence[TextLine],
    terms: Sequence[Sequence[str]],
    old: Sequence[WordRow],
    regions: Sequence[RegionRow],
    channels: Sequence[int],
) -> list[int]:
    """Returns each line's channel. `old` has the stored words in the order of a transcript."""
    if len(channels) == 1:
        return [channels[0]] * len(lines)
    votes, by_speaker = _votes(terms, old), defaultdict[str, Counter[int]](Counter)
    for line, own in zip(lines, votes, strict=True):
        by_speaker[line.speaker or ""] += own
    found: list[int] = []
    for line, own in zip(lines, votes, strict=True):
        usual = by_speaker[line.speaker] if line.speaker else Counter()
        steady = usual and max(usual.values()) >= _OWN_CHANNEL * usual.total()
        sound = _sound(line, regions) if not own else {}
        ranks = {
            channel: (
                channel == line.channel,
                usual[channel] if steady else 0,
                own[channel],
                sound.get(channel, 0),
                found[-1:] == [channel],
            )
            for channel in channels
        }
        found.append(max(ranks, key=ranks.__getitem__))
    return found


def _votes(terms: Sequence[Sequence[str]], old: Sequence[WordRow]) -> list[Counter[int]]:
    """Counts each line's words that match in order, and its pairs of words that match anywhere."""
    numbers = [number for number, own in enumerate(terms) for _ in own]
    votes = [Counter[int]() for _ in terms]
    for index, match in match_words(list(itertools.chain(*terms)), old).items():
        votes[numbers[index]][match.old.channel] += 1
    for channel in {word.channel for word in old}:
        pairs = set(itertools.pairwise(word.term for word in old if word.channel == channel))
        for own, counts in zip(terms, votes, strict=True):
            counts.update(channel for pair in itertools.pairwise(own) if pair in pairs)
    return votes


def _sound(line: TextLine, regions: Sequence[RegionRow]) -> Mapping[int, float]:
    """Returns the seconds of sound that each channel has during a cue."""
    seconds, (start, end) = defaultdict[int, float](float), line.times or (0, 0)
    for region in regions:
        seconds[region.channel] += max(min(end, region.end_time) - max(start, region.start_time), 0)
    return seconds


def common_blocks(new: Sequence[str], old: Sequence[str]) -> list[tuple[int, int, int]]:
    """Returns the start in each, and the length, of the pieces of a longest common subsequence."""
    edits = Indel.editops(list(new), list(old))
    return [(block.a, block.b, block.size) for block in edits.as_matching_blocks() if block.size]
