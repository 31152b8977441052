"""Converts audio of any rate and channel count to 16 kHz mono, and measures its level."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Protocol

import numpy as np
import soxr

from tapemill.configs.errors import RecordingError
from tapemill.stages.audio.chunks import RATE, Chunk, Floats, chunks
from tapemill.stages.audio.leakage import LeakCanceller
from tapemill.stages.audio.levels import ClippingDetector, LevelMeter
from tapemill.stages.audio.protocol import AudioSelection, MediaInfo, Sink
from tapemill.stages.audio.stereo import StereoMixer
from tapemill.stages.audio.surround import SurroundMixer
from tapemill.stages.audio.timeline import DecodedAudio, Silence
from tapemill.stages.audio.wild import WildSamples

BLOCK = 1 << 16  # samples
RATES = range(1000, 6_144_001)  # beyond these a header is corrupt, and resampling exhausts memory

_StreamFormat = tuple[int, int, tuple[str, ...]]  # rate, channels, layout


class _Mixer(Protocol):
    """Reduces several channels to one."""

    margin: int

    @property
    def flags(self) -> set[str]: ...

    def __call__(self, chunk: Chunk) -> Floats: ...


def convert(
    timeline: Iterable[DecodedAudio | Silence], sink: Sink, choice: AudioSelection, flags: set[str]
) -> MediaInfo:
    """Sends the converted samples to `sink`, and returns what was learnt about the recording.

    `flags` is read only after `timeline` is exhausted, so the decoder can still add to it.
    """
    first: tuple[str, int, int] | None = None
    damaged: list[tuple[int, int]] = []
    count = 0
    converter, meter = _Converter(choice), LevelMeter(RATE)

    def emit(samples: Floats) -> None:
        nonlocal count
        count += len(samples)
        for start in range(0, len(samples), BLOCK):
            sink(samples[start : start + BLOCK])

    for _, run in itertools.groupby(timeline, _format):
        whole = itertools.chain([item := next(run)], run)  # noqa: B031 (one is put back)
        if isinstance(item, DecodedAudio):
            first = first or (item.codec, item.rate, item.samples.shape[1])
            _check_format(item, choice.channel, first[2])
            for samples in converter.run(
                item, (each for each in whole if isinstance(each, DecodedAudio))
            ):
                meter.add(samples)
                emit(samples)
        else:
            for silence in (each for each in whole if isinstance(each, Silence)):
                start = count
                emit(np.broadcast_to(np.float32(0), round(silence.seconds * RATE)))
                if silence.damaged and count > start:
                    damaged.append((start, count))
    if first is None or not count:
        raise RecordingError("The file holds no samples that can be decoded. Check that it plays.")
    offset, gain = meter.correction()
    if "leakage" in converter.flags:  # do not amplify a leak's residual as if it were speech
        gain = min(gain, converter.raw_meter.correction()[1])
    levels = {"very_quiet": gain > 1, "very_loud": gain < 1, "dc_offset": offset != 0}
    found = flags | converter.flags | {flag for flag, holds in levels.items() if holds}
    return MediaInfo(*first, count, tuple(damaged), tuple(sorted(found)), offset, gain)


def _format(item: DecodedAudio | Silence) -> _StreamFormat | None:
    return None if isinstance(item, Silence) else (item.rate, item.samples.shape[1], item.layout)


def _check_format(audio: DecodedAudio, channel: int | None, channels: int) -> None:
    if channel and channel >= channels:
        raise RecordingError(
            f"The file has no channel {channel}. Give --channels a number below {channels}, or mix."
        )
    if audio.rate not in RATES:
        raise RecordingError(
            f"The file claims a sample rate of {audio.rate} Hz. Repair its header."
        )


class _Converter:
    """Mixes and resamples. Each layout's mixer keeps its state across changes of format."""

    def __init__(self, choice: AudioSelection) -> None:
        self._choice = choice
        self._mixers: dict[tuple[int, tuple[str, ...]], _Mixer] = {}
        self._clipping, self._wild = ClippingDetector(), WildSamples()
        self.raw_meter = LevelMeter(RATE)  # an isolated channel, before leaks are removed

    @property
    def flags(self) -> set[str]:
        found = {flag for mixer in self._mixers.values() for flag in mixer.flags}
        own = {"clipped": self._clipping.is_clipped, "wild_samples": self._wild.found}
        return found | {flag for flag, holds in own.items() if holds}

    def run(self, first: DecodedAudio, decoded: Iterable[DecodedAudio]) -> Iterator[Floats]:
        channels, wanted = first.samples.shape[1], self._choice.channel
        if self._choice.isolated and wanted is not None and wanted >= channels:
            # This part of the file lacks the channel, and the others are transcribed separately.
            blocks = (np.zeros((1, len(each.samples)), np.float32) for each in decoded)
        elif channels == 1 or (wanted is not None and not self._choice.isolated):
            at = min(wanted or 0, channels - 1)  # the last channel replaces a missing one
            blocks = (each.T for each in self._batched(decoded, slice(at, at + 1)))
        else:
            mixer = self._mixer(channels, first.layout)
            arrange = StereoMixer.mid_and_side if isinstance(mixer, StereoMixer) else np.transpose
            blocks = (arrange(each) for each in self._batched(decoded, slice(None)))
            return self._mixed(mixer, _resampled(blocks, first.rate))
        return (each[0] for each in _resampled(blocks, first.rate))

    def _mixed(self, mixer: _Mixer, blocks: Iterable[Floats]) -> Iterator[Floats]:
        for chunk in chunks(blocks, mixer.margin):
            if self._choice.channel is not None:
                self.raw_meter.add(chunk.channel(self._choice.channel))
            yield mixer(chunk)

    def _mixer(self, channels: int, layout: tuple[str, ...]) -> _Mixer:
        mixer: _Mixer
        if self._choice.channel is not None:
            mixer = LeakCanceller(self._choice.channel)
        else:
            mixer = StereoMixer() if channels == 2 else SurroundMixer(channels, layout)
        return self._mixers.setdefault((channels, layout), mixer)

    def _batched(self, decoded: Iterable[DecodedAudio], channels: slice) -> Iterator[Floats]:
        """Joins short packets into blocks [frames, channels] of finite samples."""
        buffered: list[Floats] = []
        frames = 0
        for audio in decoded:
            buffered.append(audio.samples[:, channels])
            frames += len(audio.samples)
            if frames >= BLOCK:
                yield self._sanitised(np.concatenate(buffered))
                buffered, frames = [], 0
        if frames:
            yield self._sanitised(np.concatenate(buffered))

    def _sanitised(self, frames: Floats) -> Floats:
        frames = self._wild.silence(frames)
        self._clipping.add(frames, float(frames.min()), float(frames.max()))
        return frames


def _resampled(blocks: Iterable[Floats], rate: int) -> Iterator[Floats]:
    """Resamples blocks [channels, samples] from `rate` to 16 kHz."""
    if rate == RATE:
        yield from blocks
        return
    streams: list[soxr.ResampleStream] = []
    for block in blocks:
        streams = streams or [soxr.ResampleStream(rate, RATE, 1) for _ in block]
        rows = zip(streams, block, strict=True)
        yield np.stack([stream.resample_chunk(np.ascontiguousarray(row)) for stream, row in rows])
    if streams:
        yield np.stack([each.resample_chunk(np.zeros(0, np.float32), True) for each in streams])
