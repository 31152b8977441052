import pytest

from tapemill.commands.redo import keep_flags
from tapemill.configs.errors import UsageError
from tapemill.runtime.summary import describe
from tests.support import (
    by_path,
    computed,
    planned,
    redo,
    rows,
    run_bare,
    run_directly,
    said,
    setting,
    table,
    tapemill,
)


def beams(folder):
    return {path: size for path, size in setting(folder, "decode.beam_size").items() if size > 1}


def test_a_redo_keeps_the_rest_of_the_last_run_and_later_runs_keep_its_flags(done):
    (done / "m.csv").write_text("path,show\n.,News\n")
    nightly = {"manifest": done / "m.csv", "replace": {"morning": "dawn"}, "include": "*.wav"}
    run_directly(done / "archive", done, **nightly)
    result = tapemill("redo", done / "out", "[01].wav", "--beam-size", 2, "--formats", "txt")
    assert (result.returncode, beams(done)) == (0, {"0.wav": 2, "1.wav": 2})
    assert "replaces the finished results" not in result.stderr
    assert by_path(done)["0.wav"]["metadata"] == [("show", "News")]
    assert "dawn" in (done / "out/transcripts/0.wav.txt").read_text()
    assert planned(done / "archive", done, **nightly) == []

    (done / "archive/1.wav").rename(done / "archive/new.wav")
    assert computed(run_directly(done / "archive", done, prune=True, **nightly)) == {}
    redo(done, ["0.wav"], {"decode.language": "en"})
    assert beams(done) == {"0.wav": 2, "new.wav": 2}
    redo(done, [str(done / "archive")], {}, undo=True)
    assert (beams(done), planned(done / "archive", done, **nightly)) == ({}, [])


@pytest.mark.parametrize(
    ("pattern", "flags", "message"),
    [
        ("9.wav", {"decode.beam_size": 2}, "no recording that matches 9.wav.*Did you mean"),
        ("0.wav", {"model.name": "smal"}, "small"),
        ("0.wav", {"decode.language": "yue"}, "does not know that language"),
        ("0.wav", {"run.prune": True}, "--prune is for a whole run"),
    ],
)
def test_a_redo_that_is_refused_keeps_nothing(done, pattern, flags, message):
    with pytest.raises(UsageError, match=message):
        redo(done, [pattern], flags)
    assert planned(done / "archive", done) == []


def test_recordings_that_a_redos_filters_leave_out_keep_no_flags(done):
    flags = {"decode.beam_size": 2, "run.only": "failed"}
    assert keep_flags(done / "out", ["*"], flags).paths == []
    redo(done, ["[012].wav"], {"decode.beam_size": 2, "run.exclude": ["[12].wav"]})
    assert (beams(done), planned(done / "archive", done)) == ({"0.wav": 2}, [])


def test_a_run_first_says_what_it_replaces_and_why(done, caplog):
    (done / "m.csv").write_text("path,show\n0.wav,News\n")
    run_directly(done / "archive", done, manifest=done / "m.csv", replace={"a": "b"})
    caplog.clear()
    with pytest.raises(KeyboardInterrupt):
        run_directly(done / "archive", done, reset="all", beam_size=2, before=interrupt)
    assert (
        "replaces the finished results of 6 recordings. The beam size changes from 1 to 2. "
        "The list of spelling rules is removed. The metadata is removed."
    ) in caplog.text
    assert planned(done / "archive", done) == []  # a slip that was stopped is not taken up again


def interrupt(*_):
    raise KeyboardInterrupt


def test_a_manifests_row_for_a_folder_lies_under_those_of_its_files(done, caplog):
    (done / "archive/a/b").mkdir(parents=True)
    for name, folder in ("0.wav", "a"), ("1.wav", "a/b"), ("2.wav", "a/b"):
        (done / "archive" / name).rename(done / "archive" / folder / name)
    lines = ["path,decode.beam_size,model", "a/,2,x", "a\\b,3,", "a/b/2.wav,,y"]
    (done / "m.csv").write_text("\n".join(lines))
    run_directly(done / "archive", done, manifest=done / "m.csv", prune=True)
    assert beams(done) == {"a/0.wav": 2, "a/b/1.wav": 3, "a/b/2.wav": 3}
    metadata = {path: dict(row["metadata"]).get("model") for path, row in by_path(done).items()}
    assert [metadata[path] for path in ("a/b/1.wav", "a/b/2.wav", "3.wav")] == ["x", "y", None]
    assert "match no recording" not in caplog.text


def test_replace_says_what_each_rule_changed_and_which_never_matched(done):
    count = sum(word["term"] == "the" for word in table(done / "out", "words"))
    rules = {"THE": "a", "good morning": "hi", r"\d{4}": "x", "zebra": "y", "water": "water"}
    summary = run_directly(done / "archive", done, replace=rules)
    assert summary.replaced == {"THE": count, "good morning": 2, "water": 0}
    said = "\n".join(describe(summary))
    assert f'changed: "THE" {count} words, "good morning" 2 words' in said
    assert 'never matched in this run: "\\d{4}", "zebra".\nA rule is plain words' in said


def test_a_redo_starts_from_the_recordings_own_options_and_not_from_the_last_runs(done):
    run_directly(done / "archive/0.wav", done, language="en")
    run_directly(done / "archive/1.wav", done, language="fr")
    redo(done, ["0.wav"], {"decode.beam_size": 2})
    assert (by_path(done)["0.wav"]["language"], beams(done)) == ("en", {"0.wav": 2})
    redo(done, ["0.wav"], {"run.reset": "beam-size,language"})
    assert (setting(done, "decode.language")["0.wav"], beams(done)) == ([], {})
    assert run_bare(done / "archive", done).statuses == {}


def test_a_dry_redo_says_what_would_change_and_keeps_nothing(done):
    (done / "names").write_text("office\nzebra\n")
    before = {file: file.read_bytes() for file in done.glob("out/**/*.*") if file.is_file()}
    _, text = said("redo", done / "out", "[01].wav", "--beam-size", 2, "--dry-run")
    assert "decode to export  1.wav: The beam size changes from 1 to 2." in text
    assert "Would work on 2 files" in text
    _, text = said("redo", done / "out", "0.wav", "--redact", done / "names", "--dry-run")
    assert 'line 1: 1 word in 1 recording, such as "office" (1)' in text
    assert "line 2: 0 words" in text
    assert {file: file.read_bytes() for file in before} == before
    assert planned(done / "archive", done) == []


def test_clips_cut_a_finished_transcript_down_only_when_that_is_confirmed(done):
    before = rows(done / "out")
    with pytest.raises(UsageError, match=r"0\.wav would lose [2-6] words outside them.*--confirm"):
        redo(done, ["0.wav"], {"vad.clips": "0,2"})
    assert (rows(done / "out"), planned(done / "archive", done)) == (before, [])
    assert redo(done, ["1.wav"], {"vad.clips": "0,60"}).statuses == {"ok": 1}
    redo(done, ["0.wav"], {"vad.clips": "0,2", "run.confirm": True})
    assert "water" not in by_path(done)["0.wav"]["text"]
