"""What differs on other systems, with their behaviour put in place here."""

import fcntl
import os
import subprocess
import sys

import numpy as np
import pytest
import soundfile

from tapemill import disk
from tapemill.model.onnx import import_onnxruntime, open_session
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


def test_an_old_onnxruntime_gets_a_model_whose_pooling_ignores_padding(
    embedding_model, monkeypatch
):
    runtime, given = import_onnxruntime(), []
    features = np.random.default_rng(0).normal(size=(1, 48, 80)).astype(np.float32)
    real = runtime.InferenceSession
    monkeypatch.setattr(
        runtime, "InferenceSession", lambda m, *a, **k: given.append(m) or real(m, *a, **k)
    )
    sessions = [open_session(embedding_model.read_bytes())]
    monkeypatch.setattr(runtime, "__version__", "1.23.2")
    sessions.append(open_session(embedding_model.read_bytes()))
    assert [model.count(b"count_include_pad\x18\x01") for model in given] == [52, 0]
    new, old = (each.run(None, {each.get_inputs()[0].name: features})[0] for each in sessions)
    np.testing.assert_allclose(old, new, atol=1e-4)


def test_mlx_on_cuda_is_exact_and_never_throws_for_too_many_shapes():
    assert [os.environ[f"MLX_ENABLE_{name}"] for name in ("TF32", "CACHE_THRASHING_CHECK")] == [
        "0"
    ] * 2
