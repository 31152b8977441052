"""Compares the size that a WAV or AIFF header gives its samples with the size of the file."""

import struct
from dataclasses import dataclass

from tapemill.stages.audio.source import ByteSource

MAX_CHUNKS = 1000  # before the samples
SLACK = 4096  # bytes; writers miscount by a header or a block
PLACEHOLDERS = 0x7F00_0000, 2**31, 2**32  # a writer that cannot seek gives about these sizes
TRAILERS = (b"ID3", b"TAG", b"APETAGEX")


@dataclass(frozen=True)
class HeaderCheck:
    truncated: bool = False  # the header promises more than there is
    unfinished: bool = False  # samples go on past the size in the header


def check_header(source: ByteSource) -> HeaderCheck:
    magic = source.read_at(0, 4)
    chunk = struct.Struct(">4sI" if magic in (b"RIFX", b"FORM") else "<4sI")
    if magic not in (b"RIFF", b"RIFX", b"RF64", b"FORM"):
        return HeaderCheck()
    position, long_size = 12, None
    for _ in range(MAX_CHUNKS):
        if len(header := source.read_at(position, chunk.size)) < chunk.size:
            break
        name, size = chunk.unpack(header)
        position += chunk.size
        if name == b"ds64":
            long_size = int.from_bytes(source.read_at(position + 8, 8), "little")
        elif name in (b"data", b"SSND"):
            placeholder = long_size is None and any(
                abs(size - each) < 2**16 for each in PLACEHOLDERS
            )
            size = size if long_size is None else long_size
            end = position + size
            if end > source.size + SLACK:
                return HeaderCheck(truncated=not placeholder)
            more = end + SLACK < source.size and name == b"data"
            return HeaderCheck(unfinished=more and _has_samples_at(source, end, chunk))
        position += size + size % 2
    return HeaderCheck()


def _has_samples_at(source: ByteSource, position: int, chunk: struct.Struct) -> bool:
    """Returns whether samples follow, rather than metadata or a recorder's preallocated zeros."""
    for start in (position, position + 1):  # not all writers pad an odd size
        header = source.read_at(start, chunk.size)
        name, size = chunk.unpack(header)
        named = all(32 <= byte < 127 for byte in name) and size <= source.size - start
        if header.startswith(TRAILERS) or (named and name != b"RIFF"):
            return False
    return any(source.read_at(position, 1 << 20))
