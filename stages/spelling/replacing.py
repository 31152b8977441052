"""Applies replacement rules to timed words. The new words take the time of the old."""

import bisect
import itertools
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import regex

from tapemill.stages.spelling.rule_matches import Edit, begins_sentence, capitalised, find_edits
from tapemill.text.readers.rules import ReplacementRules
from tapemill.text.scripts import is_spoken
from tapemill.text.words import Segment, Word, is_unspaced, split_text
from tapemill.types import SAMPLE_RATE

_LONGEST_PAUSE = 5 * SAMPLE_RATE  # no phrase goes on after a longer one between two segments
_BRIDGED = SAMPLE_RATE // 2  # one new word may span a pause between segments up to this long
_PAUSES = ",;:\u3001\uff0c\uff1b\uff1a\u060c"
_OPENERS = regex.compile(r"\s*([\p{Ps}\p{Pi}\"'¿¡]*)")
_CLOSERS = regex.compile(r"[\p{Pe}\p{Pf}\"']")


@dataclass(frozen=True)
class _WordInSegment:
    segment: int
    word: Word


def apply_rules(
    segments: Sequence[Segment], rules: ReplacementRules, changed: Counter[str] | None = None
) -> list[Segment]:
    """Adds the words that each rule changes to `changed`. One that matches gets at least a 0."""
    if not rules.pairs:
        return list(segments)
    counts = Counter[str]() if changed is None else changed
    placed = (each for passage in _passages(segments) for each in _rewrite(passage, rules, counts))
    return [
        replace(segments[number], words=tuple(each.word for each in own))
        for number, own in itertools.groupby(placed, lambda each: each.segment)
    ]


def _passages(segments: Sequence[Segment]) -> Iterator[list[_WordInSegment]]:
    passage: list[_WordInSegment] = []
    for number, segment in enumerate(segments):
        if passage and segment.words[0].start - passage[-1].word.end > _LONGEST_PAUSE:
            yield passage
            passage = []
        passage += (_WordInSegment(number, word) for word in segment.words)
    if passage:
        yield passage


def _rewrite(
    old: Sequence[_WordInSegment], rules: ReplacementRules, changed: Counter[str]
) -> list[_WordInSegment]:
    texts = [each.word.text for each in old]
    firsts = [i for i in range(1, len(old)) if old[i].segment != old[i - 1].segment]
    for index in firsts:  # a window's first word may lack its space
        if not texts[index][0].isspace() and not is_unspaced(texts[index]):
            texts[index] = f" {texts[index]}"
    text, edges = "".join(texts), [0, *itertools.accumulate(map(len, texts))]
    openings = {edges[index + 1] - len(texts[index].lstrip()) for index in firsts}

    new: list[_WordInSegment] = []
    heirs: list[tuple[int, int, str, bool]] = []  # of deleted words
    done = 0
    for first, last, edits in _groups(find_edits(text, rules, openings), edges):
        new += old[done:first]
        done, before = last, text[edges[first] : edges[last]]
        after = _edited(text, edges[first], edges[last], edits)
        for edit in (edit for edit in edits if edit.rule in rules.written):
            found = text[edit.start : edit.end]
            changed[rules.written[edit.rule]] += len(split_text(found)) * (found != edit.text)
        if after == before:
            new += old[first:last]
        elif is_spoken(after):
            new += _timed(old[first:last], before, after)
        else:
            start = edits[0].start
            capital = text[start].isupper() and (start in openings or begins_sentence(text, start))
            marks = _close(new, old[first].segment, after)
            heirs.append((len(new), old[last - 1].segment, marks, capital))
    new += old[done:]
    for index, segment, marks, capital in reversed(heirs):
        if index < len(new) and new[index].segment == segment:
            heir = new[index].word.text
            space = " " if heir[0].isspace() else ""
            heir = capitalised(heir) if capital else heir
            new[index] = _written(new[index], space + marks + heir.lstrip())
    return new


def _groups(edits: Sequence[Edit], edges: Sequence[int]) -> list[tuple[int, int, list[Edit]]]:
    """Returns runs of words with their edits. Without spaces, two edits may share a word."""
    groups: list[tuple[int, int, list[Edit]]] = []
    for edit in edits:
        first = bisect.bisect_right(edges, edit.start) - 1
        own: list[Edit] = []
        if groups and first < groups[-1][1]:
            first, _, own = groups.pop()
        own.append(edit)
        groups.append((first, bisect.bisect_left(edges, edit.end), own))
    return groups


def _edited(text: str, start: int, end: int, edits: Sequence[Edit]) -> str:
    parts: list[str] = []
    for edit in edits:
        parts += text[start : edit.start], edit.text
        start = edit.end
    return "".join(parts) + text[start:end]


def _written(placed: _WordInSegment, text: str) -> _WordInSegment:
    return _WordInSegment(placed.segment, replace(placed.word, text=text))


def _close(words: list[_WordInSegment], segment: int, left: str) -> str:
    """Gives the last word the closing marks `left` of a deleted one. Returns the opening marks.

    A comma goes with its word, and so do brackets that held nothing else.
    """
    opening = _OPENERS.match(left)
    marks, closing = str(opening[1]), left[opening.end() :].rstrip()
    if marks and closing[:1] not in ("", *_PAUSES):
        marks, closing = "", _CLOSERS.sub("", closing)
    closing = closing.lstrip(_PAUSES) if not _CLOSERS.search(closing) else closing
    if closing.strip() and words and words[-1].segment == segment:
        last = words[-1].word.text
        if begins_sentence(last.rstrip(_PAUSES), len(last)):  # it has ended its sentence already
            closing = "".join(_CLOSERS.findall(closing))
        words[-1] = _written(words[-1], last.rstrip(_PAUSES) + closing if closing else last)
    return marks


def _timed(old: Sequence[_WordInSegment], before: str, after: str) -> list[_WordInSegment]:
    texts = split_text(after)
    if len(after) == len(before) and all(map(is_unspaced, texts)):
        # Character for character: the model's own boundaries hold.
        edges = [0, *itertools.accumulate(len(each.word.text) for each in old)]
        same = [after[start:end] for start, end in itertools.pairwise(edges)]
        texts = same if edges[-1] == len(after) and all(map(is_spoken, same)) else texts
    if len(texts) == len(old):
        return list(map(_written, old, texts))

    runs = [list(run) for _, run in itertools.groupby(old, lambda each: each.segment)]
    if len(texts) < len(runs):
        pauses = (b[0].word.start - a[-1].word.end for a, b in itertools.pairwise(runs))
        longest = max(runs, key=lambda run: run[-1].word.end - run[0].word.start)
        runs = [list(old) if max(pauses) <= _BRIDGED else longest]
    cuts = _share(len(texts), [len(run) for run in runs])
    return [
        placed
        for run, (first, last) in zip(runs, itertools.pairwise(cuts), strict=True)
        for placed in _spread(run, texts[first:last])
    ]


def _spread(old: Sequence[_WordInSegment], texts: Sequence[str]) -> Iterator[_WordInSegment]:
    """Shares the old words' time among the new ones, giving longer words more."""
    start, length = old[0].word.start, old[-1].word.end - old[0].word.start
    if len(texts) > length:
        texts = ["".join(texts)]
    probability = statistics.fmean(each.word.probability for each in old)
    cuts = _share(length, [len(text.strip()) for text in texts])
    for text, (first, last) in zip(texts, itertools.pairwise(cuts), strict=True):
        word = Word(text, start + first, start + last, probability, old[0].word.speaker)
        yield _WordInSegment(old[0].segment, word)


def _share(total: int, weights: Sequence[int]) -> list[int]:
    """Returns the edges of parts from 0 to `total`, in proportion and each at least 1 long."""
    spare, whole = total - len(weights), sum(weights)
    reached = itertools.accumulate(weights, initial=0)
    return [number + round(spare * weight / whole) for number, weight in enumerate(reached)]
