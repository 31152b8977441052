"""The messages between a reader and its child process. Each is a header and a payload."""

import json
import struct
from collections.abc import Callable
from dataclasses import asdict, dataclass
from enum import IntEnum
from typing import IO, Self

import numpy as np
from numpy.typing import NDArray

Sink = Callable[[NDArray[np.float32]], None]

HEADER = struct.Struct("<BI")  # message type, size of the payload


class MessageType(IntEnum):
    READY = 0
    REQUEST = 1  # JSON: a path, and an AudioSelection to decode it, or "hash" or "probe"
    SAMPLES = 2  # an empty one is a heartbeat
    INFO = 3
    RECORDING_ERROR = 4
    SOURCE_ERROR = 5
    ANSWER = 6  # to "hash" or "probe"


@dataclass(frozen=True)
class AudioSelection:
    """Selects the track and the channel to decode."""

    track: int | str | None = None  # its number among the audio tracks, or its language
    channel: int | None = None  # None is the mix; if the track is "all", it counts tracks
    isolated: bool = False  # remove what the other channels leak into this one


@dataclass(frozen=True)
class MediaInfo:
    """What decoding found. `codec`, `sample_rate` and `channels` are those at the file's start."""

    codec: str
    sample_rate: int
    channels: int
    samples: int  # at 16 kHz
    damaged: tuple[tuple[int, int], ...]  # sample ranges that could not be decoded, now silence
    flags: tuple[str, ...] = ()  # what was unusual about the signal
    offset: float = 0.0  # (samples - offset) * gain has a normal level
    gain: float = 1.0

    def to_bytes(self) -> bytes:
        return json.dumps(asdict(self)).encode()

    @classmethod
    def from_bytes(cls, payload: bytes | bytearray) -> Self:
        fields = json.loads(payload)
        tuples = {"damaged": tuple(map(tuple, fields["damaged"])), "flags": tuple(fields["flags"])}
        return cls(**fields | tuples)


def send(pipe: IO[bytes], kind: MessageType, payload: bytes = b"") -> None:
    pipe.write(HEADER.pack(kind, len(payload)) + payload)
    pipe.flush()
