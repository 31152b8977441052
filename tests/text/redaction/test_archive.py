import json
import re
import shutil
import zipfile

import pytest

import tapemill
from tapemill.commands import forget
from tapemill.commands.check import problems
from tapemill.commands.correct import correct
from tapemill.commands.redo import keep_flags
from tapemill.configs.errors import UsageError
from tapemill.runtime.summary import describe
from tapemill.stages.whisper.engines import Engines
from tapemill.store.reconcile import Reconciler
from tapemill.store.report import write_report
from tapemill.store.tables.folder import OutputFolder
from tests.support import by_path, computed, redo, rows, run_bare, run_directly, said, table
from tests.text.redaction.search import files_with

SECRET = "office"  # which is said in 0.wav


@pytest.fixture
def patterns(tmp_path):
    (tmp_path / "secrets.txt").write_text(f"the {SECRET}\n{SECRET}\n")
    return tmp_path / "secrets.txt"


def leaks(folder):
    return files_with(SECRET, folder / "out", folder / "cache")


def row_of(folder, path="0.wav"):
    return next(row for row in table(folder / "out", "recordings") if row["path"] == path)


def test_a_finished_archive_loses_a_secret_from_every_byte_with_no_model(
    done, patterns, monkeypatch
):
    given = {"formats": "all", "prompt": f"An {SECRET}.", "replace": {SECRET: "bureau"}}
    run_directly(done / "archive", done, **given)  # which leaves the word in the tokens alone
    (done / "fixed.txt").write_text(row_of(done, "1.wav")["text"] + f" The {SECRET}.")
    correct(done / "out", "1.wav", done / "fixed.txt")
    edited = done / "out/transcripts/2.wav.srt"
    edited.write_text(edited.read_text().rstrip() + f" My {SECRET}!\n", "utf-16")
    write_report(done / "out")
    assert {"part-00000.parquet", "folder.jsonl", "0.wav.json"} < set(leaks(done))

    monkeypatch.setattr(Engines, "engine", None)
    assert computed(run_directly(done / "archive", done, redact=patterns, **given)) == {}
    assert leaks(done) == []
    assert edited.read_text().endswith(" My [REDACTED]!\n")
    assert list((done / "cache").rglob("*.arrow")) == []


def test_the_search_finds_a_word_in_a_parts_dead_bytes(done):
    with OutputFolder(done / "out") as folder:
        folder.commit(removed=["0.wav"])
    assert SECRET not in str(rows(done / "out"))
    assert files_with(SECRET, done / "out") == ["part-00000.parquet"]


@pytest.mark.parametrize("aligned", [True, False])
def test_new_rows_get_a_marker_and_a_region_as_finished_ones_do(done, patterns, aligned):
    given = {"settings": {"align.enabled": aligned}}
    run_directly(done / "archive", done, **given)
    before = [w for w in table(done / "out", "words") if w["path"] == "0.wav"]
    run_directly(done / "archive", done / "new", redact=patterns, cache=done / "cache", **given)
    run_directly(done / "archive", done, redact=patterns, **given)
    assert rows(done / "out") == rows(done / "new/out")
    assert "from [REDACTED] by" in row_of(done)["text"]
    assert "redacted" in row_of(done)["flags"]
    assert "redacted" not in row_of(done, "1.wav")["flags"]
    (region,) = [each for each in table(done / "out", "regions") if each["kind"] == "redacted"]
    if aligned:
        assert (region["start_time"], region["end_time"]) == (
            before[3]["start_time"],
            before[4]["end_time"],
        )
        words = [w for w in table(done / "out", "words") if w["path"] == "0.wav"]
        assert [w["word_index"] for w in words] == list(range(len(before) - 1))
    assert leaks(done) == []


def test_a_run_that_forgets_the_flag_still_redacts_until_it_is_ended(done, patterns):
    run_directly(done / "archive", done, redact=patterns)
    shutil.copy(done / "archive/0.wav", done / "archive/copy.wav")
    run_directly(done / "archive/0.wav", done, "decode", redact="digits")
    run_directly(done / "archive", done)
    assert leaks(done) == []
    patterns.unlink()
    with pytest.raises(UsageError, match=r"secrets.txt cannot be read.*--redact none"):
        run_directly(done / "archive", done)
    run_directly(done / "archive/0.wav", done, "decode", redact="none")
    assert SECRET in row_of(done)["text"]


def test_redo_redacts_only_its_recordings_even_if_their_files_are_gone(done, patterns):
    patterns.write_text("the")
    (done / "archive/0.wav").unlink()
    keep_flags(done / "out", ["0.wav"], {"export.redact": [str(patterns)]})
    marked = [
        row["path"] for row in table(done / "out", "recordings") if "redacted" in row["flags"]
    ]
    assert marked == ["0.wav"]


def test_a_sweep_that_was_cut_short_is_finished_by_the_next_run(done, patterns, monkeypatch):
    run_directly(done / "archive", done, formats="srt")
    with monkeypatch.context() as patch:
        patch.setattr("tapemill.store.transcript_files.TranscriptFiles.write", None)
        with pytest.raises(TypeError):
            run_directly(done / "archive", done, redact=patterns)
    assert leaks(done)
    run_directly(done / "archive", done)
    assert leaks(done) == []


def test_transcribe_redacts_too(clips, patterns):
    result = tapemill.transcribe(clips / "archive/0.wav", model="tiny", redact=patterns)
    assert "[REDACTED]" in result["text"]
    assert SECRET not in json.dumps(result)


@pytest.mark.full
@pytest.mark.parametrize("finished", [False, True])
def test_numbers_spoken_on_real_calls_are_in_no_byte(data, tmp_path, finished):
    spoken = r"\b(8[:.]15|9[:.]30|eighty.nine|nine.thirty|eight.fifteen) ?[ap]\.?m|\$89|89 dollars"
    given = {"model": "small", "channels": "split", "formats": "all", "language": "en"}
    if finished:
        run_directly(data / "calls", tmp_path, **given)
        write_report(tmp_path / "out")
        assert len(files_with(spoken, tmp_path / "out", tmp_path / "cache")) > 15
    run_directly(data / "calls", tmp_path, redact="digits:2", **given)
    assert files_with(spoken, tmp_path / "out", tmp_path / "cache") == []
    assert sum("redacted" in row["flags"] for row in table(tmp_path / "out", "recordings")) == 3


def test_a_secret_name_gives_way_to_a_number_in_rows_corrections_and_options(done, patterns):
    run_directly(done / "archive", done, channel_names="Office", formats="srt")
    (done / "fixed.txt").write_text("Office: Good morning from the office by the water.")
    correct(done / "out", "0.wav", done / "fixed.txt")
    run_directly(done / "archive", done, channel_names="Office", redact=patterns)
    assert {turn["speaker"] for turn in table(done / "out", "turns")} == {"SPEAKER_00"}
    assert leaks(done) == []


def test_a_redos_redaction_covers_copies_and_outlasts_forget(done, patterns):
    shutil.copy(done / "archive/0.wav", done / "archive/copy.wav")
    run_directly(done / "archive", done)
    keep_flags(done / "out", ["copy.wav"], {"export.redact": [str(patterns)]})
    assert leaks(done) == []
    forget.forget(done / "out", ["0.wav", "copy.wav"])
    forget.undo(done / "out", ["0.wav"])
    run_directly(done / "archive", done)
    assert (leaks(done), "redacted" in row_of(done)["flags"]) == ([], True)


def test_a_prompt_that_lost_a_secret_redoes_nothing_and_a_redo_says_so(done, patterns, caplog):
    run_directly(done / "archive/0.wav", done, redact=patterns, prompt=f"An {SECRET}.")
    assert run_directly(done / "archive", done).statuses == {}
    assert "held a secret" not in caplog.text
    assert redo(done, ["0.wav"], {"decode.language": "en"}).statuses == {"ok": 1}
    assert "The prompt held a secret" in caplog.text


def test_a_redacted_recording_gets_a_new_key_and_is_in_the_summary(done, patterns):
    before = by_path(done)
    summary = run_bare(done / "archive", done, redact=patterns)
    changed = [
        p for p, row in by_path(done).items() if row["result_key"] != before[p]["result_key"]
    ]
    assert (summary.stored, changed) == (("0.wav",), ["0.wav"])
    keys = {w["result_key"] for w in table(done / "out", "words") if w["path"] == "0.wav"}
    assert keys == {row_of(done)["result_key"]}
    patterns.write_text("water")
    assert run_bare(done / "archive", done).stored == ("0.wav",)
    assert row_of(done)["result_key"] not in keys
    assert run_bare(done / "archive", done).stored == ()


def test_a_dry_run_shows_what_each_pattern_would_take_out(done, patterns):
    patterns.write_text("# people\nthe \\w+ \nzebra\n")
    flags = "--redact", patterns, "--redact", "digits:1", "--dry-run"
    lines = said("run", done / "archive", "-o", done / "out", *flags)[1].splitlines()
    assert lines[0] == "Would redact 5 finished recordings:"
    assert re.match(
        rf'  {patterns}, line 2: \d\d words in 5 recordings, such as "the office"', lines[1]
    )
    # On some CPUs the model hears the start of one more number at a clip's end.
    has_two = any(row["term"] == "two" for row in table(done / "out", "words"))
    assert lines[2] == (
        '  digits:1: 2 words in 2 recordings, such as "Seven" (1), "Two" (1)'
        if has_two
        else '  digits:1: 1 word in 1 recording, such as "Seven" (1)'
    )
    assert lines[3:] == [
        f"  {patterns}, line 3: 0 words",
        "Would transcribe nothing; 6 done already.",
    ]
    assert SECRET in row_of(done)["text"]


def test_a_sweep_leaves_the_files_that_tapemill_did_not_write(done, patterns):
    run_directly(done / "archive", done, formats="txt")
    (done / "out/transcripts/.git").mkdir()
    theirs = [done / "out/transcripts" / name for name in (".git/HEAD", "notes.txt")]
    for file in theirs:
        file.write_text(SECRET)
    run_bare(done / "archive", done, redact=patterns)
    assert ([file.read_text() for file in theirs], leaks(done)) == (
        [SECRET] * 2,
        ["HEAD", "notes.txt"],
    )


@pytest.mark.parametrize("is_new", [True, False])
def test_until_leaves_no_secret_in_the_cache_even_after_a_kill(done, patterns, is_new):
    def kill(stage, _):
        if stage == "postprocess":
            raise KeyboardInterrupt

    if is_new:
        shutil.rmtree(done / "out")
    run_directly(done / "archive", done, "decode", "decode", redact=patterns)
    assert leaks(done) == []
    with pytest.raises(KeyboardInterrupt):
        run_bare(done / "archive", done, "decode", "align", before=kill)
    assert leaks(done)
    assert "still has results of 6 redacted" in problems(done / "out")[0]
    run_bare(done / "archive/5.wav", done)
    assert leaks(done) == []


def test_a_file_that_is_saved_just_before_its_upload_is_published_without_its_secret(
    done, patterns, monkeypatch
):
    def save_first(self, *arguments, real=Reconciler.publish, **keywords):
        (done / "out/transcripts/1.wav.txt").write_text(f"My {SECRET}.")
        return real(self, *arguments, **keywords)

    monkeypatch.setattr(Reconciler, "publish", save_first)
    run_directly(done / "archive", done, formats="txt", redact=patterns, publish=done / "copy")
    assert (done / "copy/transcripts/1.wav.txt").read_text() == "My [REDACTED]."
    assert "1.wav.txt holds a secret" in problems(done / "out")[0]


def test_an_edited_file_that_is_not_text_is_withheld(done, patterns):
    run_directly(done / "archive", done, formats="txt", redact=patterns, publish=done / "copy")
    with zipfile.ZipFile(done / "out/transcripts/1.wav.txt", "w") as saved:
        saved.writestr("document.xml", SECRET)
    run_bare(done / "archive", done)
    assert files_with(SECRET, done / "copy") == []
    assert "cannot be redacted" in problems(done / "out")[0]


def test_reset_all_leaves_redaction_on(done, patterns):
    run_directly(done / "archive", done, redact=patterns, language="en")
    assert run_directly(done / "archive", done, reset="all").statuses == {"ok": 6}
    assert leaks(done) == []
    run_directly(done / "archive", done, "decode", reset="redact")
    assert SECRET in row_of(done)["text"]


@pytest.mark.parametrize("stage", [None, "export"])
def test_a_run_says_how_many_words_each_line_took_out(done, patterns, stage):
    patterns.write_text("zebra\nthe office\n")
    (done / "fixed.txt").write_text(row_of(done)["text"])
    correct(done / "out", "0.wav", done / "fixed.txt")
    summary = run_bare(done / "archive", done, stage, redact=patterns)
    assert list(describe(summary))[:3] == [
        "Redaction took out:",
        f"  {patterns}, line 2: 2 words",
        f"  {patterns}, line 1: 0 words",
    ]
