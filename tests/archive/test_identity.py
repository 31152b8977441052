"""A recording stays itself when its file moves, and nothing of it passes to another."""

import os
import shutil

import pytest
import soundfile

from tapemill.commands.correct import correct, correct_edited, undo
from tapemill.commands.forget import forget
from tapemill.store.report import write_report
from tests.support import by_path, paths, run_bare, run_directly
from tests.text.redaction.search import files_with


def mark(folder, path, word):
    heard = by_path(folder)[path]["text"].partition(" Zq")[0]
    (folder / "fixed.txt").write_text(f"{heard} {word}")
    correct(folder / "out", path, folder / "fixed.txt")


def marks(folder):
    texts = {path: row["text"].split()[-1] for path, row in by_path(folder).items()}
    return {path: word for path, word in texts.items() if word.startswith("Zq")}


def run(folder, **given):
    return run_bare(folder / "archive", folder, **given)


def test_identical_files_keep_their_own_corrections_through_moves_and_an_undo(done):
    archive = done / "archive"
    mark(done, "0.wav", "Zqa")
    for name in ("b.wav", "c.wav"):
        shutil.copy(archive / "0.wav", archive / name)
    run(done)
    assert marks(done) == {"0.wav": "Zqa", "b.wav": "Zqa", "c.wav": "Zqa"}
    mark(done, "b.wav", "Zqb")
    undo(done / "out", "c.wav")
    for old, new in ("0", "x"), ("b", "0"), ("c", "b"):
        (archive / f"{old}.wav").rename(archive / f"{new}.wav")
    run_bare(archive, done, "export")
    assert marks(done) == {"x.wav": "Zqa", "0.wav": "Zqb"}


@pytest.mark.parametrize("seconds", [4, 3])
def test_another_recording_under_a_corrected_ones_name_does_not_get_its_text(
    done, speech, seconds, caplog
):
    mark(done, "0.wav", "Zqa")
    (done / "archive/0.wav").rename(done / "away.wav")
    soundfile.write(done / "archive/0.wav", speech["apples"][: seconds * 16000], 16000)
    run(done)
    assert ("apples" in by_path(done)["0.wav"]["text"], marks(done)) == (True, {})
    assert "0.wav holds another recording" in caplog.text
    (done / "away.wav").rename(done / "archive/back.wav")
    run(done)
    assert marks(done) == {"back.wav": "Zqa"}


def test_edited_files_go_with_their_recordings_when_two_swap_names(done):
    run_directly(done / "archive", done, formats="txt")
    for number, word in enumerate(("Zqa", "Zqb")):
        with (done / f"out/transcripts/{number}.wav.txt").open("a") as file:
            file.write(word)
    for old, new in ("0", "x"), ("1", "0"), ("x", "1"):
        (done / f"archive/{old}.wav").rename(done / f"archive/{new}.wav")
    run(done)
    assert len(list(correct_edited(done / "out"))) == 2
    assert marks(done) == {"1.wav": "Zqa", "0.wav": "Zqb"}
    assert len(list(done.glob("out/transcripts/*"))) == 6


@pytest.mark.parametrize("name", ["0.wav", "x.wav"])
def test_forget_reaches_a_recording_that_was_renamed_changed_and_pruned(done, name):
    run_directly(done / "archive", done, formats="txt", publish=done / "copy")
    write_report(done / "out")
    (done / "out/transcripts/0.wav.txt").write_text("My office.")
    file = (done / "archive/0.wav").rename(done / "archive/x.wav")
    run(done)
    soundfile.write(file, soundfile.read(file)[0][:-800], 16000)
    run(done)
    mark(done, "x.wav", "Zqa")
    file.unlink()
    run(done, prune=True)
    assert len(files_with("office", done / "out", done / "cache")) > 3
    assert forget(done / "out", [name]) == ["x.wav"]
    assert files_with(r"office|\bZqa\b", done / "out", done / "cache", done / "copy") == []


def test_a_forgotten_file_stays_so_when_it_moves_and_its_name_is_free(done, speech):
    archive = done / "archive"
    forget(done / "out", ["0.wav"])
    shutil.copy2(archive / "0.wav", archive / "copy.wav")
    os.utime(archive / "0.wav", (1, 1))
    assert run(done).stored == ("copy.wav",)
    (archive / "done").mkdir()
    shutil.copy(archive / "0.wav", archive / "done/x.wav")
    soundfile.write(archive / "0.wav", speech["apples"][:64_000], 16000)
    summary = run(done)
    assert (summary.stored, summary.ignored) == (("0.wav",), {"forgotten": 1})


def test_a_file_that_was_only_run_with_until_can_be_forgotten(clips, tmp_path):
    run_directly(clips / "archive/0.wav", tmp_path, None, "decode")
    forget(tmp_path / "out", ["0.wav"])
    assert list(tmp_path.glob("cache/*/*/*")) == []


def test_prune_spares_a_folder_that_has_come_up_empty_until_that_is_confirmed(done, caplog):
    for number, folder in enumerate(("nas/2024", "usb", "old")):
        (done / "archive" / folder).mkdir(parents=True)
        (done / f"archive/{number}.wav").rename(done / f"archive/{folder}/{number}.wav")
    run(done)
    for folder in ("nas/2024", "old"):
        shutil.rmtree(done / "archive" / folder)
    (done / "archive/usb/1.wav").rename(done / "archive/usb/.DS_Store")
    assert run(done, prune=True).pruned == 1
    assert paths(done)[3:] == ["nas/2024/0.wav", "usb/1.wav"]
    assert f"{done}/archive/nas is empty, as a share is" in caplog.text
    (done / "archive/nas").rmdir()
    assert [run(done, prune=True, confirm=sure).pruned for sure in (False, True)] == [1, 1]
