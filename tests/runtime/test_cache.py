import numpy as np
import pytest

from tapemill.configs.errors import RunError
from tapemill.model.alignment import Alignment
from tapemill.runtime.cache import Cache

RECORD = Alignment((0, 3, 9), (0.25, 1 / 3), (1.5, 6.0, 9.0), (0.5, 0.75, 0.1))


def test_records_and_matrices_come_back_as_they_went_in(tmp_path):
    cache, matrix = Cache(tmp_path), np.arange(12, dtype=np.float16).reshape(3, 4)
    for record in (RECORD, Alignment((0,), (), (0.0,), (0.0,))):
        cache.write("align", "ab", record)
        assert cache.read("align", "ab", Alignment) == record
    cache.write_matrix("encode", "ab", matrix)
    found = cache.read_matrix("encode", "ab", 3)
    assert (found.dtype, found.tolist()) == (np.float16, matrix.tolist())
    assert cache.read("align", "cd", Alignment) is None


def test_no_flipped_bit_or_truncation_gives_a_wrong_value(tmp_path):
    cache = Cache(tmp_path)
    cache.write("align", "ab", RECORD)
    file = cache.path("align", "ab")
    whole, found = file.read_bytes(), []
    for at in range(len(whole)):
        for data in (whole[:at], whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :]):
            file.write_bytes(data)
            found.append(cache.read("align", "ab", Alignment))
    assert set(found) == {None, RECORD}


def test_an_interrupted_entry_leaves_nothing(tmp_path):
    def interrupted():
        with Cache(tmp_path).block_writer("samples", "ab", np.float32) as append:
            append(np.ones(9, np.float32))
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_a_stage_to_redo_sees_only_what_this_run_wrote(tmp_path):
    Cache(tmp_path, "old").write("align", "ab", RECORD)
    cache = Cache(tmp_path, "new", redo=["align"])
    assert (cache.has("align", "ab"), cache.read("align", "ab", Alignment)) == (False, None)
    cache.write("align", "ab", RECORD)
    assert (cache.has("align", "ab"), cache.read("align", "ab", Alignment)) == (True, RECORD)


def test_a_cache_that_cannot_be_written_stops_the_run(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(RunError, match="give --cache another folder"):
        Cache(tmp_path / "file").write("align", "ab", RECORD)
