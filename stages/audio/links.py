"""Splits a file into the parts that FFmpeg must open one by one, as it would stop between them."""

import itertools
from collections.abc import Callable, Iterator

from tapemill.stages.audio.source import ByteSource
from tapemill.stages.audio.transport import audio_changes

FIRST_PAGE = b"OggS\x00\x02"  # capture pattern, version, the flag that begins a stream
PAGE_HEADER = 27  # bytes; the last one counts the segment sizes that follow
CHUNK = 1 << 20


def split_chain(source: ByteSource, heartbeat: Callable[[], None]) -> Iterator[ByteSource]:
    """Yields the links of chained Ogg, joined MP4s or a transport stream. Most files are one."""
    head = source.read_at(0, 8)
    if head.startswith(b"OggS"):
        cuts = _ogg_links(source)
    else:
        cuts = _joined_mp4s(source) if head[4:] == b"ftyp" else audio_changes(source, heartbeat)
    for start, end in itertools.pairwise(itertools.chain([0], cuts, [source.size])):
        yield source.part(start, end)


def _joined_mp4s(source: ByteSource) -> Iterator[int]:
    """Yields the offset of each `ftyp` box that follows a whole movie."""
    position, seen = 0, set[bytes]()
    while len(header := source.read_at(position, 16)) >= 8:
        size, kind = int.from_bytes(header[:4]), header[4:8]
        if kind == b"ftyp" and seen >= {b"moov", b"mdat"}:
            yield position
            seen.clear()
        seen.add(kind)
        if (size := int.from_bytes(header[8:]) if size == 1 else size) < 8:
            return
        position += size


def _ogg_links(source: ByteSource) -> Iterator[int]:
    page_end = 0
    for page in _first_pages(source):
        if page > page_end:  # the first pages of multiplexed streams are adjacent
            yield page
        count = sum(source.read_at(page + PAGE_HEADER - 1, 1))
        page_end = page + PAGE_HEADER + count + sum(source.read_at(page + PAGE_HEADER, count))


def _first_pages(source: ByteSource) -> Iterator[int]:
    for offset in range(0, source.size, CHUNK):
        chunk = source.read_at(offset, CHUNK + len(FIRST_PAGE) - 1)
        at = -1
        while (at := chunk.find(FIRST_PAGE, at + 1)) >= 0:
            yield offset + at
