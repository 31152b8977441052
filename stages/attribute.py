"""Gives each word the speaker whose turn it falls in, without chopping a sentence for one word."""

from collections.abc import Sequence

import numpy as np

from tapemill.text.turns import Turn
from tapemill.types import SAMPLE_RATE, Span

# A word that lies in a speaker's turn counts 1 for them. So a change of speaker within a sentence
# needs two words at its start or end, or three in its middle. Next to a pause it needs fewer.
_CHANGE_COST, _CHANGE_COST_AT_PAUSE = 1.1, 0.6
_PAUSE = 0.5  # seconds
_NEARNESS = 0.2  # what a turn counts for a word that it only touches; it halves at a second away


class Attribution:
    """Finds speakers among one channel's turns, of which there must be at least one."""

    def __init__(self, turns: Sequence[Turn]) -> None:
        self._speakers = list(dict.fromkeys(turn.speaker for turn in turns))
        numbers = {speaker: number for number, speaker in enumerate(self._speakers)}
        self._numbers = np.array([numbers[turn.speaker] for turn in turns])
        self._starts, self._ends = np.array([(turn.start, turn.end) for turn in turns]).T

    def __call__(self, sentence: Sequence[Span]) -> list[str | None]:
        """Returns a speaker for each word of a sentence, given their times in samples."""
        starts, ends = np.array(sentence).T[:, :, None] / SAMPLE_RATE
        gaps = np.maximum(self._starts - ends[-1], starts[0] - self._ends)
        near = gaps <= max(gaps.min(), 0) + 1
        shared = np.minimum(ends, self._ends[near]) - np.maximum(starts, self._starts[near])
        inside = np.maximum(shared, 0) / np.maximum(ends - starts, 1e-9)
        by_turn = (1 - _NEARNESS) * inside + _NEARNESS / (1 + np.maximum(-shared, 0))
        present, columns = np.unique(self._numbers[near], return_inverse=True)
        scores = np.zeros((len(sentence), len(present)))
        np.maximum.at(scores.T, columns, by_turn.T)

        costs = np.where(starts[1:] - ends[:-1] >= _PAUSE, _CHANGE_COST_AT_PAUSE, _CHANGE_COST)
        for word, (cost,) in enumerate(costs):  # Viterbi; each row becomes the best total so far
            scores[word + 1] += np.maximum(scores[word], scores[word].max() - cost)
        path = [int(scores[-1].argmax())]
        for totals, (cost,) in zip(scores[-2::-1], costs[::-1], strict=True):
            stays = totals[path[-1]] >= totals.max() - cost
            path.append(path[-1] if stays else int(totals.argmax()))
        return [self._speakers[present[column]] for column in reversed(path)]
