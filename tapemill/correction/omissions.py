"""Finds the passages of a recording that a person's text leaves out."""

import itertools
from collections.abc import Collection, Sequence

from rapidfuzz.distance import LCSseq

from tapemill.correction.word_matching import common_blocks
from tapemill.store.tables.rows import WordRow

_RUN, _SURE_RUN = 3, 8  # words that match in a row; fewer than the second may be a repeated phrase
_FEWEST_OMITTED = 4  # words
_SLOWEST_WORD, _SPARE_SECONDS = 0.6, 1  # new words that could fill the time are a rewording
_REACH = 8  # words of a run, which may belong on the other side of the passage
_MOST_CHANGED = 60  # words, beside a passage
_BREAK = 4  # the letters that the end of a sentence or a line is worth

_Run = tuple[int, int, int]  # its start in the new words and in the old, and its length


def find_omissions(
    new: Sequence[str], breaks: Collection[int], old: Sequence[WordRow]
) -> dict[int, Sequence[WordRow]]:
    """Returns the stored words that are left out before each new term, by the term's index.

    `breaks` are the indices of the terms that start a sentence or a line.
    """
    terms, found = [word.term for word in old], dict[int, Sequence[WordRow]]()
    runs = [
        (0, 0, 0),
        *(e for e in common_blocks(new, terms) if e[2] >= _RUN),
        (len(new), len(old), 0),
    ]
    strays = {
        run
        for before, run, after in zip(runs, runs[1:], runs[2:], strict=False)
        if run[2] < _SURE_RUN and not (run[0] in breaks and run[0] + run[2] in breaks)
        if _omits(before, run, old) and _omits(run, after, old)
    }
    for left, right in itertools.pairwise(run for run in runs if run not in strays):
        if _omits(left, right, old):
            back, ahead = min(_REACH, left[2] // 2), min(_REACH, right[2] // 2)
            first, old_first = left[0] + left[2] - back, left[1] + left[2] - back
            last, old_last = right[0] + ahead, right[1] + ahead
            cuts = range(first if right[2] else last, (last if left[2] else first) + 1) or [first]
            typed, heard = new[first:last], terms[old_first:old_last]
            cut = max(cuts, key=lambda at: _fit(typed, heard, at - first) + _BREAK * (at in breaks))
            found[cut] = old[old_first + cut - first : old_last - (last - cut)]
    return found


def _omits(left: _Run, right: _Run, old: Sequence[WordRow]) -> bool:
    """Says whether far more was heard between two runs than the person has typed there."""
    typed, heard = right[0] - left[0] - left[2], old[left[1] + left[2] : right[1]]
    if len(heard) < 2 * typed + _FEWEST_OMITTED or typed > _MOST_CHANGED:
        return False
    return heard[-1].end_time - heard[0].start_time > _SLOWEST_WORD * typed + _SPARE_SECONDS


def _fit(typed: Sequence[str], heard: Sequence[str], cut: int) -> int:
    """Counts the letters that match if the words before the cut come first, and the others last."""
    sides = (typed[:cut], heard[:cut]), (typed[cut:], heard[len(heard) - (len(typed) - cut) :])
    return sum(LCSseq.similarity("".join(ours), "".join(theirs)) for ours, theirs in sides)
