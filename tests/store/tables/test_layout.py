import io
import time

import pyarrow as pa
import pyarrow.parquet as pq
from hypothesis import given
from hypothesis import strategies as st

from tapemill.store.tables.layout import arrange, has_gaps


def table(count, salt):
    return pa.table(
        {"word": pa.array([f"{salt}-{number}" for number in range(count)], pa.string())}
    )


@given(st.lists(st.tuples(st.integers(0, 400), st.booleans()), min_size=2, max_size=8))
def test_a_reader_with_the_old_footer_finds_the_old_rows_and_two_tidyings_close_the_gaps(
    tmp_path_factory, commits
):
    file, before = tmp_path_factory.mktemp("layout") / "part.parquet", None
    tables = [(table(count, salt), idle) for salt, (count, idle) in enumerate(commits)]
    for rows, idle in [*tables, *[(tables[-1][0], True)] * 2]:
        file.write_bytes(data := arrange(rows, file, None if idle else time.time()))
        assert pq.read_table(file) == rows
        if before:
            assert pq.ParquetFile(io.BytesIO(data), metadata=before[0]).read() == before[1]
        before = pq.read_metadata(file), rows
    assert not has_gaps(before[0], len(data))
