"""What differs on other systems, with their behaviour put in place here."""

import fcntl
import subprocess
import sys

import numpy as np
import pytest
import soundfile

from tapemill import disk
from tapemill.stages.audio.decode import decode
from tapemill.stages.audio.source import open_source


def test_windows_is_sent_to_wsl():
    code = "import sys; sys.platform = 'win32'; import tapemill"
    said = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert said.endswith("does not run on Windows itself. Install it in WSL, where it does.\n")


@pytest.mark.parametrize(("supported", "wanted"), [(True, [51]), (False, [51, "fsync"])])
def test_macos_flushes_the_drives_own_cache_where_it_can(tmp_path, monkeypatch, supported, wanted):
    calls = []

    def control(_, operation):
        calls.append(operation)
        if not supported:
            raise OSError("Operation not supported")

    monkeypatch.setattr(fcntl, "F_FULLFSYNC", 51, raising=False)
    monkeypatch.setattr(fcntl, "fcntl", control)
    monkeypatch.setattr("os.fsync", lambda _: calls.append("fsync"))
    disk.write_file(tmp_path / "file", b"rows")
    assert calls == wanted


def test_ffmpeg_reads_what_soundfile_cannot_for_lack_of_executable_memory(examples, monkeypatch):
    def no_callbacks(*_):
        raise MemoryError("Cannot allocate write+execute memory for ffi.callback()")

    file = examples / "orchard/apples.flac"
    wanted = soundfile.read(file, dtype="float32", always_2d=True)[0]
    monkeypatch.setattr(soundfile.SoundFile, "_init_virtual_io", no_callbacks)
    with open_source(file) as source:
        blocks = [block.samples for block in decode(source, None, set(), list)]
    np.testing.assert_array_equal(np.concatenate(blocks), wanted)
