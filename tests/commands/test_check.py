import json
import shutil

import pytest

from tapemill.commands.correct import correct
from tapemill.configs.errors import UsageError
from tapemill.store.folder import Store
from tests.support import by_path, places, run_bare, run_directly, said, tapemill


def test_a_failed_recording_and_an_overdue_run_are_exit_1(done):
    assert said("check", done / "out", "--max-age", "1h") == (0, "All is well.\n")
    status, text = said("check", done / "out", "--max-age", "0s")
    assert (status, text.startswith("The last good run ended")) == (1, True)
    (done / "archive/bad.wav").touch()
    run_directly(done / "archive", done)
    status, text = said("check", done / "out")
    assert (status, text.startswith("Failed: bad.wav: The file is empty")) == (1, True)


def test_one_flipped_bit_in_a_page_is_found(done):
    file = done / "out/words/part-00000.parquet"
    content = bytearray(file.read_bytes())
    content[content.index(b"\x28\xb5\x2f\xfd") + 12] ^= 1  # within the first compressed page
    file.write_bytes(content)
    status, text = said("check", done / "out")
    assert (status, text.startswith(f"{file} is damaged")) == (1, True)


def test_status_tells_how_each_run_ended(done):
    (done / "archive/bad.wav").touch()
    run_directly(done / "archive", done)
    for error in (KeyboardInterrupt, ZeroDivisionError):

        def fail(stage, items, error=error):
            raise error

        with pytest.raises(error):
            run_directly(done / "archive", done, "export", before=fail)
    runs = json.loads(said("status", done / "out", "--json")[1])["runs"]
    assert [run["outcome"] for run in runs] == ["error", "stopped", "failed", "ok"]
    assert all(run["ended_at"] >= run["started_at"] for run in runs)


@pytest.mark.parametrize(("allowed", "status"), [("1", 1), ("2", 0), ("24.9%", 1), ("25 %", 0)])
def test_max_failed_tolerates_a_number_or_a_share(done, allowed, status):
    for name in "ab":
        (done / f"archive/{name}.wav").touch()
    run_directly(done / "archive", done)
    assert said("check", done / "out", "--max-failed", allowed)[0] == status


@pytest.mark.parametrize("allowed", ["-1", "1.5", "101%", "some"])
def test_a_wrong_max_failed_is_refused(tmp_path, allowed):
    with pytest.raises(UsageError, match="a whole number, or a share such as 2%"):
        said("check", tmp_path, "--max-failed", allowed)


def test_every_state_file_that_is_halved_or_emptied_is_found(done):
    (done / "archive/notes.dat").write_text("not audio")
    (done / "fixed.txt").write_text(by_path(done)["0.wav"]["text"] + " Indeed.")
    run_directly(done / "archive", done, formats="txt", publish=done / "copy")
    correct(done / "out", "0.wav", done / "fixed.txt")
    files = [file for file in done.glob("out/.tapemill/*/*") if file.is_file()]
    assert len(files) == 5
    for file in files:
        content = file.read_bytes()
        for length in (len(content) // 2, 0):
            file.write_bytes(content[:length])
            status, text = said("check", done / "out", "--max-failed", "100%")
            assert (status, file.name in text) == (1, True)
        file.write_bytes(content)
    assert said("check", done / "out") == (0, "All is well.\n")


@pytest.mark.parametrize("flag", ["glossary", "replace", "redact", "manifest", "config"])
def test_a_file_that_the_next_run_would_miss_is_named_with_the_way_out(done, flag):
    texts = {"replace": "a -> b", "manifest": "path,x\n0.wav,y", "config": "vad.margin_db = 6"}
    (file := done / "named.txt").write_text(texts.get(flag, "Njord"))
    run_directly(done / "archive/0.wav", done, **{flag: file})
    file.unlink()
    status, text = said("check", done / "out")
    assert (status, str(file) in text) == (1, True)
    with pytest.raises(UsageError, match=f"--reset {flag}|--redact none"):
        run_bare(done / "archive", done)
    run_bare(done / "archive", done, reset=flag)
    assert said("check", done / "out")[0] == 0


def test_a_run_that_found_its_drive_away_is_exit_1_until_one_goes_well(done):
    shutil.move(done / "archive", done / "away")
    assert tapemill("run", done / "archive", *places(done)).returncode == 3
    assert said("check", done / "out")[1].startswith("The last run ended with an error")
    shutil.move(done / "away", done / "archive")
    run_bare(done / "archive", done)
    assert said("check", done / "out")[0] == 0


def test_what_is_owed_counts_only_when_no_command_is_at_work(done, monkeypatch):
    run_directly(done / "archive", done, formats="txt")
    (done / "out/transcripts/1.wav.txt").write_text("An edited file is not owed.")
    (done / "out/transcripts/2.wav.txt").unlink()
    assert "behind for 1 recording, such as 2.wav" in said("check", done / "out")[1]
    with Store(done / "out"):
        assert said("check", done / "out")[0] == 0
    run_bare(done / "archive", done, replace={"the": "a"})
    assert said("check", done / "out")[0] == 0


def test_a_rerun_that_failed_counts_although_the_earlier_rows_stay(done):
    run_directly(done / "archive/0.wav", done, track=3)
    assert said("check", done / "out")[1].startswith("Failed: 0.wav: ")
    assert run_bare(done / "archive", done).failures == {}
    assert said("check", done / "out")[0] == 0
