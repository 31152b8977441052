"""Passages, from the flag to `search --about`, with the real embedding model."""

import json
import math
import shutil
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tapemill.commands.check import problems
from tapemill.commands.correct import correct
from tapemill.commands.forget import forget
from tapemill.configs.errors import RunError, UsageError
from tapemill.configs.loading import load_settings
from tapemill.configs.settings import PASSAGE_MODEL
from tapemill.model import hub_cache, sentences
from tapemill.store.deriving import derive
from tapemill.store.tables.folder import OutputFolder
from tapemill.text.passages import cut_passages
from tests.support import computed, folder_of, paths, run_bare, table, tapemill, transcript
from tests.text.redaction.search import files_with

CALL = [
    ("Has anyone at home been ill?", "Doctor", 0),
    ("My father died of a cardiac arrest.", "Ann", 1),
]


def with_passages(out, *transcripts, model=PASSAGE_MODEL):
    settings = load_settings(settings={"passages.model": str(model)}, passages=True)
    with OutputFolder(folder_of(out, *transcripts)) as tables:
        derive(SimpleNamespace(path=out, tables=tables, failures={}), settings, math.inf)
    return out


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return with_passages(
        tmp_path_factory.mktemp("out"),
        transcript("calls/1", *CALL, metadata={"ward": "3"}),
        transcript("calls/2", ("The bus was late again.", "Bo")),
        transcript("fr", "Mon père est mort du cœur.", language="fr"),
        transcript(
            "translated", "We bake bread.", language="de", settings='{"decode.task": "translate"}'
        ),
    )


def about(out, text, *flags):
    return json.loads(tapemill("search", out, "--about", text, "--json", *flags).stdout)


def test_it_finds_an_answer_that_shares_no_word_with_the_question(out):
    first, second = about(out, "family history of heart trouble", "--top", 2)
    text = "Has anyone at home been ill? My father died of a cardiac arrest."
    assert first.pop("score") > second["score"] + 0.2
    place = {
        "path": "calls/1",
        "channel": 0,
        "speaker": "Doctor",
        "start_time": 0,
        "end_time": 12.5,
    }
    assert first == place | {"match": text, "context": text}


@pytest.mark.parametrize(
    ("flags", "wanted"),
    [
        (["--path", "calls/2"], [("calls/2", "Bo")]),
        (["--exclude", "calls"], [("translated", None)]),
        (["--speaker", "ann"], [("calls/1", "Ann")]),
        (["--speaker", "nobody"], []),
        (["--metadata", "ward=3"], [("calls/1", "Doctor")]),
    ],
)
def test_it_takes_the_filters(out, flags, wanted):
    assert [(hit["path"], hit["speaker"]) for hit in about(out, "illness", *flags)] == wanted


def test_an_unknown_language_is_not_embedded_and_the_setting_is_named(out):
    assert [row["path"] for row in table(out, "passages")] == ["calls/1", "calls/2", "translated"]
    said = tapemill("search", out, "--about", "illness").stderr
    assert "left out 1 recording" in said
    assert "passages.model" in said


def test_a_model_in_a_folder_knows_the_languages_of_its_card(tmp_path):
    sentences.load_sentence_model(PASSAGE_MODEL)
    tokenizer = hub_cache.find(PASSAGE_MODEL, "tokenizer.json", sentences._DEFAULT_REVISION)
    shutil.copytree(tokenizer.parent, model := tmp_path / "model")
    (model / "README.md").write_text("---\nlanguage: [fr, no]\n---\n")
    spoken = (transcript(code, "Oui.", language=code) for code in ("en", "fr", "no"))
    with_passages(tmp_path / "out", *spoken, model=model)
    assert paths(tmp_path, "passages") == ["fr", "no"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "Give either a phrase"),
        (["heart", "--about", "heart"], "Give either a phrase"),
        (["--about", " "], "--about is empty"),
        (["--about", "heart", "--top", 0], "--top takes a number"),
        (["--about", "heart"], "with --passages"),
    ],
)
def test_a_search_that_cannot_work_says_why(tmp_path, words, message):
    ended = tapemill("search", folder_of(tmp_path, transcript("a", "Hello.")), *words)
    assert (ended.returncode, message in ended.stderr) == (2, True)


def test_passages_are_added_without_audio_or_cache_and_stay_until_reset(done):
    assert not (done / "out/passages").exists()
    shutil.rmtree(done / "cache")
    (done / "archive").rename(done / "away")
    assert computed(run_bare(done / "archive", done, passages=True)) == {}
    found = table(done / "out", "passages")
    assert [row["text"] for row in found] == [r["text"] for r in table(done / "out", "recordings")]
    np.testing.assert_allclose([np.linalg.norm(row["embedding"]) for row in found], 1, 1e-5)
    with pytest.raises(RunError, match="out of reach"):  # as now there is nothing to do without it
        run_bare(done / "archive", done, passages=True)
    (done / "away").rename(done / "archive")
    run_bare(done / "archive", done)
    assert (table(done / "out", "passages"), problems(done / "out")) == (found, [])
    run_bare(done / "archive", done, reset=["passages"])
    assert not (done / "out/passages").exists()


def test_they_follow_a_correction_a_move_redaction_forget_and_the_published_copy(done):
    def texts():
        found = table(done / "out", "passages")
        assert found == table(done / "copy", "passages")
        rows = table(done / "out", "recordings")
        assert [(r["path"], r["result_key"], r["text"]) for r in found] == [
            (r["path"], r["result_key"], r["text"]) for r in rows
        ]
        return {row["path"]: row for row in found}

    run_bare(done / "archive", done, passages=True, publish=done / "copy")
    (done / "fixed.txt").write_text("The zebra crossed the harbour.")
    correct(done / "out", "1.wav", done / "fixed.txt")
    secret = texts()["1.wav"]
    assert about(done / "copy", "a striped animal")[0]["context"] == secret["text"]

    (done / "archive/1.wav").rename(done / "archive/one.wav")
    (done / "secrets.txt").write_text("zebra\n")
    run_bare(done / "archive", done, redact=done / "secrets.txt")
    assert texts()["one.wav"]["text"] == "The [REDACTED] crossed the harbour."
    vector = np.float32(secret["embedding"]).tobytes()
    for folder in (done / "out", done / "copy"):
        assert not files_with("zebra", folder)
        assert all(vector not in file.read_bytes() for file in folder.glob("passages/*"))

    forget(done / "out", ["one.wav"])
    assert "one.wav" not in texts()


def test_without_its_model_a_removal_still_happens_and_the_next_run_catches_up(done, monkeypatch):
    def offline(name):
        raise RunError("There is no network.")

    run_bare(done / "archive", done, passages=True)
    (done / "secrets.txt").write_text("office\n")
    with monkeypatch.context() as patch:
        patch.setattr("tapemill.stages.passages.load_sentence_model", offline)
        summary = run_bare(done / "archive", done, redact=done / "secrets.txt")
    assert summary.failures == {"passages": "There is no network."}
    assert not files_with("office", done / "out")
    assert any("The table passages lacks" in line for line in problems(done / "out"))
    run_bare(done / "archive", done)
    assert (paths(done, "passages"), problems(done / "out")) == (paths(done), [])


def test_a_bad_model_or_a_persons_own_folder_is_refused_and_not_remembered(done):
    with pytest.raises(UsageError, match=r"passages\.model: .* lacks tokenizer\.json"):
        run_bare(done / "archive", done, passages=True, settings={"passages.model": str(done)})
    (done / "out/passages").mkdir()
    (done / "out/passages/mine.parquet").write_text("mine")
    with pytest.raises(UsageError, match=r"mine\.parquet was not written by tapemill"):
        run_bare(done / "archive", done, passages=True)
    assert not run_bare(done / "archive", done).failures
    assert [file.name for file in (done / "out/passages").iterdir()] == ["mine.parquet"]


@given(st.lists(st.tuples(st.floats(0.3, 12), st.floats(0, 2), st.booleans()), max_size=40))
def test_passages_cover_the_segments_and_keep_a_question_with_its_answer(turns):
    blank, segments, time = transcript("a", "Yes.").segments[0], [], 0
    for seconds, pause, is_asked in turns:
        for text in ["Why?", "Because."] if is_asked else ["Well."]:
            segments.append(replace(blank, start_time=time, end_time=time + seconds, text=text))
            time += seconds + pause
    passages = cut_passages(segments)
    assert [each for passage in passages for each in passage] == segments
    assert all(each[-1].text != "Why?" for each in passages)
    assert all(each[-1].end_time - each[0].start_time < 70 for each in passages)
