import threading
from collections import Counter

import pytest

from tapemill.configs.errors import RunError
from tapemill.stages.whisper.encode import ENCODE
from tapemill.threads import raise_if_cancelled
from tests.support import computed, run_directly, table

ONE_AT_A_TIME = {"threads": 2, "language": "en", "settings": {"run.shard_windows": 1}}
PATIENCE = 60


@pytest.mark.unhurried
def test_the_engine_works_while_the_next_files_are_read_and_the_last_are_exported(
    examples, tmp_path
):
    begun, changed = Counter(), threading.Condition()
    # Each waits for a task that a serial run would start only after it.
    awaits = {("encode", 1): ("audio", 2), ("export", 1): ("encode", 2)}

    def before(stage, _):
        with changed:
            begun[stage] += 1
            changed.notify_all()
            other, count = awaits.get((stage, begun[stage]), (stage, 0))
            assert changed.wait_for(lambda: begun[other] >= count, PATIENCE)
            if (stage, begun[stage]) == ("decode", 1):
                assert changed.wait_for(lambda: begun["windows"] >= 2, PATIENCE)

    summary = run_directly(examples, tmp_path / "both", before=before, **ONE_AT_A_TIME)
    serial = run_directly(examples, tmp_path / "one", **ONE_AT_A_TIME | {"threads": 1})
    assert computed(summary) == computed(serial)
    words, serial_words = (table(tmp_path / each / "out", "words") for each in ("both", "one"))
    assert sorted(words, key=str) == sorted(serial_words, key=str)


def test_an_error_in_reading_ahead_keeps_the_recording_before_it(examples, tmp_path):
    failed, reads = threading.Event(), []

    def before(stage, items):
        reads.extend(items if stage == "audio" else [])
        if stage == "audio" and len(reads) == 2:
            failed.set()
            raise RunError("no room")
        assert stage != "encode" or failed.wait(PATIENCE)

    with pytest.raises(RunError, match="no room"):
        run_directly(examples, tmp_path, before=before, **ONE_AT_A_TIME)
    assert [row["path"] for row in table(tmp_path / "out", "recordings")] == [reads[0].path]


def test_a_run_that_stops_cancels_the_shard_in_the_background(examples, tmp_path, monkeypatch):
    encoding, ended = threading.Event(), []

    def endless(_):
        encoding.set()
        try:
            for _ in range(100 * PATIENCE):
                raise_if_cancelled()
                threading.Event().wait(0.01)
        except BaseException:
            ended.append("cancelled")
            raise

    def interrupted(output, recordings):
        if interrupted.calls and encoding.wait(PATIENCE):
            raise KeyboardInterrupt
        interrupted.calls += 1
        return recordings

    interrupted.calls = 0
    monkeypatch.setattr(ENCODE, "compute", lambda _, windows, out: out.map(endless, windows))
    monkeypatch.setattr("tapemill.archive.output.FolderOutput.reuse", interrupted)
    with pytest.raises(KeyboardInterrupt):
        run_directly(examples, tmp_path, **ONE_AT_A_TIME)
    assert ended == ["cancelled"]
