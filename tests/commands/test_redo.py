import json
import random
import re

import pytest

from tapemill.archive.run import run_archive
from tapemill.commands import correct, forget
from tapemill.commands.redo import keep_flags
from tapemill.configs.errors import UsageError
from tapemill.flows.parameters import FlowParameters
from tapemill.runtime.summary import describe
from tapemill.tables.curation import Curation
from tests.redaction.search import files_with
from tests.support import computed, full, planned, run_directly, table, tapemill


def by_path(folder):
    return {row["path"]: row for row in table(folder / "out", "recordings")}


def beams(folder):
    settings = {path: json.loads(row["settings"]) for path, row in by_path(folder).items()}
    return {
        path: each["decode.beam_size"]
        for path, each in settings.items()
        if each["decode.beam_size"] > 1
    }


def redo(folder, patterns, flags, undo=False):
    found = keep_flags(folder / "out", patterns, flags, undo)
    given = found.options.config, found.options.settings, None, None
    with FlowParameters(found.sources, "", *given).context() as context:
        return run_archive(context, found.sources, folder / "out")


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
    (done / "empty.toml").touch()
    with pytest.raises(KeyboardInterrupt):
        run_directly(done / "archive", done, config=done / "empty.toml", before=interrupt)
    assert (
        "replaces the finished results of 6 recordings, because these differ: "
        "export.replace (1 rule -> none), metadata (now none)."
    ) in caplog.text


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


@pytest.mark.parametrize("seed", [0, 1, *full(*range(2, 14))])
def test_no_sequence_loses_a_correction_or_brings_back_a_redacted_word(done, seed):
    chance, archive, out = random.Random(seed), done / "archive", done / "out"
    for number in range(3, 6):
        (archive / f"{number}.wav").unlink()
    run_directly(archive, done, prune=True, formats="srt,json")
    heard = {path: row["text"] for path, row in by_path(done).items()}
    (done / "secrets.txt").write_text("office")
    names, marks, forgotten, redacted = {path: path for path in heard}, {}, set(), False
    for step in range(16):
        first = chance.choice(list(heard))
        path, action = (
            names[first],
            chance.choice(["run", "correct", "redo", "rename", "undo"] * 2 + ["redact", "forget"]),
        )
        action = "redact" if step == 8 else action
        if action in ("run", "redact"):
            given = {"redact": done / "secrets.txt"} if action == "redact" else {}
            given |= chance.choice([{}, {"language": "en"}, {"replace": {"the": "a"}}])
            run_directly(archive, done, chance.choice([None, "export"]), prune=step % 2, **given)
            redacted |= action == "redact"
        elif first in forgotten:
            forget.undo(out, [path])
            forgotten.remove(first)
            run_directly(archive, done)
        elif action == "correct":
            marks[first] = f"Mark{chr(97 + step)}"
            (done / "fixed.txt").write_text(f"{heard[first]} {marks[first]}")
            correct.correct(out, path, done / "fixed.txt")
        elif action == "redo":
            redo(done, [path], {"decode.timestamps": bool(step % 2)})
        elif action == "rename":
            names[first] = f"renamed{step}.wav"
            (archive / path).rename(archive / names[first])
            run_directly(archive, done, prune=step % 2)
        elif action == "forget":
            run_directly(archive, done, prune=True)
            forget.forget(out, [path], [])
            forgotten.add(first)
            marks.pop(first, None)
        elif marks.pop(first, None):
            correct.undo(out, path)
        elif (record := Curation(out).of(path)) and record.settings:
            redo(done, [path], {}, undo=True)
        stored = by_path(done)
        for each in heard.keys() - forgotten:
            found = re.findall(r"Mark\w", stored[names[each]]["text"])
            assert found == ([marks[each]] if each in marks else []), (step, action)
        assert not redacted or files_with("office", out, done / "cache") == [], (step, action)
