import os
import signal
import subprocess
import sys

import psutil
import pytest
import soundfile

from tapemill.cli.terminal import Terminal
from tapemill.types import Window
from tests.servers import eventually, free_port
from tests.support import command, full, places, table, tapemill


def test_help_imports_nothing_slow():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *command("run", "--help")[1:]],
        capture_output=True,
        text=True,
    )
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "--batch-size" in done.stdout
    assert "typer" in imported
    assert not imported & {"numpy", "numba", "prefect", "pyarrow"}


def test_with_no_network_a_bad_file_is_exit_1_and_the_others_finish(tiny, examples, tmp_path):
    (tmp_path / "[bold]\x1b.wav").touch()
    (tmp_path / "good.flac").symlink_to(examples / "orchard/apples.flac")
    unreachable = os.environ | {"HF_ENDPOINT": f"http://127.0.0.1:{free_port()}"}
    done = tapemill("run", tmp_path, *places(tmp_path), env=unreachable)
    assert done.returncode == 1
    assert "Failed: [bold]\\x1b.wav: The file is empty" in done.stderr
    assert "1 failed, 1 ok" in done.stdout
    assert done.stdout.splitlines()[6].split()[:4] == ["encode", "1", "0", "windows"]
    assert "prefect" not in (done.stdout + done.stderr).lower()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--set", "decode.timestamp=true"], "Did you mean decode.timestamps?"),
        (["--precision", "int4"], "the nearest is int8"),
        (["--model", "smal"], "Did you mean small?"),
        (["--from", "decod"], "the nearest is decode"),
        (["--from", "align", "--until", "mel"], "comes after --until mel"),
        (["--config", "exactt"], "the nearest is exact"),
        (["--language", "yue"], "model tiny does not know that language"),
        (["--batch-sise", "2"], "--batch-size"),
        (["nowhere.wav"], "nowhere.wav does not exist"),
    ],
)
def test_wrong_usage_is_exit_2_before_any_work(examples, tmp_path, flags, message):
    done = tapemill("run", examples, *places(tmp_path), *flags)
    assert (done.returncode, list(tmp_path.iterdir())) == (2, [])
    assert message in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.full
def test_a_model_out_of_reach_is_exit_3(examples, tmp_path):
    unreachable = {"HF_ENDPOINT": f"http://127.0.0.1:{free_port()}", "HF_HUB_CACHE": str(tmp_path)}
    flags = *places(tmp_path), "--set", "vad.method=energy"
    done = tapemill("run", examples, *flags, env=os.environ | unreachable)
    assert done.returncode == 3
    assert "Model openai/whisper-tiny is not on this machine" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("stop", [signal.SIGTERM, *full(signal.SIGINT)])
def test_an_interrupted_run_keeps_what_is_done_and_leaves_no_process(speech, tmp_path, stop):
    for number in range(12):
        soundfile.write(tmp_path / f"{number:02}.wav", speech["apples"][number:], 16000)
    words = command("run", tmp_path, *places(tmp_path), "--set", "run.shard_windows=1")
    with psutil.Popen(words, stderr=subprocess.PIPE, text=True) as process:
        eventually(
            lambda: (tmp_path / "cache/align").exists() and table(tmp_path / "out", "recordings")
        )
        children = process.children(recursive=True)
        process.send_signal(stop)
        complaints = process.communicate(timeout=120)[1]
    kept = len(table(tmp_path / "out", "recordings"))
    assert (process.returncode, len(children)) == (130, 2)
    assert "What is done is kept" in complaints
    assert "Traceback" not in complaints
    assert not psutil.wait_procs(children, timeout=30)[1]
    assert 0 < kept < 12
    assert len(table(tmp_path / "out", "runs")) == 11
    assert f"{12 - kept} ok, {kept} done already" in tapemill(*words[3:]).stdout


def test_progress_counts_audio_time_and_judges_unread_files_by_size(monkeypatch):
    now = [100.0]
    monkeypatch.setattr("tapemill.cli.terminal.time.monotonic", lambda: now[0])
    terminal = Terminal()
    stats = terminal.stats
    stats.activity, stats.bytes_to_read, stats.bytes_read, stats.audio_read = (
        "encode",
        400,
        100,
        1800,
    )
    assert terminal.status() == "encode  0:00:00 of about 2:00:00"
    stats.end_shard(Window, 1200)
    now[0] += 60
    assert terminal.status() == "encode  0:20:00 of about 2:00:00  20.0x  0:05:00 left"


def test_many_inputs_and_names_that_are_not_utf_8_reach_the_flow(done):
    folder = done / os.fsdecode(b"caf\xe9" * 60)
    (done / "archive").rename(folder)
    out = done / os.fsdecode(b"out\xff")
    given = [folder / "0.wav"] * 2500  # more than the 512 KiB of a flow's parameters
    result = tapemill("run", *given, *places(done), "-o", out)
    assert result.returncode == 0, result.stderr
    assert "Recordings: 1 ok." in result.stdout


@pytest.mark.full
def test_a_notice_from_an_engine_thread_starts_no_second_prefect_server(done):
    for file in (done / "cache/encode").rglob("*.arrow"):
        os.truncate(file, 1000)
    result = tapemill("run", done / "archive", *places(done), "--from", "align")
    assert result.returncode == 0, result.stderr
    assert "is damaged" in result.stderr
    assert "temporary server" not in result.stdout + result.stderr
