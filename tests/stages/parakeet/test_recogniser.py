"""Parakeet in the dataflow: with random weights for the wiring, and the real ones for the text."""

import shutil

import numpy as np
import pytest
import soundfile

import tapemill as api
from tapemill.commands.forget import forget
from tapemill.configs.errors import UsageError
from tapemill.stages.parakeet.text_language import is_in_another_language
from tests.model.parakeet import reference
from tests.sounds import RATE, hiss
from tests.stages.whisper.postprocess.recordings import by_name, seconds_of, text, write
from tests.support import computed, planned, rows, run_directly, table, tapemill, word_errors


@pytest.fixture(scope="module")
def random_model(tmp_path_factory):
    reference.save(folder := tmp_path_factory.mktemp("parakeet"))
    return str(folder)


@pytest.fixture
def run(random_model, speech, tmp_path, monkeypatch):
    monkeypatch.setattr("tapemill.stages.parakeet.whisper_windows.DETECTOR", "tiny")
    write(tmp_path / "archive", a=speech["apples"])

    def start(*stages, fallback="tiny", settings=None, by=run_directly, **given):
        settings = {"model.fallback": fallback} | (settings or {})
        return by(
            tmp_path / "archive", tmp_path, *stages, model=random_model, settings=settings, **given
        )

    return start


@pytest.fixture
def trusted(monkeypatch):
    """The random network's words pass for sense."""
    for name in "_is_nonsense", "is_in_another_language":
        monkeypatch.setattr(f"tapemill.stages.parakeet.postprocess.{name}", lambda *_: False)
    monkeypatch.setattr("tapemill.stages.parakeet.postprocess.find_gaps", lambda *_: ())


def models(folder):
    return {row["model"] for row in table(folder / "out", "segments")}


def test_nonsense_is_replaced_by_the_fallbacks_text(run, said, tmp_path):
    run()
    own = by_name(tmp_path / "out")["a"]
    assert word_errors(said["apples"], text(own)) < 0.07
    assert (models(tmp_path), own["recordings"][0]["language"]) == ({"tiny"}, "en")


def test_without_a_fallback_nonsense_is_missed_speech(run, tmp_path, monkeypatch):
    monkeypatch.setattr("tapemill.stages.parakeet.postprocess._FEWEST_JUDGED", 1)
    run(fallback="none", language="en")
    own = by_name(tmp_path / "out")["a"]
    assert (text(own), own["recordings"][0]["flags"]) == ("", ["missed"])
    assert seconds_of(own, "missed") > 8


def test_its_stages_are_cached_rerun_read_and_forgotten(run, trusted, random_model, tmp_path):
    stages = ["mel", "encode", "decode", "align", "postprocess", "export"]
    assert list(computed(run(language="en")))[4:] == stages
    first = rows(tmp_path / "out")
    assert models(tmp_path) == {random_model}
    assert run("decode", by=planned) == list(computed(run("decode", batch_size=1))) == stages[2:]
    assert rows(tmp_path / "out") == first

    mel, features, decoded = (api.read_stage(tmp_path / "out", "a.wav", s) for s in stages[:3])
    assert np.shape(mel["mel"][0].as_py())[1] == reference.MELS
    assert np.shape(features["features"][0].as_py()) == (
        -(-len(mel["mel"][0]) // 8),
        reference.WIDTH,
    )
    assert decoded["text"][0].as_py().split()[:3] == first["recordings"][0]["text"].split()[:3]

    forget(tmp_path / "out", ["a.wav"])
    assert not list((tmp_path / "cache").rglob("*.arrow"))


def test_a_persons_text_is_timed(run, trusted, said, tmp_path):
    run(language="en")
    (file := tmp_path / "a.txt").write_text(said["apples"])
    assert tapemill("correct", tmp_path / "out", "a.wav", file).returncode == 0
    words = table(tmp_path / "out", "words")
    assert [word["word"] for word in words] == said["apples"].split()
    assert (words[0]["start_time"] < 1, words[-1]["end_time"] > 9.5) == (True, True)
    assert models(tmp_path) == {None}


def test_a_language_that_it_lacks_is_never_encoded_and_fails_without_a_fallback(
    run, data, tmp_path
):
    (tmp_path / "archive/a.wav").unlink()
    shutil.copy(max(data.glob("languages/zh/*.[!t]*")), tmp_path / "archive")
    run()
    assert (models(tmp_path), table(tmp_path / "out", "recordings")[0]["language"]) == (
        {"tiny"},
        "zh",
    )
    assert not list((tmp_path / "cache").glob("parakeet_encode/**/*.arrow"))
    (failure,) = run(fallback="none").failures.values()
    assert "does not know Chinese" in failure


@pytest.mark.parametrize(
    ("given", "named"),
    [
        ({"task": "translate"}, "does not translate"),
        ({"prompt": "Hello."}, "reads no prompt"),
        ({"draft": "tiny"}, "--draft"),
        ({"beam_size": 5}, "--beam-size"),
        ({"language": "ja", "fallback": "none"}, "does not know Japanese"),
        ({"fallback": "parakeet"}, "is not Whisper"),
        ({"fallback": "smal"}, "Did you mean small"),
    ],
)
def test_a_setting_that_it_cannot_follow_is_refused_before_any_work(run, tmp_path, given, named):
    with pytest.raises(UsageError, match=named):
        run(**given)
    assert not list(tmp_path.rglob("*.arrow"))


@pytest.mark.parametrize(
    ("sentence", "is_other"),
    [
        ("And then she went to the shop with her brother.", True),
        ("Et puis là il te demande le prénom.", False),
        ("Okay, yes.", False),
    ],
)
def test_a_translated_sentence_is_told_by_its_text(sentence, is_other):
    assert is_in_another_language(sentence, "fr", ["de", "en", "es", "fr"]) == is_other


@pytest.mark.full
def test_the_real_model_keeps_its_sentences_and_leaves_a_chinese_passage_to_whisper(
    data, speech, said, tmp_path
):
    files = sorted(data.glob("languages/zh/*.[!t]*"))[:2]
    chinese = [soundfile.read(file)[0] for file in files]
    parts = [speech["apples"], hiss(0.5), *chinese, hiss(0.5), speech["table"][: 7 * RATE]]
    archive = write(tmp_path / "archive", a=parts, b=speech["apples"])
    shutil.copy(data / "nospeech/room_tone.wav", archive / "c.wav")
    run_directly(archive, tmp_path, model="parakeet")
    found = by_name(tmp_path / "out")
    assert (word_errors(said["apples"], text(found["b"])), text(found["c"])) == (0, "")
    assert {(each["model"], each["language"]) for each in found["a"]["segments"]} == {
        ("parakeet", "en"),
        ("small", "zh"),
    }


@pytest.mark.full
def test_french_that_the_real_model_turns_into_english_goes_to_whisper(data, tmp_path):
    run_directly(data / "clips/fr-conversation.flac", tmp_path, model="parakeet")
    (row,) = table(tmp_path / "out", "recordings")
    assert (row["language"], models(tmp_path)) == ("fr", {"parakeet", "small"})
    assert " the " not in row["text"]
