import errno

import pytest

from tapemill.configs.errors import RunError
from tapemill.store.tables import buffer, folder
from tapemill.store.tables.buffer import CommitBuffer
from tapemill.store.tables.folder import OutputFolder
from tests.servers import eventually
from tests.store.tables.test_folder import query, transcript


def texts(out):
    return dict(query(out, "recordings", "path, text"))


@pytest.fixture
def output(tmp_path, monkeypatch):
    """A folder with a, b and c in one part, and d, e and f in the next."""
    monkeypatch.setattr(folder, "PART_RECORDINGS", 3)
    with OutputFolder(tmp_path) as opened:
        opened.commit([transcript(path, "old") for path in "abcdef"])
        yield opened


def add_each(output, paths):
    """Returns the paths in each commit that adding them one by one makes."""
    made = []

    def commit(transcripts):
        output.commit(transcripts)
        made.append(transcripts)

    with CommitBuffer(output, paths, commit) as gathering:
        for path in paths:
            gathering.add([transcript(path, "new")])
    return [[each.recording.path for each in commit] for commit in made if commit]


def test_a_part_is_written_once_when_its_last_recording_has_come(output):
    assert add_each(output, "adbec") == [["d", "e"], ["a", "b", "c"]]
    assert texts(output.path) == dict.fromkeys("abcde", "new") | {"f": "old"}


def test_new_recordings_are_committed_whenever_they_double_their_part(tmp_path):
    with OutputFolder(tmp_path) as empty:
        assert list(map(len, add_each(empty, list(map(str, range(20)))))) == [1, 1, 2, 4, 8, 4]


def test_held_rows_can_be_read_and_are_committed_in_time_while_the_run_is_busy(output, monkeypatch):
    monkeypatch.setattr(buffer, "HOLD_SECONDS", 1)
    with CommitBuffer(output, "ab", output.commit) as gathering:
        gathering.add([held := transcript("a", "new", key="k2")])
        assert gathering.entries["a"].result_key == "k2"
        assert gathering.transcripts({"a", "b"}) == {"a": held, "b": transcript("b", "old")}
        assert eventually(lambda: texts(output.path)["a"] == "new", seconds=30)


def test_an_interrupted_run_commits_what_it_holds(output):
    def interrupted():
        with CommitBuffer(output, "ab", output.commit) as gathering:
            gathering.add([transcript("a", "new")])
            assert texts(output.path)["a"] == "old"
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert texts(output.path)["a"] == "new"


def test_a_commit_that_fails_in_the_background_stops_the_run(output, monkeypatch):
    def no_room(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    def run():
        with CommitBuffer(output, "ab", output.commit) as gathering:
            gathering.add([transcript("a", "new")])
            eventually(lambda: gathering.add([]), seconds=30)

    monkeypatch.setattr(buffer, "HOLD_SECONDS", 0.05)
    monkeypatch.setattr("os.fsync", no_room)
    with pytest.raises(RunError, match="No space left"):
        run()
    assert texts(output.path)["a"] == "old"
