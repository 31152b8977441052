"""What can go wrong in a night, with the exit status and the words that it gets."""

import os
import re
import shutil
import signal
import subprocess

import numpy as np
import psutil
import pytest
import soundfile

from tapemill.configs import folders
from tapemill.store.tables.folder import OutputFolder
from tests.servers import assert_ended, eventually
from tests.support import command, paths, places, rows, run_directly, table, tapemill


def run(folder, *flags):
    done = tapemill("run", folder / "archive", *places(folder), *flags)
    assert "Traceback" not in done.stderr
    return done.returncode, done.stderr


@pytest.mark.parametrize("mount_point_stays", [False, True])
def test_a_vanished_archive_is_exit_3_even_with_prune(done, mount_point_stays):
    before = rows(done / "out")
    shutil.rmtree(done / "archive")
    if mount_point_stays:
        (done / "archive").mkdir()
    status, said = run(done, "--prune")
    assert (status, rows(done / "out")) == (3, before)
    assert "is out of reach" in said


def test_a_second_run_on_the_same_output_is_exit_3(done):
    with OutputFolder(done / "out"):
        status, said = run(done)
    assert status == 3
    assert "Another run is writing" in said


def test_a_damaged_cache_entry_and_a_limit_of_0_cost_only_time(done):
    before = rows(done / "out")
    file = min((done / "cache/encode").rglob("*.arrow"), key=lambda each: each.stat().st_mtime)
    file.write_bytes(file.read_bytes()[:9999] + bytes(9) + file.read_bytes()[10_008:])
    status, said = run(done, "--from", "align", "--set", "cache.limit=0")
    assert (status, rows(done / "out")) == (0, before)
    assert f"{file} is damaged, and will be computed again" in said
    assert "The cache has reached its limit (0 bytes)" in said
    assert not list((done / "cache").rglob("*.arrow"))


@pytest.mark.parametrize("full", ["out", pytest.param("cache", marks=pytest.mark.full)])
def test_a_full_disk_is_exit_3_and_fails_no_recording(done, speech, full):
    before, folder = rows(done / "out"), done / full
    kept = shutil.copytree(folder, done / "kept")
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=40m", "tmpfs", folder], capture_output=True
    ).returncode:
        pytest.skip("a small disk cannot be mounted here")
    try:
        shutil.copytree(kept, folder, dirs_exist_ok=True)
        (folder / "ballast").write_bytes(bytes(shutil.disk_usage(folder).free))
        soundfile.write(done / "archive/new.wav", speech["table"], 16000)
        status, said = run(done)
        assert (status, rows(done / "out")) == (3, before)
        assert "No space left on device" in said
        (folder / "ballast").unlink()
        assert run_directly(done / "archive", done).statuses == {"ok": 1}
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


@pytest.mark.full
def test_a_hung_decoder_fails_one_recording_which_the_next_run_takes(done, speech):
    with soundfile.SoundFile(done / "archive/a-long.flac", "w", 48000, 1) as file:
        for _ in range(60):
            file.write(np.zeros(30 * 48000))
    soundfile.write(done / "archive/b-short.wav", speech["table"], 16000)
    words = command("run", done / "archive", *places(done), "--set", "audio.timeout=2")
    with psutil.Popen(words, stderr=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        eventually(lambda: list((done / "cache/samples").rglob("*.tmp")))
        (decoder,) = [child for child in process.children() if "audio.child" in child.cmdline()[-1]]
        decoder.send_signal(signal.SIGSTOP)
        said = process.communicate(timeout=300)[1]
    assert (process.returncode, len(paths(done))) == (1, 8)
    assert "Failed: a-long.flac: Reading gave nothing for 2 s" in said
    assert_ended([decoder.pid])
    assert run_directly(done / "archive", done).statuses == {"no_speech": 1}


def test_a_night_goes_through_with_a_socks_proxy_and_nobody_reading(done):
    (done / "archive/bad.wav").touch()
    proxies = {"ALL_PROXY": "socks5://127.0.0.1:9", "https_proxy": "socks4://127.0.0.1:9"}
    words = ["sh", "-c", '"$@" >&- | :', "sh", *command("run", done / "archive", *places(done))]
    said = subprocess.run(words, env=os.environ | proxies, capture_output=True, text=True).stderr
    assert re.fullmatch(
        r"(\d{4}-\S+ .*\n)*\d{4}-\S+T\S+ Failed: bad.wav: The file is empty.*\n", said
    )
    assert table(done / "out", "runs")[-1]["outcome"] == "failed"


def test_output_that_nobody_reads_is_no_error(done):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing) as pipe:
        assert subprocess.call(command("status", done / "out"), stdout=pipe, stderr=pipe) == 0


def test_an_error_spells_out_control_characters(tmp_path):
    assert "\\x1b[2J holds no tables" in tapemill("status", tmp_path / "\x1b[2J").stderr


def test_what_is_skipped_can_be_listed(done):
    (done / "archive/notes.dat").write_text("not audio")
    listed = tapemill("run", done / "archive", *places(done), "--list-skipped", "--exclude", "0*")
    assert listed.stdout.splitlines() == [
        f"{done}/archive/0.wav\tfiltered out",
        f"{done}/archive/notes.dat\tnot audio or video",
    ]


@pytest.mark.full
def test_a_rerun_under_latin_1_finds_everything_done(done):
    made = subprocess.run(
        ["localedef", "-f", "ISO-8859-1", "-i", "POSIX", "-c", done / "latin"], capture_output=True
    )
    if not (done / "latin/LC_CTYPE").exists():
        pytest.skip(f"no Latin-1 locale can be made: {made.stderr}")
    archive = (done / "archive").rename(done / "Privé")
    (archive / "0.wav").rename(archive / "été 海.wav")
    words = "run", archive, *places(done), "--formats", "txt", "--prune"
    tapemill(*words)
    before = rows(done / "out"), sorted((done / "out/transcripts").iterdir())
    again = tapemill(*words, env=os.environ | {"LOCPATH": str(done), "LC_ALL": "latin"})
    assert "Recordings: 6 done already." in again.stdout, again.stderr
    assert (rows(done / "out"), sorted((done / "out/transcripts").iterdir())) == before


def test_a_full_temporary_folder_is_named(done):
    (done / "tmp").mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=64k", "tmpfs", done / "tmp"], capture_output=True
    ).returncode:
        pytest.skip("a small disk cannot be mounted here")
    try:
        ended = tapemill(
            "run", done / "archive", *places(done), env=os.environ | {"TMPDIR": f"{done}/tmp"}
        )
    finally:
        subprocess.run(["umount", "--lazy", done / "tmp"], check=True)
    assert (ended.returncode, f"{done}/tmp is full" in ended.stderr) == (3, True)


@pytest.mark.full
@pytest.mark.parametrize("home", ["unwritable", "absent"])
def test_a_user_without_a_usable_home_needs_only_tapemill_home(done, home):
    user = ["unshare", "--map-user=54321"] if home == "absent" else []
    if user and (not shutil.which("unshare") or subprocess.call([*user, "true"])):
        pytest.skip("no user without a home can be made here")
    ours = ("HOME", "TAPEMILL_HOME", "HF_HOME", "HF_HUB_CACHE", "XDG_CACHE_HOME")
    environment = {name: value for name, value in os.environ.items() if name not in ours}
    environment |= {} if user else {"HOME": str(done / "archive/0.wav")}
    words = [*user, *command("run", done / "archive", *places(done), "--from", "decode")]
    refused = subprocess.run(words, env=environment, capture_output=True, text=True)
    assert (refused.returncode, "TAPEMILL_HOME to a folder" in refused.stderr) == (3, True)
    shutil.copytree(folders.home() / "kernels", done / "home/kernels")
    environment["TAPEMILL_HOME"] = str(done / "home")
    ended = subprocess.run(words, env=environment, capture_output=True, text=True)
    assert (ended.returncode, "Recordings: 6 ok." in ended.stdout) == (0, True), ended.stderr
