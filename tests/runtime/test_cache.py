import numpy as np
import pytest

from tapemill.configs.errors import RunError
from tapemill.model.whisper.alignment import Alignment
from tapemill.runtime.cache import Cache, Key
from tapemill.runtime.storage import ArrayStorage, RecordStorage
from tapemill.stages.vad.stage import VadResult

RECORD = Alignment((0, 3, 9), (0.25, 1 / 3), (1.5, 6.0, 9.0), (0.5, 0.75, 0.1))
RECORDS = RecordStorage("align", rank=0, record=Alignment)
ARRAYS = ArrayStorage("encode", rank=0, shape=(3, -1))
KEY = Key("ab", "cd")


def test_records_and_matrices_come_back_as_they_went_in(tmp_path):
    cache, matrix = Cache(tmp_path), np.arange(12, dtype=np.float16).reshape(3, 4)
    for record in (RECORD, Alignment((0,), (), (0.0,), (0.0,))):
        RECORDS.write(cache, KEY, record)
        assert RECORDS.read(cache, KEY) == record
    ARRAYS.write(cache, KEY, matrix)
    found = ARRAYS.read(cache, KEY)
    assert (found.dtype, found.tolist()) == (np.float16, matrix.tolist())
    assert RECORDS.read(cache, Key("ab", "ef")) is None


def test_a_record_with_other_fields_is_a_miss(tmp_path):
    RecordStorage("align", rank=0, record=VadResult).write(Cache(tmp_path), KEY, VadResult(()))
    assert RECORDS.read(Cache(tmp_path), KEY) is None


def test_no_flipped_bit_or_truncation_gives_a_wrong_value(tmp_path):
    cache = Cache(tmp_path)
    RECORDS.write(cache, KEY, RECORD)
    file = cache.path("align", KEY)
    whole, found = file.read_bytes(), []
    for at in range(len(whole)):
        for data in (whole[:at], whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :]):
            file.write_bytes(data)
            found.append(RECORDS.read(cache, KEY))
    assert set(found) == {None, RECORD}


def test_an_interrupted_entry_leaves_nothing(tmp_path):
    def interrupted():
        with ARRAYS.block_writer(Cache(tmp_path), KEY, np.float32) as append:
            append(np.ones(9, np.float32))
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_a_stage_to_redo_sees_only_what_this_run_wrote(tmp_path):
    RECORDS.write(Cache(tmp_path, "old"), KEY, RECORD)
    cache = Cache(tmp_path, "new", redo=["align"])
    assert (cache.has("align", KEY), RECORDS.read(cache, KEY)) == (False, None)
    RECORDS.write(cache, KEY, RECORD)
    assert (cache.has("align", KEY), RECORDS.read(cache, KEY)) == (True, RECORD)


def test_a_cache_that_cannot_be_written_stops_the_run(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(RunError, match="give --cache another folder"):
        RECORDS.write(Cache(tmp_path / "file"), KEY, RECORD)
