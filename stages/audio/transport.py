"""Finds where the audio of an MPEG transport stream moves to another PID or codec."""

import zlib
from collections.abc import Callable, Iterator

import numpy as np

from tapemill.stages.audio.source import ByteSource

_SYNC = 0x47
_PACKET = 188
_STRIDES = (188, 192, 204)  # plain, with Blu-ray's time code, and with error correction
_IN_A_ROW = 5  # sync bytes that show where packets start
_CHUNK = 1 << 20
_PAT, _PMT = 0, 2  # table ids
# MPEG audio, AAC, the private type that DVB gives AC-3, and those of ATSC and Blu-ray.
_AUDIO_TYPES = frozenset({0x03, 0x04, 0x06, 0x0F, 0x11, 0x1C, *range(0x80, 0x88)})
_NOT_AUDIO = frozenset({0x56, 0x59})  # the descriptors of teletext and subtitles
_MIRRORED = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


def audio_changes(source: ByteSource, heartbeat: Callable[[], None]) -> Iterator[int]:
    """Yields the offset of each new set of audio streams. Any other kind of file has none."""
    head = source.read_at(0, (_IN_A_ROW + 1) * max(_STRIDES))
    if not (stride := next((each for each in _STRIDES if 0 <= _sync(head, each) < each), 0)):
        return
    current: dict[int, frozenset[tuple[int, int]]] = {}  # by programme
    latest_pat = 0
    for offset, section in _sections(source, stride, heartbeat):
        if section[0] == _PAT:
            latest_pat = offset - (4 if stride == 192 else 0)
        elif (streams := _audio_streams(section)) is not None:
            before = current.setdefault(programme := int.from_bytes(section[3:5]), streams)
            if streams and not (before and before <= streams) and latest_pat > 0:
                yield latest_pat
                current, latest_pat = {programme: streams}, 0


def _sync(data: bytes, stride: int) -> int:
    """Returns where the first run of packets starts, or -1."""
    at = -1
    while (at := data.find(_SYNC, at + 1)) >= 0:
        if data[at : at + _IN_A_ROW * stride : stride] == bytes([_SYNC] * _IN_A_ROW):
            break
    return at


def _sections(
    source: ByteSource, stride: int, heartbeat: Callable[[], None]
) -> Iterator[tuple[int, bytes]]:
    """Yields the offset and the content of each packet that starts a programme table."""
    position = 0
    while len(data := source.read_at(position, _CHUNK)) >= _IN_A_ROW * stride:
        heartbeat()
        if (first := _sync(data, stride)) < 0:
            position += len(data)
            continue
        starts = np.arange(first, len(data) - _PACKET + 1, stride)
        values = np.frombuffer(data, np.uint8)
        starts = starts[np.logical_and.accumulate(values[starts] == _SYNC)]
        # These begin a payload, and have neither an error nor an adaptation field.
        plain = (values[starts + 1] & 0xC0 == 0x40) & (values[starts + 3] & 0x30 == 0x10)
        table = np.isin(values[starts + 5], (_PAT, _PMT)) & (values[starts + 6] & 0xF0 == 0xB0)
        for start in starts[plain & table & (values[starts + 4] == 0)].tolist():
            yield position + start, data[start + 5 : start + _PACKET]
        position += int(starts[-1]) + _PACKET


def _audio_streams(section: bytes) -> frozenset[tuple[int, int]] | None:
    """Returns a programme's audio streams as type and PID, or None if its table is damaged."""
    end = 3 + (int.from_bytes(section[1:3]) & 0xFFF)
    if not 16 <= end <= len(section) or _crc(section[:end]):
        return None
    streams, at = set(), 12 + (int.from_bytes(section[10:12]) & 0xFFF)
    while at + 5 <= end - 4:
        size = int.from_bytes(section[at + 3 : at + 5]) & 0xFFF
        if section[at] in _AUDIO_TYPES and not (size and section[at + 5] in _NOT_AUDIO):
            streams.add((section[at], int.from_bytes(section[at + 1 : at + 3]) & 0x1FFF))
        at += 5 + size
    return frozenset(streams)


def _crc(data: bytes) -> int:
    """Returns 0 for a whole table. MPEG's CRC is zlib's with the bits in the other order."""
    return zlib.crc32(data.translate(_MIRRORED)) ^ 0xFFFFFFFF
