"""Awkward recordings, made from the examples and transcribed in one run."""

import collections

import numpy as np
import pytest
import soundfile

from tapemill.configs import languages
from tapemill.model.syllables import measure_voicing
from tapemill.model.whisper.decoding.fallback import TemperatureFallback
from tapemill.model.whisper.decoding.searches import Hypothesis
from tapemill.model.whisper.decoding.slots import WindowState
from tapemill.model.whisper.shapes import POSITIONS
from tapemill.stages.gaps import find_gaps
from tapemill.stages.syllables import Syllables
from tests.sounds import RATE, clapping, hiss, music, ringing, whispered
from tests.stages.whisper.postprocess.recordings import by_name, seconds_of, text, write
from tests.support import computed, run_directly, table, word_errors

WITHOUT_SPEECH = {
    "ringing": ringing(20),
    "music": music(20),
    "clapping": clapping(8),
    "noise": hiss(8, 0.05),
}


@pytest.fixture(scope="module")
def found(speech, tmp_path_factory):
    folder = tmp_path_factory.mktemp("kinds")
    apples, table, first = speech["apples"], speech["table"], first_sentence(speech)
    write(
        folder / "archive",
        **WITHOUT_SPEECH,
        music_around=[music(9), apples, music(9)],
        quiet_speaker=[apples, table / 25 + hiss(len(table) / RATE)],
        said_twice=[first, table, first],
        chorus=[first] * 9,
        long_pauses=[hiss(20), apples, hiss(20), table, hiss(20)],
        short_pause=[apples, hiss(1.2), table],
        lone_word=[hiss(20), speech["morning"][: round(0.9 * RATE)], hiss(20)],
        noisy=apples + hiss(len(apples) / RATE, apples.std() / 2),
        inverted=np.stack([apples, -apples], axis=1),
    )
    run_directly(folder / "archive", folder)
    return by_name(folder / "out")


def first_sentence(speech):
    """Of the one about the kitchen table."""
    levels = np.convolve(speech["table"] ** 2, np.ones(1600), "same")
    return speech["table"][: 2 * RATE + levels[2 * RATE : round(3.3 * RATE)].argmin()]


@pytest.mark.parametrize("name", WITHOUT_SPEECH)
def test_sound_that_is_not_speech_gets_no_words(found, name):
    (row,) = found[name]["recordings"]
    assert (row["status"], row["text"], row["language"]) == ("no_speech", "", None)
    assert {region["kind"] for region in found[name]["regions"]} == {"not_speech"}


def test_music_around_speech_stays_out_of_the_text(found, said, speech):
    own = found["music_around"]
    assert word_errors(said["apples"], text(own)) < 0.07
    assert own["words"][0]["start_time"] > 8.7
    assert own["words"][-1]["end_time"] < 9.3 + len(speech["apples"]) / RATE
    assert seconds_of(own, "not_speech") > 17


@pytest.mark.parametrize(
    ("name", "parts"),
    [
        ("quiet_speaker", ["apples", "table"]),
        ("long_pauses", ["apples", "table"]),
        ("noisy", ["apples"]),
        ("inverted", ["apples"]),
    ],
)
def test_no_speech_is_lost(found, said, name, parts):
    assert word_errors(" ".join(said[part] for part in parts), text(found[name])) < 0.12
    assert seconds_of(found[name], "missed") == 0


def test_what_the_reader_noticed_is_flagged_on_the_row(found):
    assert found["inverted"]["recordings"][0]["flags"] == ["opposite_polarity"]


def test_a_lone_word_is_kept_at_its_time(found):
    words = found["lone_word"]["words"]
    assert [word["term"] for word in words] == ["good"]
    assert 20.4 < words[0]["start_time"] < words[-1]["end_time"] < 21


@pytest.mark.parametrize(("name", "times"), [("said_twice", 3), ("chorus", 9)])
def test_an_honest_repetition_survives(found, name, times):
    assert [word["term"] for word in found[name]["words"]].count("kitchen") == times
    assert "repetitive" not in found[name]["recordings"][0]["flags"]


@pytest.mark.parametrize(
    ("name", "before", "pause"), [("short_pause", 0, 1.2), ("long_pauses", 20, 20)]
)
def test_no_word_or_segment_reaches_into_a_pause(found, speech, name, before, pause):
    opens = before + len(speech["apples"]) / RATE
    for row in found[name]["words"] + found[name]["segments"]:
        assert row["end_time"] < opens + 0.1 or row["start_time"] > opens + pause - 0.1


@pytest.fixture
def one_window(speech, tmp_path):
    return write(tmp_path / "archive", a=[speech["apples"], speech["table"]])


# With room for only a few words, all of the window is retried, and no flagged segment is left.
@pytest.mark.parametrize(
    ("positions", "windows", "flags"), [(44, 2, ["token_limit"]), (8, 4, []), (5, 4, [])]
)
def test_speech_past_the_token_limit_is_decoded_again(
    one_window, tmp_path, said, monkeypatch, positions, windows, flags
):
    start_attempt = WindowState.start_attempt

    def with_little_room(slot):
        whole = ":" not in slot.request.key
        slot.prompt += [0] * (POSITIONS - positions) * whole
        start_attempt(slot)
        del slot.prompt[4:]

    monkeypatch.setattr(WindowState, "start_attempt", with_little_room)
    assert computed(run_directly(one_window, tmp_path))["decode"] == windows
    own = by_name(tmp_path / "out")["a"]
    assert word_errors(said["apples"] + said["table"], text(own)) < 0.05
    assert own["recordings"][0]["flags"] == flags
    assert computed(run_directly(one_window, tmp_path, "decode")) == {
        "decode": windows,
        "align": windows,
        "postprocess": windows,
        "export": 1,
    }


@pytest.mark.parametrize("settings", [{}, {"align.method": "openai"}, {"align.enabled": False}])
def test_speech_after_the_start_of_a_loop_is_decoded_again(
    one_window, tmp_path, said, monkeypatch, settings
):
    finish_attempt = TemperatureFallback.finish_attempt

    def looping_in_the_whole_window(fallback, hypothesis):
        if len(hypothesis.tokens) > 60:
            tokens = hypothesis.tokens[:18] + hypothesis.tokens[18:21] * 50
            hypothesis = Hypothesis(tokens, [-0.1] * len(tokens))
        return finish_attempt(fallback, hypothesis)

    monkeypatch.setattr(TemperatureFallback, "finish_attempt", looping_in_the_whole_window)
    assert run_directly(one_window, tmp_path, settings=settings).decoding.fallbacks == 0
    own = by_name(tmp_path / "out")["a"]
    assert word_errors(said["apples"] + said["table"], text(own)) < 0.07
    assert seconds_of(own, "missed") == 0
    assert computed(run_directly(one_window, tmp_path, "decode", settings=settings))["decode"] > 1


def test_a_whisper_that_got_no_words_beside_plain_speech_is_a_gap(speech):
    plain = speech["apples"]
    samples = np.concatenate(
        [plain, whispered(speech["table"]) + hiss(len(speech["table"]) / RATE, 1e-4)]
    )
    syllables = Syllables(measure_voicing(samples.astype(np.float32)), 30)
    ((start, end),) = find_gaps(syllables, len(samples), False, [(0, len(plain))])
    assert end - start > 2 * RATE


def test_a_dense_language_gets_short_windows_when_it_is_detected(
    one_window, tmp_path, said, monkeypatch
):
    monkeypatch.setitem(languages._WINDOW_SECONDS, "en", 10)
    decoded, start_attempt = [], WindowState.start_attempt

    def noted(slot):
        decoded.append(slot.request.seconds)
        start_attempt(slot)

    monkeypatch.setattr(WindowState, "start_attempt", noted)
    run_directly(one_window, tmp_path)
    assert (len(decoded) > 1, max(decoded) <= 10) == (True, True)
    own = by_name(tmp_path / "out")["a"]
    assert word_errors(said["apples"] + said["table"], text(own)) < 0.05
    assert own["recordings"][0]["flags"] == []


def test_until_align_includes_the_second_pass(one_window, tmp_path, monkeypatch):
    monkeypatch.setattr("tapemill.model.whisper.decoding.slots.POSITIONS", 44)
    assert computed(run_directly(one_window, tmp_path, until_stage="align"))["align"] > 1
    assert list(computed(run_directly(one_window, tmp_path))) == ["export"]


@pytest.mark.parametrize("settings", [{"decode.second_pass": False}, {"vad.method": "none"}])
def test_without_a_second_pass_it_is_a_missed_region(one_window, tmp_path, settings, monkeypatch):
    monkeypatch.setattr("tapemill.model.whisper.decoding.slots.POSITIONS", 44)
    assert computed(run_directly(one_window, tmp_path, settings=settings))["decode"] == 1
    own = by_name(tmp_path / "out")["a"]
    assert 6 < seconds_of(own, "missed") < 11
    assert "missed" in own["recordings"][0]["flags"]


def test_a_glossary_does_not_leak_into_sound_without_speech(speech, said, tmp_path):
    archive = write(tmp_path / "archive", **WITHOUT_SPEECH, tail=[speech["apples"], hiss(12, 0.02)])
    run_directly(archive, tmp_path, glossary=["Njord", "Skadi Holm", "Tapemill", "Kubernetes"])
    texts = {row["path"]: row["text"] for row in table(tmp_path / "out", "recordings")}
    assert word_errors(said["apples"], texts.pop("tail.wav")) < 0.07
    assert set(texts.values()) == {""}


def test_a_call_with_leakage_is_a_dialogue_with_each_sentence_once(speech, said, tmp_path):
    left = np.concatenate([speech["apples"], hiss(len(speech["table"]) / RATE)])
    right = np.concatenate([hiss(len(speech["apples"]) / RATE), speech["table"]])
    archive = write(tmp_path / "archive", a=np.stack([left + right / 20, right + left / 20], 1))
    run_directly(archive, tmp_path, channel_names="Ann,Bo")
    ann, bo = text(by_name(tmp_path / "out")["a"]).split("\n")
    assert word_errors("Ann " + said["apples"], ann) + word_errors("Bo " + said["table"], bo) < 0.1


def test_replacements_keep_times_and_need_no_decoding(one_window, tmp_path):
    run_directly(one_window, tmp_path)
    before = {word["term"]: word for word in table(tmp_path / "out", "words")}
    summary = run_directly(one_window, tmp_path, replace={"kitchen table": "worktop"})
    assert list(computed(summary)) == ["export"]
    (word,) = (word for word in table(tmp_path / "out", "words") if word["term"] == "worktop")
    wanted = before["kitchen"]["start_time"], before["table"]["end_time"]
    assert (word["start_time"], word["end_time"]) == wanted


def test_silero_keeps_speech_and_spares_the_model_music(speech, said, tmp_path):
    archive = write(tmp_path / "archive", a=[music(35), speech["apples"]], b=ringing(10))
    summary = run_directly(archive, tmp_path, settings={"vad.method": "silero"})
    assert (computed(summary)["encode"], summary.statuses) == (1, {"ok": 1, "no_speech": 1})
    assert word_errors(said["apples"], text(by_name(tmp_path / "out")["a"])) < 0.07


def test_windows_without_speech_do_not_decide_the_language(data, tmp_path):
    german, _ = soundfile.read(data / "reference/german.flac")
    archive = write(tmp_path / "archive", a=[ringing(29), german, music(145)])
    run_directly(archive, tmp_path)
    (row,) = table(tmp_path / "out", "recordings")
    assert (row["language"], row["language_probability"] > 0.8) == ("de", True)


def test_the_language_can_follow_a_switch(data, speech, said, tmp_path):
    german, _ = soundfile.read(data / "reference/german.flac")
    archive = write(tmp_path / "archive", a=[speech["apples"], hiss(0.5), german])
    run_directly(archive, tmp_path, settings={"decode.language_scope": "window"})
    segments = table(tmp_path / "out", "segments")
    english = " ".join(each["text"] for each in segments if each["language"] == "en")
    assert word_errors(said["apples"], english) < 0.07
    assert segments[-1]["language"] == "de"


def test_real_sound_without_speech_gets_no_words(data, tmp_path):
    assert run_directly(data / "nospeech", tmp_path).statuses == {"no_speech": 6}


@pytest.mark.full
@pytest.mark.parametrize("model", ["tiny", "small"])
def test_noisy_radio_and_a_meeting_keep_their_speech(data, tmp_path, model):
    files = [data / "clips/apollo11.mp3", data / "clips/tst00.wav"]
    run_directly(files, tmp_path, model=model)
    counts = collections.Counter(word["path"] for word in table(tmp_path / "out", "words"))
    assert (counts["apollo11.mp3"] > 90, counts["tst00.wav"] > 30) == (True, True)
