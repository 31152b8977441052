"""What passes between the reader and its child: a header, then that many bytes."""

import json
import struct
from collections.abc import Callable
from dataclasses import asdict, dataclass
from enum import IntEnum
from typing import IO, Self

import numpy as np
from numpy.typing import NDArray

Sink = Callable[[NDArray[np.float32]], None]

HEADER = struct.Struct("<BI")  # kind, size of the payload


class MessageType(IntEnum):
    READY = 0
    REQUEST = 1  # JSON: a path, and a choice to decode or null to hash
    SAMPLES = 2
    INFO = 3
    RECORDING_ERROR = 4
    SOURCE_ERROR = 5
    HASH = 6


@dataclass(frozen=True)
class Choice:
    """Which of a file's signals is wanted."""

    track: int | str | None = None  # its number among the audio tracks, or its language
    channel: int | None = None  # None is the mix
    isolated: bool = False  # the channel is to be freed of what the others leak into it


@dataclass(frozen=True)
class MediaInfo:
    """`codec`, `sample_rate` and `channels` are those that the recording starts with."""

    codec: str
    sample_rate: int
    channels: int
    samples: int  # at 16 kHz
    damaged: tuple[tuple[int, int], ...]  # sample ranges that are silent for want of decodable data
    flags: tuple[str, ...] = ()  # what was unusual about the signal
    offset: float = 0.0  # subtracting this and then multiplying by `gain` gives a usual level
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
