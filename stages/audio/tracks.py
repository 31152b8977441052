"""Which of a file's audio tracks is read."""

from collections.abc import Callable, Iterable

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition

from tapemill.configs.errors import RecordingError
from tapemill.configs.languages import language_code
from tapemill.stages.audio.levels import Loudness, Meter
from tapemill.stages.audio.timeline import Sound

# In dB from full scale, for a track's loud parts.
SURELY_LIVE = -35.0  # even if it is steady
FAINTEST_LIVE = -60.0  # if it rises and falls

_ASIDE = Disposition.comment | Disposition.visual_impaired | Disposition.karaoke


def candidates(container: InputContainer, track: int | str | None) -> list[int]:
    """The numbers of the tracks that would do, the one that a player would take first."""
    streams = container.streams.audio
    if not streams:
        raise RecordingError("The file has no audio stream. Leave it out of the inputs.")
    tags = [stream.language or "und" for stream in streams]
    chosen = [
        number
        for number, tag in enumerate(tags)
        if track in (None, number)
        or (isinstance(track, str) and (tags == ["und"] or _language(tag) == track))
    ]
    if not chosen:
        listed = ", ".join(f"{number} ({tag})" for number, tag in enumerate(tags))
        raise RecordingError(f"The file has no audio track {track}. Give --track one of {listed}.")
    if not (usable := [number for number in chosen if streams[number].codec_context is not None]):
        raise RecordingError("The audio's codec is not supported. Convert the file to FLAC.")
    return sorted(usable, key=lambda number: _rank(streams[number]))


def first_live(numbers: list[int], listen: Callable[[int], Iterable[Sound]]) -> int:
    """Failing a live one, the loudest that holds more than steady noise, or else the first."""
    faint = {}
    for number in numbers:
        found = _loudness(listen(number))
        if _live(found):
            return number
        if found and found.varies:
            faint[number] = found.loud
    return max(faint, key=faint.__getitem__, default=numbers[0])


def _rank(stream: av.AudioStream) -> tuple[bool, bool]:
    return bool(stream.disposition & _ASIDE), not stream.disposition & Disposition.default


def _language(tag: str) -> str | None:
    try:
        return language_code(tag)
    except ValueError:
        return None


def _live(found: Loudness | None) -> bool:
    return found is not None and found.loud > (FAINTEST_LIVE if found.varies else SURELY_LIVE)


def _loudness(sounds: Iterable[Sound]) -> Loudness | None:
    """Listens only until the track proves live."""
    meters: list[Meter] = []
    seconds, due = 0.0, 2.0
    for sound in sounds:
        meters = meters or [Meter(sound.rate) for _ in sound.samples.T]
        for meter, channel in zip(meters, sound.samples.T, strict=False):
            meter.add(np.nan_to_num(channel))
        if (seconds := seconds + sound.seconds) > due:
            due *= 1.5
            if _live(found := _loudest(meters)):
                return found
    return _loudest(meters)


def _loudest(meters: list[Meter]) -> Loudness | None:
    found = filter(None, (meter.loudness() for meter in meters))
    return max(found, key=lambda each: (_live(each), each.varies, each.loud), default=None)
