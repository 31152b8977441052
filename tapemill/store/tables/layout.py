"""Lays a part's new rows out around its old ones, so that replacing it breaks no reader.

DuckDB reads a file's footer, closes the file, and opens it again for the rows. If a rename falls
between the two, it looks in the new file at the old places. So the new file keeps the old rows'
bytes where they were, and its own footer leads past them. Parquet allows such gaps.
"""

from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

GRACE_SECONDS = 1.0  # rows that were current this recently are kept too
_START = 4  # after the magic number
_SLACK = 1 << 20  # bytes that quick commits may pile up, over four times the rows' own


def arrange(rows: pa.Table, old_file: Path, now: float | None) -> bytearray:
    """Returns the bytes of the file that is to replace `old_file`, which need not exist.

    `now` is the time by the file system's own clock. Without it, only the old file's current rows
    are kept, however recently it was written.
    """
    new = _serialise(rows, padding=0)
    old = old_file.read_bytes() if old_file.exists() else b""
    if not old or not (metadata := pq.read_metadata(pa.BufferReader(old))).num_rows:
        return new
    start, end = extent(metadata)
    recent = now is not None and 0 <= now - old_file.stat().st_mtime < GRACE_SECONDS
    if recent and len(old) < 4 * len(new) + _SLACK:
        start, end = _START, _footer(old)
    if new[start:end] == old[start:end]:
        return new
    size = _footer(new)
    if size <= start:
        new[size:size] = bytes(end - size)
    else:  # far enough in that the same rows will fit before themselves, once the part is compacted
        new = _serialise(rows, padding=max(end, size) - _START)
    new[start:end] = old[start:end]
    return new


def without_gaps(rows: pa.Table) -> bytes:
    """Returns a plain Parquet file. The same rows always give the same bytes."""
    return bytes(_serialise(rows.combine_chunks(), padding=0))


def has_gaps(metadata: pq.FileMetaData, size: int) -> bool:
    return extent(metadata) != (_START, size - 8 - metadata.serialized_size)


def extent(metadata: pq.FileMetaData) -> tuple[int, int]:
    """Returns the byte offsets at which the current rows start and end."""
    groups = (metadata.row_group(number) for number in range(metadata.num_row_groups))
    chunks = [group.column(number) for group in groups for number in range(group.num_columns)]
    if not chunks:
        return _START, _START
    starts = [chunk.dictionary_page_offset or chunk.data_page_offset for chunk in chunks]
    return starts[0], starts[-1] + chunks[-1].total_compressed_size


def _footer(file: bytes | bytearray) -> int:
    return len(file) - 8 - int.from_bytes(file[-8:-4], "little")


def _serialise(rows: pa.Table, padding: int) -> bytearray:
    buffer = pa.BufferOutputStream()
    # Packing vectors of floats gains little, and would make reading them several times as slow.
    is_plain = {
        f"{each.name}.list.element" if pa.types.is_list(each.type) else each.name: each.type
        == pa.list_(pa.float32())
        for each in rows.schema
    }
    packing: dict[str, object] = {"compression": "zstd"}
    if any(is_plain.values()):
        packed = [name for name, plain in is_plain.items() if not plain]
        packing = {"compression": dict.fromkeys(packed, "zstd"), "use_dictionary": packed}
    with pq.ParquetWriter(buffer, rows.schema, write_page_checksum=True, **packing) as writer:
        buffer.write(bytes(padding))  # the writer asks the buffer where it is
        if len(rows):
            writer.write_table(rows)
    return bytearray(buffer.getvalue())
