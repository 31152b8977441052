"""A table that is defined in one file, and listed, keeps up with the rows that it is made from."""

import shutil
from dataclasses import replace

import pytest

from tapemill.commands.check import problems
from tapemill.commands.correct import correct
from tapemill.commands.forget import forget
from tapemill.derived import DERIVED
from tests.store.toy_table import SHOUTS, ShoutRow
from tests.support import computed, run_bare, table
from tests.text.redaction.search import files_with


@pytest.fixture
def folder(done):
    """Lists the table after `done` has been written without it."""
    DERIVED.append(SHOUTS)
    yield done
    DERIVED.pop()


def shouts(folder):
    found = [(row["path"], row["text"]) for row in table(folder / "out", "shouts")]
    segments = table(folder / "out", "segments")
    assert found == [(row["path"], row["text"].upper()) for row in segments]
    return " ".join(f"{path} {text}" for path, text in found)


def test_it_is_filled_for_a_finished_archive_without_audio_or_cache(folder):
    shutil.rmtree(folder / "archive")
    shutil.rmtree(folder / "cache")
    forget(folder / "out", ["5.wav"])
    assert ("OFFICE" in shouts(folder), "5.wav" in shouts(folder)) == (True, False)
    assert problems(folder / "out") == []


def test_it_follows_a_correction_a_copy_a_rename_and_redaction(folder):
    (folder / "fixed.txt").write_text("The zebra crossed the harbour.")
    correct(folder / "out", "1.wav", folder / "fixed.txt")
    assert "1.wav THE ZEBRA CROSSED" in shouts(folder)

    shutil.copy(folder / "archive/2.wav", folder / "archive/twin.wav")
    (folder / "archive/1.wav").rename(folder / "archive/one.wav")
    run_bare(folder / "archive", folder)
    assert ("one.wav THE ZEBRA" in shouts(folder), "twin.wav" in shouts(folder)) == (True, True)

    (folder / "secrets.txt").write_text("zebra\n")
    run_bare(folder / "archive", folder, redact=folder / "secrets.txt")
    assert "THE [REDACTED] CROSSED" in shouts(folder)
    assert not files_with("zebra", folder / "out")


def test_a_new_recipe_makes_it_anew(folder):
    assert computed(run_bare(folder / "archive", folder)) == {}
    assert "OFFICE" in shouts(folder)
    DERIVED[-1] = replace(
        SHOUTS,
        recipe=lambda _: "2",
        load=lambda _: lambda batch: [ShoutRow(each.recording.path, "", "!") for each in batch],
    )
    assert computed(run_bare(folder / "archive", folder)) == {}
    assert [row["text"] for row in table(folder / "out", "shouts")] == ["!"] * 6
