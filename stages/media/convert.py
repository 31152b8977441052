"""Mixes sound of any rate and channel count to 16 kHz mono, and takes its measure."""

from collections.abc import Iterable

import numpy as np
import soxr
from numpy.typing import NDArray

from tapemill.configs.errors import RecordingError
from tapemill.stages.media.protocol import MediaInfo, Sink
from tapemill.stages.media.timeline import Silence, Sound

RATE = 16000
BLOCK = 1 << 16  # samples
RATES = range(1000, 6_144_001)  # beyond these a header is corrupt, and resampling exhausts memory
LOUDEST = 2.0**31  # keeps sums of garbage in a float file finite


def convert(pieces: Iterable[Sound | Silence], sink: Sink, channel: int | None = None) -> MediaInfo:
    first: tuple[str, int, int] | None = None
    damaged: list[tuple[int, int]] = []
    count = 0

    def emit(samples: NDArray[np.float32]) -> None:
        nonlocal count
        count += len(samples)
        for start in range(0, len(samples), BLOCK):
            sink(samples[start : start + BLOCK])

    resampler = _Resampler(emit, channel)
    for piece in pieces:
        if isinstance(piece, Sound):
            first = first or (piece.codec, piece.rate, piece.samples.shape[1])
            if channel and channel >= first[2]:
                raise RecordingError(
                    f"The file has no channel {channel}. "
                    f"Give --channels one below {first[2]}, or mix."
                )
            resampler.add(piece)
        else:
            resampler.finish()
            start = count
            emit(np.broadcast_to(np.float32(0), round(piece.seconds * RATE)))
            if piece.damaged and count > start:
                damaged.append((start, count))
    resampler.finish()
    if first is None or not count:
        raise RecordingError("The file holds no samples that can be decoded. Check that it plays.")
    return MediaInfo(*first, samples=count, damaged=tuple(damaged))


def mix(samples: NDArray[np.float32], channel: int | None) -> NDArray[np.float32]:
    """[frames, channels] to [frames]. The one place that decides what each channel counts for."""
    if channel is not None:  # where a file goes on with fewer channels, its last stands in
        return np.ascontiguousarray(samples[:, min(channel, samples.shape[1] - 1)])
    mono: NDArray[np.float32] = samples.mean(axis=1, dtype=np.float32)
    return mono


class _Resampler:
    """Gathers a packet's few samples into blocks, and starts afresh when the format changes."""

    def __init__(self, sink: Sink, channel: int | None) -> None:
        self._sink, self._channel = sink, channel
        self._format: tuple[int, int] | None = None  # rate, channels
        self._stream: soxr.ResampleStream | None = None
        self._held: list[NDArray[np.float32]] = []
        self._frames = 0

    def add(self, sound: Sound) -> None:
        if (sound.rate, sound.samples.shape[1]) != self._format:
            if sound.rate not in RATES:
                raise RecordingError(
                    f"The file claims a sample rate of {sound.rate} Hz. Repair its header."
                )
            self.finish()
            self._format = sound.rate, sound.samples.shape[1]
            self._stream = None if sound.rate == RATE else soxr.ResampleStream(sound.rate, RATE, 1)
        elif self._frames >= BLOCK:
            self._release(last=False)
        self._held.append(sound.samples)
        self._frames += len(sound.samples)

    def finish(self) -> None:
        if self._held:
            self._release(last=True)
        self._format = None

    def _release(self, last: bool) -> None:
        samples = np.concatenate(self._held)
        self._held, self._frames = [], 0
        samples[~np.isfinite(samples)] = 0
        mono = mix(samples.clip(-LOUDEST, LOUDEST), self._channel)
        self._sink(self._stream.resample_chunk(mono, last) if self._stream else mono)
