"""The `speakers` stage clusters a recording's embeddings into speakers, and gives their turns."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from tapemill.model.speakers.clustering import cluster
from tapemill.runtime.context import RunContext
from tapemill.runtime.stage import Results, Stage
from tapemill.runtime.storage import RecordStorage
from tapemill.stages.audio.stage import all_channels
from tapemill.stages.speakers.embeddings import EMBEDDINGS
from tapemill.text.turns import Turn, join_turns
from tapemill.types import SAMPLE_RATE, Recording

_JOINED = 0.05  # seconds between two pieces that were cut from one stretch of speech
_FLICKER = 0.4  # a shorter stretch while another speaker talks is seldom a second voice
_SHORTEST = 0.05  # of any stretch


@dataclass(frozen=True)
class Diarization:
    # Speech without its pauses. A speaker is a number, which means nothing on another channel.
    stretches: tuple[Turn, ...]

    @property
    def turns(self) -> list[Turn]:
        return join_turns(self.stretches)


class SpeakersStage(Stage[Recording, Diarization]):
    name = "speakers"
    version = 1
    unit = Recording
    needs = (EMBEDDINGS,)
    settings = ("speakers.count", "speakers.threshold")
    storage = RecordStorage("speakers", rank=110, record=Diarization)

    def enabled(self, context: RunContext, recording: Recording) -> bool:
        return EMBEDDINGS.enabled(context, recording)

    def select(self, context: RunContext, recording: Recording) -> Sequence[Recording]:
        """Returns the recording whole, as a count of speakers is for all its channels together."""
        return [recording]

    def compute(
        self,
        context: RunContext,
        recordings: Sequence[Recording],
        results: Results[Recording, Diarization],
    ) -> None:
        results.map(partial(_diarize, context), recordings)


SPEAKERS = SpeakersStage()


def _diarize(context: RunContext, recording: Recording) -> Diarization:
    chosen, channels = context.settings_of(recording).speakers, all_channels(context, recording)
    pieces = [context.get(EMBEDDINGS, channel) for channel in channels]
    labels = cluster(pieces, chosen.threshold, chosen.count)
    spoken = (
        Turn(start, end, channel.channel or 0, str(label))
        for channel, own, own_labels in zip(channels, pieces, labels, strict=True)
        for (start, end), label in zip((own.spans / SAMPLE_RATE).tolist(), own_labels, strict=True)
    )
    return Diarization(tuple(_without_flickers(join_turns(spoken, _JOINED))))


def _without_flickers(turns: Sequence[Turn]) -> Iterator[Turn]:
    """Yields the stretches without the very short ones that lie mostly within another."""
    long = [turn for turn in turns if turn.end - turn.start >= _FLICKER]
    starts, ends, channels = np.array([(t.start, t.end, t.channel) for t in long]).reshape(-1, 3).T
    for turn in turns:
        if (seconds := turn.end - turn.start) >= _FLICKER:
            yield turn
        elif seconds >= _SHORTEST:
            middle = (turn.start + turn.end) / 2
            overlapped = (starts < middle) & (ends > middle) & (channels == turn.channel)
            if not overlapped.any():
                yield turn
