import itertools
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil
import pytest
import soundfile

from tapemill.configs.errors import RunError, SourceError
from tapemill.stages.audio import AudioReader
from tapemill.stages.audio.reader import DecoderCrashError


def ignore(block):
    pass


@pytest.fixture
def children():
    """Lists the processes started since the test began."""
    before = set(psutil.Process().children())
    return lambda: list(set(psutil.Process().children()) - before)


@pytest.fixture
def pipe(tmp_path):
    """Returns a path that blocks when opened, as a file on a dead mount does."""
    os.mkfifo(tmp_path / "pipe.wav")
    return tmp_path / "pipe.wav"


def test_one_child_in_its_own_session_serves_all_files(children, examples, tmp_path):
    with AudioReader() as reader:
        assert children() == []
        with pytest.raises(SourceError, match="is not there"):
            reader.read(tmp_path / "missing.wav", ignore)
        (child,) = children()
        codecs = [reader.read(path, ignore).codec for path in sorted(examples.glob("*/*"))]
        assert codecs == ["mp3", "opus", "flac", "aac"]
        assert children() == [child]
        assert os.getsid(child.pid) == child.pid
    assert children() == []


@pytest.mark.parametrize(
    ("end", "error", "words"),
    [
        (signal.SIGSEGV, DecoderCrashError, "crashed"),
        (signal.SIGKILL, SourceError, "was killed"),
        (signal.SIGHUP, SourceError, "was killed"),
    ],
)
def test_a_crash_fails_one_recording_and_a_kill_only_for_now(
    children, examples, flac, end, error, words
):
    def crash(block):
        children()[0].send_signal(end)

    with AudioReader() as reader:
        with pytest.raises(error, match=words) as caught:
            reader.read(examples / "harbour" / "morning.opus", crash)
        assert caught.type is error
        assert reader.read(flac, ignore).samples == soundfile.info(flac).frames


def test_a_hang_fails_one_recording(children, pipe, flac):
    with AudioReader(timeout=1.5) as reader:
        with pytest.raises(SourceError, match=r"nothing for 1\.5 s"):
            reader.read(pipe, ignore)
        assert children() == []
        assert reader.read(flac, ignore).samples == soundfile.info(flac).frames


@pytest.mark.parametrize("error", [OSError("disk full"), KeyboardInterrupt()])
def test_an_exception_from_the_sink_passes_unchanged(children, flac, error):
    def refuse(block):
        raise error

    with AudioReader() as reader:
        with pytest.raises(type(error)) as caught:
            reader.read(flac, refuse)
        assert caught.value is error
        assert children() == []
        assert reader.read(flac, ignore).samples == soundfile.info(flac).frames


def test_a_stuck_child_ends_with_its_parent(flac, pipe):
    script = """
import os, pathlib, signal, sys, threading, psutil
from tapemill.stages.audio import AudioReader
reader = AudioReader()
reader.read(pathlib.Path(sys.argv[1]), len)
print(psutil.Process().children()[0].pid, flush=True)
threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGKILL)).start()
reader.read(pathlib.Path(sys.argv[2]), len)
"""
    parent = subprocess.run([sys.executable, "-c", script, flac, pipe], capture_output=True)
    assert (parent.returncode, parent.stderr) == (-signal.SIGKILL, b"")
    with suppress(psutil.NoSuchProcess):
        child = psutil.Process(int(parent.stdout))
        for _ in range(300):
            if child.status() == psutil.STATUS_ZOMBIE:
                return
            time.sleep(0.1)
        child.kill()
        pytest.fail("the child outlived its parent")


def test_the_working_directory_shadows_no_module(flac, tmp_path, monkeypatch):
    (tmp_path / "soxr.py").write_text("raise ImportError('shadowed')")
    shutil.copy(flac, tmp_path / "a.flac")
    monkeypatch.chdir(tmp_path)
    with AudioReader() as reader:
        assert reader.read(Path("a.flac"), ignore).codec == "flac"


def test_a_broken_installation_blames_no_recording(flac, tmp_path, monkeypatch):
    (tmp_path / "soxr.py").write_text("raise ImportError('no libsoxr')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with AudioReader() as reader, pytest.raises(RunError, match="no libsoxr"):
        reader.read(flac, ignore)


def test_the_child_imports_nothing_heavy():
    script = "import sys, tapemill.stages.audio.child; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numba", "prefect", "pyarrow", "pydantic"} & set(loaded)


@pytest.mark.parametrize("name", [b"tape1:side2.mp3", b"caf\xe9\n%d.mp3"])
def test_any_name_is_just_a_name(read, examples, tmp_path, name):
    try:
        path = shutil.copy(examples / "harbour" / "evening.mp3", tmp_path / os.fsdecode(name))
    except OSError:
        pytest.skip("this file system refuses the name")
    assert read(path)[1].codec == "mp3"


def test_a_pause_of_the_whole_run_is_no_hang(children, flac, monkeypatch):
    """The clock jumps while both processes are stopped, and the decoder wakes a moment later."""
    with AudioReader(timeout=2) as reader:
        reader.hash(flac)
        (child,) = children()
        child.suspend()
        threading.Timer(0.6, child.resume).start()
        clock = itertools.count(time.monotonic(), 1000)
        monkeypatch.setattr(time, "monotonic", lambda: next(clock))
        assert reader.read(flac, ignore).codec == "flac"


@pytest.mark.skipif(sys.platform != "linux", reason="limits another process's memory")
def test_a_decoder_without_memory_blames_no_content(children, examples, flac):
    with AudioReader() as reader:
        reader.hash(flac)
        (child,) = children()
        child.rlimit(psutil.RLIMIT_AS, (child.memory_info().vms,) * 2)
        with pytest.raises(SourceError, match="memory"):
            reader.read(examples / "harbour/morning.opus", ignore)
