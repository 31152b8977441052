"""A run is killed, or its disk fills, and nothing is lost."""

import itertools
import shutil
import signal
import subprocess
import sys
import threading

import duckdb
import pytest

from tests.servers import assert_ended
from tests.support import full, rows, run_directly, table

# Dies at the numbered step that changes the output folder, after naming its children.
KILLED = """
import os, pathlib, signal, sys, psutil
folder, countdown = pathlib.Path(sys.argv[1]), int(sys.argv[2])

def audit(event, arguments):
    global countdown
    writes = event in ("os.rename", "shutil.rmtree") or (event == "open" and arguments[1] == "w")
    if writes and f"{folder}/out/" in str(arguments[0]):
        if (countdown := countdown - 1) < 0:
            print(*(child.pid for child in psutil.Process().children(recursive=True)), flush=True)
            os.kill(os.getpid(), signal.SIGKILL)

sys.addaudithook(audit)
if sys.argv[3] == "True":
    import tapemill
    given = {"model": "tiny", "cache": folder / "cache", "prune": True}
    tapemill.run(folder / "archive", folder / "out", **given)
else:
    from tests.support import full, run_directly
    run_directly(folder / "archive", folder, prune=True)
"""


@pytest.mark.parametrize(("through_prefect", "stride"), [(False, 13), *full((False, 1), (True, 5))])
def test_a_kill_at_every_step_of_a_commit_then_a_rerun_gives_a_clean_runs_rows(
    done, through_prefect, stride, request
):
    archive = done / "archive"
    shutil.copy(archive / "1.wav", archive / "0.wav")
    (archive / "5.wav").rename(archive / "6.wav")
    run_directly(archive, done / "clean", cache=done / "cache")
    (done / "out").rename(done / "before")
    readers = []
    for step in itertools.count(0, stride):
        shutil.rmtree(done / "out", ignore_errors=True)
        shutil.copytree(done / "before", done / "out")
        words = [sys.executable, "-c", KILLED, done, str(step), str(through_prefect)]
        killed = subprocess.run(
            words, capture_output=True, text=True, cwd=request.config.rootpath, timeout=300
        )
        if killed.returncode != -signal.SIGKILL:
            break
        children = [int(pid) for pid in killed.stdout.split()]
        readers.append(len(children) - through_prefect)
        assert_ended(children)
        for name, key in (
            ("recordings", "path"),
            ("segments", "segment"),
            ("words", "word_index"),
            ("regions", "start_time"),
        ):
            found = [(row["path"], row[key]) for row in table(done / "out", name)]
            assert len(found) == len(set(found)) >= 6
        assert table(done / "out", "runs")
        run_directly(archive, done, prune=True)
        assert rows(done / "out") == rows(done / "clean/out")
    assert (killed.returncode, killed.stderr) == (0, "")
    assert step >= 20  # two commits of five tables, and more to compact them
    # The audio decoder runs while the files are hashed, and has ended before the last commit.
    assert readers[0] == 1


@pytest.mark.unhurried
def test_a_reader_in_a_loop_never_fails_during_a_run(done, monkeypatch):
    monkeypatch.setattr("tapemill.store.tables.buffer.HOLD_SECONDS", 0)
    stop, seen, errors = threading.Event(), set(), []

    def read():
        with duckdb.connect() as database:
            while not stop.is_set():
                try:
                    for name in ("segments", "words", "regions", "runs", "recordings"):
                        found = database.read_parquet(f"{done}/out/{name}/*.parquet").fetchall()
                    seen.add(len(found))
                except duckdb.Error as error:
                    errors.append(error)

    for number in range(60):
        shutil.copy(done / f"archive/{number % 6}.wav", done / f"archive/copy{number}.wav")
    reader = threading.Thread(target=read)
    reader.start()
    try:
        run_directly(done / "archive", done, "export", settings={"run.shard_windows": 1})
    finally:
        stop.set()
        reader.join()
    assert errors == []
    assert len(seen) > 5
