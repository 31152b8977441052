"""Damage to what is kept for one recording fails that recording alone."""

import pytest
import soundfile

from tapemill.commands.check import problems
from tapemill.commands.correct import correct, undo
from tapemill.commands.forget import forget
from tapemill.configs.errors import RunError
from tapemill.formats.writers import RowRenderer
from tapemill.stages.speakers.naming import NamingStage
from tapemill.store.report import write_report
from tests.support import by_path, paths, redo, rows, run_bare, run_directly
from tests.text.redaction.search import files_with

FIXED = "Good morning from the office by the Zambezi."


@pytest.fixture
def corrected(done):
    run_directly(done / "archive", done, formats="txt", language="en", publish=done / "copy")
    (done / "fixed.txt").write_text(FIXED)
    correct(done / "out", "0.wav", done / "fixed.txt")
    return done


def test_a_damaged_correction_fails_its_recording_and_keeps_its_rows(corrected, speech):
    (file,) = corrected.glob("out/.tapemill/corrections/*")
    file.write_bytes(file.read_bytes()[:100])
    soundfile.write(corrected / "archive/new.wav", speech["table"][:32_000], 16000)
    for flags in ({"redact": "digits"}, {"replace": {"the": "a"}}):
        summary = run_bare(corrected / "archive", corrected, **flags)
        assert (list(summary.failures), "new.wav" in summary.stored) == (["0.wav"], True)
        assert by_path(corrected)["0.wav"]["text"] == FIXED
    assert problems(corrected / "out")[0].startswith("0.wav: Its correction")
    assert undo(corrected / "out", "0.wav")[1].read_text().strip() == FIXED
    assert problems(corrected / "out") == []


def test_a_damaged_record_fails_its_recording_until_a_redo_and_loses_nothing(corrected):
    before, (file,) = rows(corrected / "out"), corrected.glob("out/.tapemill/catalogue/records-*")
    file.write_bytes(file.read_bytes().replace(b'"path":"0.wav"', b'"path":"9.wav"'))
    for _ in range(2):
        summary = run_bare(corrected / "archive", corrected)
        assert (list(summary.failures), summary.skipped) == (["0.wav"], 5)
    assert problems(corrected / "out")[0].startswith("0.wav: Its record in the catalogue")
    redo(corrected, ["0.wav"], {}, undo=True)
    run_bare(corrected / "archive", corrected, "export")
    assert (rows(corrected / "out"), problems(corrected / "out")) == (before, [])


def test_a_damaged_line_of_options_costs_no_record(corrected):
    (file,) = corrected.glob("out/.tapemill/catalogue/records-*")
    file.write_bytes(file.read_bytes().replace(b'"tiny"', b'"tinx"', 1))
    assert (run_bare(corrected / "archive", corrected).skipped, problems(corrected / "out")) == (
        6,
        [],
    )


@pytest.mark.parametrize("share", [0, 0.5])
def test_forget_removes_everything_though_every_index_is_damaged(corrected, share):
    write_report(corrected / "out")
    forget(corrected / "out", ["5.wav"])
    for file in [
        *corrected.glob("out/.tapemill/catalogue/[rp]*"),
        corrected / "out/report/pages.json",
    ]:
        file.write_bytes(file.read_bytes()[: int(share * file.stat().st_size)])
    forget(corrected / "out", ["0.wav"])
    assert (
        files_with("office|Zambezi", *(corrected / name for name in ("out", "cache", "copy"))) == []
    )
    assert run_bare(corrected / "archive", corrected).ignored == {"forgotten": 2}


def test_the_folders_own_record_is_not_guessed_at(corrected):
    file = corrected / "out/.tapemill/catalogue/folder.jsonl"
    file.write_bytes(file.read_bytes()[:-5])
    with pytest.raises(RunError, match=r"folder\.jsonl is damaged. Restore it, or delete it"):
        run_bare(corrected / "archive", corrected)
    file.unlink()
    assert "folder.jsonl is damaged" in problems(corrected / "out")[0]
    assert run_bare(corrected / "archive", corrected).skipped == 6


@pytest.mark.parametrize(
    ("owner", "name", "path_of"),
    [
        (NamingStage, "finish", lambda _, context, recording: recording.path),
        (RowRenderer, "render", lambda renderer, *_: renderer._transcript.recording.path),
    ],
)
def test_any_error_in_one_recordings_export_fails_it_alone(done, monkeypatch, owner, name, path_of):
    real = getattr(owner, name)

    def faulty(*arguments):
        return 1 / 0 if path_of(*arguments) == "2.wav" else real(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(owner, name, faulty)
        failures = run_bare(done / "archive", done, "export", formats="txt").failures
    assert (list(failures), "ZeroDivisionError" in failures["2.wav"]) == (["2.wav"], True)
    assert (len(paths(done, "words")), "2.wav" in problems(done / "out")[0]) == (6, True)
    assert run_bare(done / "archive", done).failures == {}
    assert (len(list(done.glob("out/transcripts/*"))), problems(done / "out")) == (6, [])
