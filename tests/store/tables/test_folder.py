import errno
import itertools
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from datetime import UTC, datetime

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tapemill.configs.errors import RunError, UsageError
from tapemill.store.tables import folder, parts
from tapemill.store.tables.folder import OutputFolder, RecordingEntry
from tapemill.store.tables.rows import (
    RecordingRow,
    RegionRow,
    RunRow,
    SegmentRow,
    Transcript,
    WordRow,
)
from tapemill.store.tables.schemas import TABLES, find_table

NOON = datetime(2025, 3, 1, 12, tzinfo=UTC)
FIRST = "part-00000.parquet"


def transcript(path, text="one two", key="k1", duration=10.0):
    recording = RecordingRow(
        path=path, result_key=key, source=f"in/{path}", size=100, mtime_ns=2**60 + 1,
        content_hash="c", status="ok", flags=("quiet",), duration=duration, text=text, model="tiny",
        settings="{}", metadata={"show": "news"}, run_id="r", processed_at=NOON,
        tapemill_version="1",
    )  # fmt: skip
    common = {"path": path, "result_key": key, "channel": 0, "start_time": 0.5, "end_time": 2.0}
    segment = SegmentRow(
        **common, segment=0, text=text, language="en", tokens=(7, 51000), avg_logprob=-0.25,
        no_speech_prob=0.0, compression_ratio=1.0, temperature=0.0,
    )  # fmt: skip
    words = tuple(
        WordRow(**common, segment=0, word_index=index, word=word, term=word, probability=0.5)
        for index, word in enumerate(text.split())
    )
    return Transcript(recording, (segment,), words, (RegionRow(**common, kind="speech"),))


def run_row(run_id):
    return RunRow(run_id=run_id, started_at=NOON, stage="mel", computed=3, reused=1, seconds=0.5)


def query(out, table, columns):
    with duckdb.connect() as database:
        sql = f"select {columns} from read_parquet(?, filename=true)"
        return database.execute(sql, [f"{out}/{table}/*.parquet"]).fetchall()


def contents(out):
    files = (file for table in TABLES for file in (out / table.name).iterdir())
    return {file.relative_to(out): pq.read_table(file).to_pylist() for file in files}


def store(out, *args, **keywords):
    with OutputFolder(out) as output:
        output.commit(*args, **keywords)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "results" / "out"


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr(folder, "PART_RECORDINGS", 2)
    monkeypatch.setattr(folder, "PART_RUN_ROWS", 2)


def test_a_new_folder_has_five_empty_tables_that_read(out):
    store(out)
    for table in ("recordings", "segments", "words", "regions", "runs"):
        assert query(out, table, "count(*)") == [(0,)]


def test_duckdb_reads_the_values_that_were_stored(out):
    store(out, [transcript("é.wav")], [run_row("r")])
    assert query(out, "recordings", "path, mtime_ns, flags, metadata, error, processed_at") == [
        ("é.wav", 2**60 + 1, ["quiet"], {"show": "news"}, None, NOON)
    ]
    assert query(out, "segments", "tokens, avg_logprob, flags") == [([7, 51000], -0.25, [])]
    assert query(out, "words", "word_index, word") == [(0, "one"), (1, "two")]
    assert query(out, "regions", "start_time, end_time, kind") == [(0.5, 2.0, "speech")]
    assert query(out, "runs", "stage, computed, tokens") == [("mel", 3, None)]


def test_rows_are_sorted_by_path_and_keep_their_order_within_a_recording(out):
    words = [f"w{number}" for number in range(300, 0, -1)]
    store(out, [transcript(path, " ".join(words)) for path in "ca"])
    store(out, [transcript("b", " ".join(words))])
    assert query(out, "words", "path, word") == list(itertools.product("abc", words))


def test_a_transcript_replaces_every_earlier_row_of_its_path(out):
    store(out, [transcript("a"), transcript("b"), transcript("c")])
    failed = replace(transcript("b").recording, status="failed", retry=True, duration=None)
    store(out, [transcript("a", "lost"), transcript("a", "new", key="k2"), Transcript(failed)])
    assert query(out, "recordings", "status") == [("ok",), ("failed",), ("ok",)]
    assert query(out, "words", "path, word") == [("a", "new"), ("c", "one"), ("c", "two")]
    assert query(out, "regions", "path, result_key") == [("a", "k2"), ("c", "k1")]


def test_entries_follow_commits_and_survive_reopening(out):
    expected = {
        "a": RecordingEntry(
            "a", "in/a", 100, 2**60 + 1, "c", "k1", "ok", False, 10.0, ("quiet",), "r"
        )
    }
    with OutputFolder(out) as output:
        entries = output.entries()
        output.commit([transcript("a")])
        assert entries == expected
    with OutputFolder(out) as output:
        assert output.entries() == expected


def test_touching_changes_only_where_and_when_the_file_was_seen(out):
    store(out, [transcript("a"), transcript("b")])
    expected = contents(out)
    seen = {"source": "moved/b", "size": 5, "mtime_ns": 6}
    with OutputFolder(out) as output:
        entry = output.entries()["b"]._replace(**seen)
        output.commit(moved={"b": entry._replace(result_key="ignored")})
        assert output.entries()["b"] == entry
    expected[(out / "recordings" / FIRST).relative_to(out)][1].update(seen)
    assert contents(out) == expected


@pytest.mark.usefixtures("small_parts")
def test_new_paths_fill_the_last_part_and_old_ones_keep_theirs(out):
    store(out, [transcript(path) for path in "xyz"])
    store(out, [transcript(path, key="k2") for path in "axb"])
    for table in ("recordings", "segments", "regions"):
        assert query(out, table, "filename[-9], path, result_key") == [
            ("0", "x", "k2"), ("0", "y", "k1"), ("1", "a", "k2"), ("1", "z", "k1"), ("2", "b", "k2")
        ]  # fmt: skip


def test_a_part_is_full_at_25_hours(out):
    for path in "abc":
        store(out, [transcript(path, duration=13 * 3600.0)])
    assert query(out, "recordings", "filename[-9], path") == [("0", "a"), ("0", "b"), ("1", "c")]


@pytest.mark.usefixtures("small_parts")
def test_runs_are_appended_in_bounded_parts(out):
    for run_id in "cba":
        store(out, runs=[run_row(run_id)])
    assert query(out, "runs", "filename[-9], run_id") == [("0", "c"), ("0", "b"), ("1", "a")]


@pytest.mark.usefixtures("small_parts")
def test_rows_that_take_each_others_paths_stay_in_their_parts(out):
    store(out, [transcript(path, key=path) for path in "abc"])
    with OutputFolder(out) as output:
        a, c = (output.entries()[path] for path in "ac")
        output.commit(moved={"a": a._replace(path="c"), "c": c._replace(path="b")}, removed=["b"])
        assert [output.part(path) for path in "abc"] == [None, 1, 0]
    for table in ("recordings", "segments", "regions"):
        assert query(out, table, "path, result_key") == [("c", "a"), ("b", "c")]


def test_the_lock_excludes_a_second_run_and_dies_with_its_process(out):
    hold = (
        "import pathlib, sys; from tapemill.store.tables.folder import OutputFolder\n"
        "with OutputFolder(pathlib.Path(sys.argv[1])): print('held', flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", hold, out], **pipes) as holder:
        assert holder.stdout.readline() == b"held\n"
        with pytest.raises(RunError, match="Another run is writing"):
            store(out)
        holder.kill()
        holder.wait()
    store(out, [transcript("a")])
    assert query(out, "recordings", "path") == [("a",)]


@pytest.mark.parametrize("place", ["words", ".tapemill/ready/words"])
def test_a_newer_format_is_refused_and_left_alone(out, place):
    store(out)
    before = contents(out)
    (out / place).mkdir(parents=True, exist_ok=True)
    newer = find_table("words").schema.with_metadata({parts.VERSION_KEY: "99"}).empty_table()
    pq.write_table(newer, out / place / FIRST)
    with pytest.raises(RunError, match=r"format version 99.*Upgrade"):
        store(out, [transcript("a")])
    assert contents(out) == before


@pytest.mark.parametrize("name", ["recordings/a.wav", f"words/{FIRST}", "runs"])
def test_foreign_files_are_refused_and_nothing_is_written(out, name):
    (out / name).parent.mkdir(parents=True)
    pq.write_table(pa.table({"mine": [1]}), out / name)
    before = sorted(out.rglob("*"))
    with pytest.raises(UsageError, match=f"{name} was not written by tapemill"):
        store(out)
    assert sorted(out.rglob("*")) == before


def test_clutter_in_a_table_is_let_be_unless_readers_would_take_it(out):
    store(out)
    (out / "words" / "Thumbs.db").touch()
    store(out, [transcript("a")])
    shutil.copy(out / "words" / FIRST, out / "words" / "copy.parquet")
    with pytest.raises(UsageError, match=r"copy\.parquet was not written"):
        store(out)


@pytest.mark.parametrize("below", ["", "out"])
def test_a_file_cannot_be_the_output(tmp_path, below):
    (tmp_path / "notes").touch()
    with pytest.raises(UsageError, match="notes is a file"):
        store(tmp_path / "notes" / below)


def flip_a_bit(file):
    column = pq.read_metadata(file).row_group(0).column(0)
    content = bytearray(file.read_bytes())
    content[column.data_page_offset - 1] ^= 1  # the last byte of the dictionary of paths
    file.write_bytes(content)


@pytest.mark.usefixtures("small_parts")
@pytest.mark.parametrize("damage", [os.remove, lambda file: os.truncate(file, 99), flip_a_bit])
def test_a_damaged_part_is_named_with_a_way_out_that_works(out, damage):
    store(out, [transcript(path) for path in "abc"])
    damage(out / "words" / FIRST)
    with pytest.raises(RunError, match=f"words/{FIRST} is .* delete {FIRST} from each"):
        store(out, [transcript("a")])
    for table in ("recordings", "regions", "segments", "turns", "words"):
        (out / table / FIRST).unlink(missing_ok=True)
    store(out, [transcript("a")])
    assert query(out, "regions", "path") == [("a",), ("c",)]


def before_each_step(patch, action):
    """Call `action` before every call that changes the disk."""

    def hooked(real):
        return lambda *args, **keywords: (action(), real(*args, **keywords))[1]

    for name in ("mkdir", "fsync", "replace", "rmdir"):
        patch.setattr(os, name, hooked(getattr(os, name)))


def change(output):
    output.commit([transcript("a", "new", key="k2"), transcript("c")], [run_row("r2")])


@pytest.mark.usefixtures("small_parts")
def test_a_kill_at_any_step_of_a_commit_leaves_all_of_it_or_none(out, tmp_path, monkeypatch):
    store(out, [transcript("a"), transcript("b")], [run_row("r1")])
    old = contents(out)
    copies, copying = [], []

    def copy_what_a_kill_would_leave():
        if not copying:
            copying.append(True)
            copies.append(shutil.copytree(out, tmp_path / str(len(copies))))
            copying.clear()

    with OutputFolder(out) as output, monkeypatch.context() as patch:
        before_each_step(patch, copy_what_a_kill_would_leave)
        change(output)
    new = contents(out)

    outcomes = []
    for copy in copies:
        seen = contents(copy)
        assert all(rows in (old.get(file), new[file]) for file, rows in seen.items())
        if any(file.parent.name == "recordings" and seen[file] != old.get(file) for file in seen):
            assert all(seen[file] == new[file] for file in new if file.parent.name != "recordings")
        with OutputFolder(copy) as output:
            outcomes.append([old, new].index(contents(copy)))
            if "c" not in output.entries():
                change(output)
        assert contents(copy) == new
        assert not [path for path in (copy / ".tapemill").iterdir() if path.is_dir()]
    assert outcomes == sorted(outcomes)
    assert min(outcomes.count(0), outcomes.count(1)) > len(new)


def test_a_kill_while_the_folder_is_first_made_is_finished_later(out, monkeypatch):
    real = os.replace

    def interrupt_at_words(source, target):
        if target.parent.name == "words":
            raise KeyboardInterrupt
        real(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", interrupt_at_words)
        with pytest.raises(KeyboardInterrupt):
            store(out)
    store(out)
    assert list(contents(out).values()) == [[]] * 6


def test_a_full_disk_at_any_step_is_explained_and_the_next_commit_works(tmp_path, monkeypatch):
    for step in itertools.count():
        out, steps = tmp_path / str(step), itertools.count(-step)

        def fill_up(steps=steps):
            if next(steps) == 0:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

        with OutputFolder(out) as output:
            with monkeypatch.context() as patch:
                before_each_step(patch, fill_up)
                message = ""
                try:
                    output.commit([transcript("a")])
                except RunError as error:
                    message = str(error)
            if next(steps) <= 0:
                break
            if message:  # `mkdir` excuses any error where the folder exists
                assert message.startswith(f"Cannot write {out}")
                assert "No space left on device. Free some space" in message
            output.commit([transcript("b")])
            stored = [(path,) for path in sorted(output.entries())]
        assert stored in ([("b",)], [("a",), ("b",)])
        assert message or len(stored) == 2
        assert query(out, "recordings", "path") == query(out, "segments", "path") == stored
    assert step > 20
