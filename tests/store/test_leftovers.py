"""A removal reaches all that it should, and nothing else, whatever else has gone missing."""

import shutil

import pytest

from tapemill.commands import forget
from tapemill.commands.check import problems
from tapemill.commands.correct import correct, correct_edited
from tapemill.configs.errors import UsageError
from tests.support import by_path, paths, redo, run_bare
from tests.text.redaction.search import files_with


@pytest.fixture
def secrets(done):
    (done / "secrets.txt").write_text("Zambezi")
    return done / "secrets.txt"


def test_a_secret_in_a_note_of_a_file_that_was_taken_in_is_redacted(done, secrets):
    run_bare(done / "archive", done, formats="vtt", publish=done / "copy")
    file = done / "out/transcripts/0.wav.vtt"
    file.write_text(file.read_text().replace("office", "hut") + "\nNOTE Ask Zambezi.\n")
    assert [each.path for each in correct_edited(done / "out")] == ["0.wav"]
    assert files_with("Zambezi", done / "copy") == ["0.wav.vtt"]
    run_bare(done / "archive", done, redact=secrets)
    assert (files_with("Zambezi", done / "out", done / "copy"), "hut" in file.read_text()) == (
        [],
        True,
    )


def test_the_options_of_a_forgotten_recording_are_redacted(done, secrets):
    run_bare(done / "archive/0.wav", done, prompt="Zambezi")
    forget.forget(done / "out", ["0.wav"])
    run_bare(done / "archive", done, redact=secrets)
    assert files_with("Zambezi", done / "out") == []


def test_forgetting_a_copy_spares_the_original_whose_file_is_away(done):
    shutil.copy(done / "archive/0.wav", done / "archive/copy.wav")
    run_bare(done / "archive", done)
    (done / "archive/0.wav").unlink()
    assert (forget.forget(done / "out", ["copy.wav"]), paths(done)[0]) == (["copy.wav"], "0.wav")


def test_a_moved_file_is_the_recording_with_rows_and_not_its_forgotten_twin(done):
    shutil.copy2(done / "archive/0.wav", done / "archive/twin.wav")
    run_bare(done / "archive", done)
    forget.forget(done / "out", ["0.wav"])
    (done / "archive/0.wav").unlink()
    (done / "archive/twin.wav").rename(done / "archive/x.wav")
    assert run_bare(done / "archive", done).moved == {"twin.wav": "x.wav"}


def test_an_earlier_name_that_a_new_file_has_forgets_nothing(done):
    (done / "archive/0.wav").rename(done / "archive/x.wav")
    run_bare(done / "archive", done)
    (done / "archive/0.wav").write_text("Not yet transcribed.")
    with pytest.raises(UsageError, match=r"no recording 0\.wav"):
        forget.forget(done / "out", ["0.wav"])


def test_forget_reaches_the_published_copy_though_a_file_of_rules_is_gone(done, secrets):
    run_bare(done / "archive", done, formats="txt", publish=done / "copy", redact=secrets)
    secrets.unlink()
    with pytest.raises(UsageError, match=r"secrets\.txt"):
        forget.forget(done / "out", ["0.wav"])
    assert files_with("office", done / "out", done / "copy") == []


def test_the_rules_of_recordings_without_rows_do_not_block_runs_for_good(done, secrets):
    redo(done, ["0.wav", "1.wav"], {"export.redact": [str(secrets)]})
    forget.forget(done / "out", ["0.wav"])
    (done / "archive/1.wav").unlink()
    run_bare(done / "archive", done, prune=True)
    secrets.unlink()
    redo(done, ["1.wav"], {"export.redact": ["none"]})
    assert (run_bare(done / "archive", done).skipped, problems(done / "out")) == (4, [])


def test_a_copy_of_the_folder_cannot_take_the_published_one_after_publishing_nothing(done):
    run_bare(done / "archive", done, publish=done / "copy")
    shutil.copytree(done / "out", done / "other/out")
    run_bare(done / "archive", done / "other", publish="none")
    with pytest.raises(UsageError, match="is the published copy of"):
        run_bare(done / "archive", done / "other", publish=done / "copy")


def test_a_corrected_file_with_a_new_tag_is_heard_with_the_flags_that_redo_gave_it(done):
    run_bare(done / "archive/0.wav", done, language="ru")
    redo(done, ["0.wav"], {"decode.language": "en", "model.name": "tiny"})
    (done / "fixed.txt").write_text(text := by_path(done)["0.wav"]["text"] + " Indeed.")
    correct(done / "out", "0.wav", done / "fixed.txt")
    with (done / "archive/0.wav").open("ab") as file:
        file.write(b"LIST\4\0\0\0INFO")
    run_bare(done / "archive", done)
    assert by_path(done)["0.wav"]["text"] == text


def test_check_ignores_the_files_that_an_input_named_before_the_project_moved(done):
    old, new = done / "old", done / "new"
    shutil.copytree(done / "archive", old / "archive")
    (old / "rules.txt").write_text("a -> b")
    shutil.rmtree(done / "archive")
    run_bare(old / "archive", done, replace=old / "rules.txt")
    old.rename(new)
    run_bare(new / "archive", done, replace=new / "rules.txt")
    assert problems(done / "out") == []


def test_a_forgotten_correction_is_not_in_the_cache_that_a_copy_keeps(done):
    shutil.copy(done / "archive/0.wav", done / "archive/copy.wav")
    run_bare(done / "archive", done)
    (done / "fixed.txt").write_text(by_path(done)["0.wav"]["text"] + " Zambezi")
    correct(done / "out", "0.wav", done / "fixed.txt")
    forget.forget(done / "out", ["0.wav"])
    assert files_with("Zambezi", done / "out", done / "cache") == []
