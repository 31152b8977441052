"""Splits chained Ogg, because FFmpeg stops at a link whose rate, channels or codec differ."""

from collections.abc import Iterator

from tapemill.stages.audio.source import ByteSource

FIRST_PAGE = b"OggS\x00\x02"  # capture pattern, version, the flag that begins a stream
PAGE_HEADER = 27  # bytes; the last one counts the segment sizes that follow
CHUNK = 1 << 20


def split_chain(source: ByteSource) -> Iterator[ByteSource]:
    """Yields the links of a chained Ogg file. Any other file is one link."""
    start = page_end = 0
    if source.read_at(0, 4) == b"OggS":
        for page in _first_pages(source):
            if page > page_end:  # the first pages of multiplexed streams are adjacent
                yield source.part(start, page)
                start = page
            count = sum(source.read_at(page + PAGE_HEADER - 1, 1))
            page_end = page + PAGE_HEADER + count + sum(source.read_at(page + PAGE_HEADER, count))
    yield source.part(start, source.size)


def _first_pages(source: ByteSource) -> Iterator[int]:
    for offset in range(0, source.size, CHUNK):
        chunk = source.read_at(offset, CHUNK + len(FIRST_PAGE) - 1)
        at = -1
        while (at := chunk.find(FIRST_PAGE, at + 1)) >= 0:
            yield offset + at
