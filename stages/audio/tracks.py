"""Chooses which of a file's audio tracks to read."""

from collections.abc import Callable, Iterable, Sequence

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition

from tapemill.configs.errors import RecordingError
from tapemill.configs.languages import language_code
from tapemill.stages.audio.chunks import Floats
from tapemill.stages.audio.levels import FRAMES_PER_SECOND, LevelMeter, Loudness
from tapemill.stages.audio.timeline import DecodedAudio

# The level in dBFS that a track's loud parts must exceed for it to count as audible.
MIN_STEADY_LEVEL = -35.0  # if its level is steady
MIN_DYNAMIC_LEVEL = -60.0  # if its level rises and falls
TONE_SHARE = 0.99  # of a frame's power, within 100 Hz

_SECONDARY = Disposition.comment | Disposition.visual_impaired | Disposition.karaoke


def candidate_tracks(container: InputContainer, track: int | str | None) -> list[int]:
    """Returns the numbers of the tracks that match `track`, in a player's order of preference."""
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


def first_audible(numbers: list[int], decode_track: Callable[[int], Iterable[DecodedAudio]]) -> int:
    """Returns the first track that is clearly audible.

    If none is, it returns the loudest that holds more than steady noise, or else the first. A
    line-up tone does not count.
    """
    faint = {}
    for number in numbers:
        loudness = _measure(decode_track(number))
        if _is_audible(loudness):
            return number
        if loudness and loudness.is_dynamic:
            faint[number] = loudness.loud
    return max(faint, key=faint.__getitem__, default=numbers[0])


def _rank(stream: av.AudioStream) -> tuple[bool, bool]:
    return bool(stream.disposition & _SECONDARY), not stream.disposition & Disposition.default


def _language(tag: str) -> str | None:
    try:
        return language_code(tag)
    except ValueError:
        return None


def _is_audible(loudness: Loudness | None) -> bool:
    if loudness is None:
        return False
    return loudness.loud > (MIN_DYNAMIC_LEVEL if loudness.is_dynamic else MIN_STEADY_LEVEL)


def _measure(blocks: Iterable[DecodedAudio]) -> Loudness | None:
    """Returns the loudness of the track's best channel, decoding only until it proves audible."""
    meters: list[_UntonedMeter] = []
    seconds, next_check = 0.0, 2.0
    for block in blocks:
        meters = meters or [_UntonedMeter(block.rate) for _ in block.samples.T]
        for meter, channel in zip(meters, block.samples.T, strict=False):
            meter.add(np.nan_to_num(channel).clip(-1e10, 1e10))
        if (seconds := seconds + block.seconds) > next_check:
            next_check *= 1.5
            if _is_audible(loudness := _loudest(meters)):
                return loudness
    return _loudest(meters)


class _UntonedMeter(LevelMeter):
    """Leaves out each frame that holds a pure tone, and its neighbours, where the tone starts."""

    def __init__(self, rate: int) -> None:
        super().__init__(rate)
        self._held = np.zeros(self._frame)

    def add(self, samples: Floats) -> None:
        self._held = np.concatenate([self._held, samples])
        if (count := len(self._held) // self._frame) >= FRAMES_PER_SECOND // 2:
            frames = self._held[: count * self._frame].reshape(count, -1)
            self._held = self._held[(count - 2) * self._frame :]
            power = np.abs(np.fft.rfft(frames * np.hanning(self._frame))) ** 2
            around = abs(np.arange(power.shape[1]) - power.argmax(axis=1, keepdims=True)) <= 2
            tonal = (power * around).sum(axis=1) > TONE_SHARE * power.sum(axis=1)
            kept = frames[1:-1][~(tonal[:-2] | tonal[1:-1] | tonal[2:])]
            super().add(kept.ravel().astype(np.float32))


def _loudest(meters: Sequence[LevelMeter]) -> Loudness | None:
    levels = filter(None, (meter.loudness() for meter in meters))
    return max(
        levels, key=lambda each: (_is_audible(each), each.is_dynamic, each.loud), default=None
    )
