"""The `attribute` stage gives each word the speaker whose turn it falls in.

The turns come from diarization or from an RTTM file. A sentence is not chopped for one word.
"""

import itertools
import logging
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from tapemill.formatting import pluralise
from tapemill.inputs.paths import printable
from tapemill.runtime.context import RunContext
from tapemill.stages.audio.stage import AUDIO, all_channels
from tapemill.stages.speakers.clustering import SPEAKERS
from tapemill.stages.transcript import TRANSCRIPT, FinishingStage, TimedText, transcript_of
from tapemill.text.turns import Turn, join_turns
from tapemill.text.words import Segment
from tapemill.types import SAMPLE_RATE, Recording, Span

log = logging.getLogger(__name__)

# A word that lies in a speaker's turn counts 1 for them. So a change of speaker within a sentence
# needs two words at its start or end, or three in its middle. Next to a pause it needs fewer.
_CHANGE_COST, _CHANGE_COST_AT_PAUSE = 1.1, 0.6
_PAUSE = 0.5  # seconds
_NEARNESS = 0.2  # what a turn counts for a word that it only touches; it halves at a second away


class AttributeStage(FinishingStage[TimedText]):
    needs = (AUDIO, TRANSCRIPT, SPEAKERS)

    def finish(self, context: RunContext, recording: Recording) -> TimedText:
        channels = [each.channel or 0 for each in all_channels(context, recording)]
        if context.settings_of(recording).speakers.diarize:
            # A turn goes on through its speaker's short pauses, in which another may answer.
            found = context.get(SPEAKERS, recording)
            turns, spoken = found.turns, list(found.stretches)
        else:
            turns = spoken = _rttm_turns(context, recording, channels)

        def attributed(channel: int, segments: Sequence[Segment]) -> Sequence[Segment]:
            own = [turn for turn in spoken if turn.channel == channel]
            return list(Attribution(own).split(segments)) if own else segments

        text = transcript_of(context, recording).with_segments(attributed)
        return replace(text, turns=tuple(turns))


ATTRIBUTE = AttributeStage()


def check_rttm_files(context: RunContext, recordings: Iterable[Recording]) -> None:
    """Refuses a bad line before any work, and not when its recording is exported."""
    for recording in recordings:
        if file := context.settings_of(recording).speakers.rttm:
            file.turns()


def _rttm_turns(context: RunContext, recording: Recording, channels: Sequence[int]) -> list[Turn]:
    """Returns the turns of an RTTM file, if there is one, within the recording's length."""
    settings, seconds = context.settings_of(recording), AUDIO.seconds(context, recording)
    read = settings.speakers.rttm.turns() if settings.speakers.rttm else []
    if late := [turn for turn in read if turn.start >= seconds]:
        log.warning(
            "The RTTM file of %s has %s after its end. Is it the right file?",
            printable(recording.source),
            pluralise(len(late), "turn"),
        )
    if len(channels) == 1:  # a mix holds every channel's speakers, and so may a channel
        own = [turn for turn in read if turn.channel == settings.audio.channels] or read
        read = [turn._replace(channel=channels[0]) for turn in own]
    kept = (
        Turn(turn.start, min(turn.end, seconds), turn.channel, turn.speaker)
        for turn in read
        if turn.channel in channels and turn.start < min(turn.end, seconds)
    )
    return join_turns(kept, longest_pause=0)


class Attribution:
    """Finds speakers among one channel's turns, of which there must be at least one."""

    def __init__(self, turns: Sequence[Turn]) -> None:
        self._speakers = list(dict.fromkeys(turn.speaker for turn in turns))
        numbers = {speaker: number for number, speaker in enumerate(self._speakers)}
        self._numbers = np.array([numbers[turn.speaker] for turn in turns])
        self._starts, self._ends = np.array([(turn.start, turn.end) for turn in turns]).T

    def split(self, segments: Iterable[Segment]) -> Iterator[Segment]:
        """Yields the segments with their speakers, cut wherever the speaker changes."""
        for segment in segments:
            first, speakers = 0, self([(word.start, word.end) for word in segment.words])
            for speaker, own in itertools.groupby(speakers):
                last = first + len(list(own))
                yield segment.cut(slice(first, last)).spoken_by(speaker)
                first = last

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
