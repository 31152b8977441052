import json
import os
import shutil

import pytest
from typer.testing import CliRunner

from tapemill.cli.app import app
from tests.support import paths, places, rows, run_directly, tapemill


def said(*words):
    result = CliRunner().invoke(app, list(map(str, words)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def files(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


def test_a_dry_run_says_files_hours_stages_and_why_and_writes_nothing(done, examples):
    archive = done / "archive"
    shutil.copy(examples / "harbour/morning.opus", archive)
    shutil.copy(examples / "orchard/apples.flac", archive / "0.wav")
    (archive / "1.wav").rename(archive / "9.wav")
    os.utime(archive / "2.wav", (1, 1))
    shutil.copy(archive / "3.wav", archive / "8.wav")
    (archive / "5.wav").unlink()
    (archive / "notes.txt").touch()
    before = files(done)
    lines = said("run", archive, *places(done), "--dry-run", "--prune").splitlines()
    assert lines.pop(-2).endswith("to the output and 9.9 MB to the cache.")
    assert [" ".join(line.split()) for line in lines] == [
        "0:00:11 audio to export 0.wav: changed",
        "0:00:04 export 8.wav: the same as 3.wav",
        "0:00:55 audio to export morning.opus: new",
        "move 9.wav: it was 1.wav",
        "prune 5.wav: gone",
        "Would work on 3 files, 0.02 hours; 3 done already, 1 to move, 1 to prune.",
        "Skipped: 1 not audio or video.",
    ]
    changed = said("run", archive, *places(done), "--dry-run", "--beam-size", 2, "--include", "3.*")
    assert "decode to export  3.wav: The beam size changes from 1 to 2." in changed
    assert "Would work on 4 files" in said("run", examples, "-o", done / "none", "--dry-run")
    assert files(done) == before


@pytest.mark.parametrize(
    ("flags", "stages"),
    [
        (["--channel-names", "A,B"], "audio to export"),
        (["--set", "decode.language_scope=window"], "windows to export"),
        (["--from", "align", "--until", "postprocess"], "align to postprocess"),
        (["--language", "en"], "export"),
        (["--model", "distil-large-v3"], "mel to export"),  # which must not be downloaded
        (["--model", "distil-large-v2"], "windows to export"),
    ],
)
def test_a_dry_run_prints_the_stages_as_ranges(done, flags, stages):
    printed = said("run", done / "archive", *places(done), "--dry-run", *flags)
    assert printed.splitlines()[0].split("  ")[1].split(" 0.wav")[0] == stages
    assert ("cut as before" in printed) == stages.startswith(("audio", "windows"))


def test_status_tells_what_is_done_failed_and_flagged(done):
    (done / "archive/bad.wav").touch()
    strict = {"decode.logprob_threshold": 0, "decode.temperatures": 0}
    run_id = run_directly(done / "archive", done, include=["bad*", "3*"], settings=strict).run_id
    found = json.loads(said("status", done / "out", "--json"))
    assert found["statuses"] == {"ok": 6, "no_speech": 0, "partial": 0, "failed": 1}
    confidence = rows(done / "out")["recordings"][3]["confidence"]
    assert found["flagged"] == [{"path": "3.wav", "flags": ["doubtful"], "confidence": confidence}]
    assert (found["runs"][0]["run_id"], len(found["runs"][0]["stages"])) == (run_id, 11)
    text = said("status", done / "out")
    assert text.startswith("7 recordings, 0.01 hours: 6 ok, 1 failed, 1 flagged.")
    assert "bad.wav: The file is empty" in text


def test_search_prints_path_time_and_context(done):
    path, time, context = said("search", done / "out", "from THE", "office!").strip().split("\t")
    assert (path, time[:7]) == ("0.wav", "0:00:01")
    assert context.startswith("Good morning from the office")


def test_a_folder_without_tables_is_exit_2(tmp_path):
    for words in (["status", tmp_path], ["search", tmp_path, "a"], ["forget", tmp_path, "a"]):
        done = tapemill(*words)
        assert (done.returncode, list(tmp_path.iterdir())) == (2, [])
        assert "holds no tables" in done.stderr


def test_forget_removes_rows_and_cache_entries_until_it_is_undone(done):
    run_directly(done / "archive", done, settings={"decode.temperatures": 0, "vad.method": "none"})
    run_directly(done / "archive", done)
    others = [done / f"archive/{number}.wav" for number in range(1, 6)]
    assert said("forget", done / "out", "0.wav") == "Forgot 0.wav.\n"
    assert "0.wav" not in [
        path
        for name in ("recordings", "segments", "words", "regions")
        for path in paths(done, name)
    ]
    assert run_directly(done / "archive", done).ignored == {"forgotten": 1}
    said("forget", done / "out", *others)
    assert list((done / "cache").rglob("*.arrow")) == []
    assert not [file for file in (done / "out").rglob("*.parquet") if b".wav" in file.read_bytes()]
    said("forget", "--undo", done / "out", "3.wav")
    run_directly(done / "archive", done)
    assert paths(done) == ["3.wav"]
    wrong = tapemill("forget", done / "out", "3.wav", "3.waw")
    assert (wrong.returncode, paths(done)) == (2, ["3.wav"])
    assert "Did you mean 3.wav?" in wrong.stderr


def test_cache_info_and_clear_touch_only_what_tapemill_wrote(done):
    mine = next((done / "cache/mel").iterdir()) / "thesis.arrow"
    mine.touch()
    assert "6 entries" in said("cache", "info", "--cache", done / "cache").splitlines()[1]
    assert said("cache", "clear", "--cache", done / "cache").startswith("Freed 1")
    assert list((done / "cache").rglob("*.arrow")) == [mine]
