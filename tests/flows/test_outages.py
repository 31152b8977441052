"""Prefect's server dies or freezes during a run."""

import contextlib
import signal
import sqlite3
import subprocess
import time

import numpy as np
import psutil
import pytest
import soundfile

from tests.servers import eventually, prefect_server
from tests.support import command, paths, places

pytestmark = pytest.mark.full


def in_the_middle_of_a_run(done, speech, environment=None, repeats=1):
    """Returns the run, which has its last recording still to commit."""
    soundfile.write(done / "archive/new.wav", np.tile(speech["morning"], repeats), 16000)
    before = len(list((done / "cache/audio").rglob("*.arrow")))
    words = command("run", done / "archive", *places(done))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    run = psutil.Popen(words, text=True, env=environment, **pipes)
    eventually(lambda: len(list((done / "cache/audio").rglob("*.arrow"))) > before)
    return run


def server_below(process, word):
    (server,) = [child for child in process.children() if word in " ".join(child.cmdline())]
    return server


def has_a_running_flow(server):
    with contextlib.suppress(sqlite3.OperationalError):  # it has yet to make its tables
        database = sqlite3.connect(f"file:{server.cwd()}/prefect.db?mode=ro", uri=True)
        with contextlib.closing(database):
            return ("RUNNING",) in database.execute("select state_type from flow_run").fetchall()
    return False


def ending(run, done):
    """Returns its status and output. Prefect alone would wait for minutes more."""
    try:
        eventually(lambda: "new.wav" in paths(done) or run.poll() is not None)
        said = run.communicate(timeout=60)[0]
    finally:
        run.poll() is None and run.kill()
    assert "Traceback" not in said
    return run.returncode, said


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_a_run_outlives_its_private_server_and_gives_its_summary(done, speech, number):
    with in_the_middle_of_a_run(done, speech, repeats=30) as run:  # it outlasts the start
        server = server_below(run, "server_process")
        eventually(lambda: has_a_running_flow(server))
        time.sleep(1)  # the answer has yet to reach the run
        server.send_signal(number)
        status, said = ending(run, done)
    assert (status, "Recordings: 1 ok, 6 done already." in said) == (0, True)
    assert "The Prefect server has stopped answering" in said


@pytest.mark.parametrize("terminated", [False, True])
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGSTOP])
def test_a_run_ends_without_its_configured_server(done, speech, number, terminated):
    (done / "prefect").mkdir()
    with (
        prefect_server(done / "prefect") as api,
        in_the_middle_of_a_run(done, speech, api.environment) as run,
    ):
        server = server_below(psutil.Process(), f"--port {api.url.split(':')[2].split('/')[0]}")
        server.send_signal(number)
        if terminated:
            run.terminate()
        status, said = ending(run, done)
        server.kill()
    wanted = (130, "Stopped.") if terminated else (0, "Recordings: 1 ok, 6 done already.")
    assert (status, wanted[1] in said) == (wanted[0], True), said
