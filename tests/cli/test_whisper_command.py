import contextlib
import json
import os
import pty
import re
import shlex
import shutil
import subprocess
import sys

import pytest
import soundfile
import srt

from tapemill.cli.whisper_command import output_names, transcribe_files
from tapemill.cli.whisper_flags import parse
from tapemill.configs.errors import UsageError
from tapemill.runtime.stats import RunStats
from tests.support import command


@pytest.fixture
def here(examples, tmp_path, monkeypatch):
    shutil.copy(examples / "orchard/apples.flac", tmp_path / "a.b.flac")
    (tmp_path / "bad.wav").write_text("not audio")
    monkeypatch.chdir(tmp_path)
    return tmp_path


def run(words):
    return transcribe_files(parse([*words.split(), "--model", "tiny"]), RunStats())


def test_it_prints_and_writes_as_whisper_does_without_prefect(here):
    words = command("--model", "tiny", "a.b.flac", "-", "--condition_on_previous_text", "True")
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *words[1:]],
        input=(here / "a.b.flac").read_bytes(),
        capture_output=True,
    )
    printed, notices = done.stdout.decode(), done.stderr.decode()
    assert (done.returncode, "prefect" in notices) == (0, False)
    assert "condition_on_previous_text=True has no effect" in notices
    assert "Detected language: English" in printed
    assert re.search(r"^\[00:00\.\d{3} --> 00:0\d\.\d{3}\]  The apples", printed, re.MULTILINE)
    for kind in ("txt", "vtt", "srt", "tsv", "json"):
        assert (here / f"a.b.{kind}").read_text() == (here / f"content.{kind}").read_text()


def test_clips_word_times_and_line_limits_are_honoured(here, capsys):
    flags = "--clip-timestamps 4 --word_timestamps True --max_words_per_line 3 --language English"
    assert run(f"a.b.flac {flags} --temperature_increment_on_fallback None --beam_size None")
    result = json.loads((here / "a.b.json").read_text())
    assert ("apples" in result["text"], "weather" in result["text"]) == (False, True)
    assert result["segments"][0]["words"][0]["start"] >= 4
    assert re.search(r"^    \[.*\] weather$", capsys.readouterr().out, re.MULTILINE)
    assert max(len(cue.content.split()) for cue in srt.parse((here / "a.b.srt").read_text())) == 3


@pytest.mark.parametrize(("flag", "written"), [("", ["a.b.txt"]), ("--strict", [])])
def test_a_failed_file_is_skipped_unless_strict(here, flag, written):
    assert not run(f"bad.wav a.b.flac -f txt -o out {flag}")
    assert [file.name for file in (here / "out").iterdir()] == written


def test_redirected_lines_stay_off_a_terminal_that_shows_progress(here):
    screen, terminal = pty.openpty()
    with subprocess.Popen(
        command("a.b.flac", "--model", "tiny"),
        stdout=subprocess.PIPE,
        stderr=terminal,
        env=os.environ | {"TERM": "xterm"},
    ) as process:
        os.close(terminal)
        shown = b""
        with contextlib.suppress(OSError):  # Linux tells the end so
            while more := os.read(screen, 4096):
                shown += more
        assert b"The apples" in process.stdout.read()
    os.close(screen)
    assert (b" of 0:00:" in shown, b"apples" in shown) == (True, False)


@pytest.mark.parametrize(("name", "code"), [("Haitian Creole", "ht"), ("Moldovan", "ro")])
def test_a_silent_file_keeps_the_language_given_by_whispers_name(here, name, code):
    soundfile.write("silent.wav", [0.0] * 16000, 16000)
    assert transcribe_files(
        parse(["silent.wav", "--model", "tiny", "--language", name]), RunStats()
    )
    assert json.loads((here / "silent.json").read_text())["language"] == code


def test_several_inputs_never_share_a_name():
    files = ["a.b.wav", "x/A.b.mp3", "y/a.b.mp3", "-"]
    assert list(output_names(files, None)) == ["a.b", "A.b.mp3", "a.b-2", "content"]
    assert list(output_names(files[:2], "talk")) == ["talk", "talk-2"]


@pytest.mark.parametrize(
    "flags",
    ["--clip_timestamps 5,2", "--language Klingon", "--output-dir bad.wav", "--max_line_count 6"],
)
def test_a_wrong_value_is_refused_by_the_name_of_its_flag(here, flags):
    with pytest.raises(UsageError, match=f"^{flags.split()[0]} "):
        run(f"a.b.flac {flags}")


def test_flags_outrank_a_config_file_whose_time_limit_does_not_apply(here):
    lines = ['run.max_time = "0.01s"', 'export.formats = "srt"', "subtitles.highlight_words = true"]
    (here / "night.toml").write_text("\n".join(lines))
    assert run("a.b.flac -o out --config night.toml --highlight_words False")
    (written,) = (here / "out").iterdir()
    assert (written.name, "<u>" in written.read_text()) == ("a.b.srt", False)


def test_a_missing_file_and_a_folder_are_told_apart(here, caplog):
    assert not run(f"typo.wav . {'x' * 300}.wav")
    assert "xx.wav: The file could not be read" in caplog.text
    assert "typo.wav: The file is not there" in caplog.text
    assert ".: It is a folder" in caplog.text


def test_a_pipe_is_read_and_a_closed_output_loses_no_file(here):
    words = shlex.join(command("--model", "tiny", "--output-name", "piped"))
    done = subprocess.run(["bash", "-c", f"set -o pipefail; {words} <(cat a.b.flac) | true"])
    assert done.returncode == 0
    assert "apples" in (here / "piped.txt").read_text()
