"""Finds a recording's turns and names its speakers, by an RTTM file, diarization or channel."""

import itertools
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from tapemill.configs.settings import Settings
from tapemill.formatting import pluralise
from tapemill.inputs.paths import printable
from tapemill.runtime.context import RunContext
from tapemill.stages.audio import MediaInfo
from tapemill.stages.speakers.clustering import SPEAKERS
from tapemill.stages.whisper.segments import Segment
from tapemill.text.turns import Turn, join_turns
from tapemill.types import SAMPLE_RATE, Recording

log = logging.getLogger(__name__)

TOO_FEW_CHANNELS = "too_few_channels"

Segments = Mapping[int, Sequence[Segment]]  # by channel
_Speaker = tuple[int, str | None]  # a channel, and a label that its turns and words have so far


@dataclass(frozen=True)
class Speakers:
    segments: Segments
    turns: Sequence[Turn]
    flags: frozenset[str]


def check_rttm_files(context: RunContext, recordings: Iterable[Recording]) -> None:
    """Refuses a bad line before any work, and not when its recording is exported."""
    for recording in recordings:
        if file := context.settings_of(recording).speakers.rttm:
            file.turns()


def given_turns(
    context: RunContext, recording: Recording, channels: Sequence[int], seconds: float
) -> list[Turn]:
    """Returns the turns of an RTTM file or of diarization, within the recording's length."""
    settings = context.settings_of(recording)
    if settings.speakers.diarize:
        return list(context.get(SPEAKERS, recording).turns)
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


def name_speakers(
    recording: Recording,
    settings: Settings,
    infos: Mapping[int, MediaInfo],
    segments: Segments,
    turns: Sequence[Turn],
) -> Speakers:
    """Puts final names on words and turns. A channel without turns gets them from its words."""
    channel_names, flags = settings.audio.channel_names, set[str]()
    if len(channel_names) > (distinct := _distinct_channels(infos, segments)):
        log.warning(
            "%s has %s, so %d channel names cannot tell who spoke.%s",
            printable(recording.source),
            "one channel of sound" if distinct == 1 else f"only {distinct} channels of sound",
            len(channel_names),
            "" if settings.speakers.wanted else " --diarize can.",
        )
        channel_names, flags = (), {TOO_FEW_CHANNELS}
    by_turns = settings.speakers.diarize or settings.speakers.rttm is not None
    if not by_turns and not channel_names and (flags or len(segments) < 2):
        return Speakers(segments, (), frozenset(flags))

    covered = {turn.channel for turn in turns}
    rest = {channel: own for channel, own in segments.items() if channel not in covered}
    turns = [*turns, *join_turns(_spoken(rest, settings.align.enabled))]
    # Words decide the order, so that a cough before them does not swap the names.
    firsts = [*sorted(_spoken(segments, False), key=lambda each: each.start), *turns]
    order = list(dict.fromkeys((each.channel, each.speaker) for each in firsts))
    names = dict(zip(order, _names(order, settings, channel_names), strict=True))
    renamed = (replace(turn, speaker=names[turn.channel, turn.speaker]) for turn in turns)
    return Speakers(
        {
            channel: [segment.spoken_by(names[channel, segment.speaker]) for segment in own]
            for channel, own in segments.items()
        },
        join_turns(renamed, longest_pause=0),
        frozenset(flags),
    )


def labelled_speakers(segments: Segments) -> Speakers:
    """Leaves the names that a person gave, and takes the turns from the words."""
    return Speakers(segments, join_turns(_spoken(segments, by_word=True)), frozenset())


def _distinct_channels(infos: Mapping[int, MediaInfo], segments: Segments) -> int:
    """Counts the file's channels, without mere copies, as when mono is saved as stereo."""
    copies = [
        n for n, info in infos.items() if "duplicate_channel" in info.flags and not segments[n]
    ]
    return next(iter(infos.values())).channels - len(copies)


def _spoken(segments: Segments, by_word: bool) -> Iterator[Turn]:
    for channel, own in segments.items():
        for segment in own:
            for words in ([word] for word in segment.words) if by_word else [segment.words]:
                start, end = words[0].start / SAMPLE_RATE, words[-1].end / SAMPLE_RATE
                yield Turn(start, end, channel, segment.speaker)


def _names(
    order: Sequence[_Speaker], settings: Settings, channel_names: Sequence[str]
) -> Iterator[str | None]:
    """Yields each speaker's name: from `speakers.names`, the RTTM file, the channel or a number."""
    chosen, numbers = settings.speakers, itertools.count()
    from_file = {label for _, label in order if chosen.rttm}
    numbered = (name for n in numbers if (name := f"SPEAKER_{n:02}") not in from_file)
    renames: dict[str, str] = {}
    for position, (channel, label) in enumerate(order):
        if chosen.rttm and label:
            name = label
        elif channel < len(channel_names):
            earlier = sum(other == channel for other, _ in order[:position])
            name = f"{channel_names[channel]} {earlier + 1}" if earlier else channel_names[channel]
        elif chosen.diarize or chosen.rttm or chosen.names:
            name = next(numbered)
        else:
            yield None
            continue
        given = chosen.names[len(renames) :][:1]
        yield renames.setdefault(name, given[0] if given else name)
