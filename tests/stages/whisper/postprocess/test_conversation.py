"""What talk has and read speech lacks: fillers, repeats, a second language and doubt."""

import itertools
import json
import re
import shutil
import statistics
import subprocess

import numpy as np
import pytest
import soundfile
import soxr
from typer.testing import CliRunner

from tapemill.cli.app import app
from tapemill.scoring.errors import compare
from tapemill.store.report import overview
from tests.sounds import RATE, breath, hiss, vowel
from tests.stages.whisper.postprocess.recordings import by_name, text, write
from tests.support import computed, full, run_directly, table, word_errors

MODELS = ["tiny", pytest.param("small", marks=pytest.mark.full)]


@pytest.fixture(scope="module")
def german(data):
    return soundfile.read(data / "reference/german.flac")[0]


def spoken(words, file, *options):
    if not shutil.which("espeak-ng"):
        pytest.skip("espeak-ng is not installed")
    file.parent.mkdir(exist_ok=True)
    subprocess.run(["espeak-ng", *options, "-w", file, words], check=True)
    return file


def test_breaths_and_fillers_cost_no_retry_and_are_not_missed_speech(speech, said, tmp_path):
    between = [hiss(0.3), breath(), hiss(0.3), vowel(0.5), hiss(0.3), breath(), hiss(0.3)]
    archive = write(tmp_path / "archive", a=[speech["apples"], *between, speech["table"]])
    assert computed(run_directly(archive, tmp_path))["encode"] == 1
    own = by_name(tmp_path / "out")["a"]
    assert word_errors(said["apples"] + said["table"], text(own)) < 0.07
    assert "missed" not in own["recordings"][0]["flags"]


@pytest.mark.full
def test_an_interview_needs_few_retries(data, tmp_path):
    file, given = data / "speakers/osce-CAR0001.mp3", {"model": "small", "language": "en"}
    first = run_directly(file, tmp_path, settings={"decode.second_pass": False}, **given)
    second = run_directly(file, tmp_path, reset="decode.second_pass", **given)
    assert computed(second)["encode"] < computed(first)["encode"] / 10


@pytest.mark.parametrize("model", MODELS)
def test_calls_are_flagged_only_for_lost_speech_and_keep_their_first_words(data, tmp_path, model):
    run_directly(data / "calls", tmp_path, model=model, channels="split", language="en")
    found = by_name(tmp_path / "out")
    missed = {name[:10] for name, own in found.items() if "missed" in own["recordings"][0]["flags"]}
    assert missed == ({"hvb-a7ccc3"} if model == "small" else set())  # it skips "for Tuesday"
    assert "Thank you for calling" in text(found["hvb-ff0296d00e5e4184"])


@pytest.mark.parametrize("model", ["tiny", *full("base", "small")])
def test_no_retry_invents_words_for_the_noise_on_a_line(data, tmp_path, model):
    file, written = data / "clips/invented_retry.wav", []
    for second_pass in False, True:
        run_directly(
            file, tmp_path, model=model, channels=1, settings={"decode.second_pass": second_pass}
        )
        said = file.with_suffix(".ch1.txt").read_text()
        written.append(compare(said, text(by_name(tmp_path / "out")["invented_retry"])))
    assert written[1].errors <= written[0].errors
    assert model != "small" or written[1].insertions == 0


@pytest.mark.parametrize("model", ["tiny", *full("base")])
def test_a_number_that_is_said_in_parts_has_each_part_at_its_time(tmp_path, model):
    parts = []
    for words in "My phone number is 4 1 5", "7 2 3", "9 8 4 6":
        sound, rate = soundfile.read(
            spoken(words, tmp_path / "part.wav", "-v", "en-us", "-s", "150")
        )
        parts += [soxr.resample(sound, rate, RATE), hiss(5)]
    run_directly(write(tmp_path / "archive", a=parts), tmp_path, model=model, language="en")
    own, edges = by_name(tmp_path / "out")["a"], np.cumsum([len(part) for part in parts]) / RATE
    digits = ["".join(filter(str.isdigit, each["text"])) for each in own["segments"]]
    assert (digits[:2], len(digits)) == (["415", "723"], 3)
    ends = [each["end_time"] - 0.3 for each in own["segments"]]
    assert np.searchsorted(edges, ends).tolist() == [0, 2, 4]
    assert {region["kind"] for region in own["regions"]} == {"speech"}


@pytest.mark.full
def test_a_phrase_said_eight_times_is_written_eight_times(data, tmp_path):
    phrase, rate = soundfile.read(data / "formats/english.wav")
    archive = write(tmp_path / "archive", a=[soxr.resample(phrase, rate, RATE)] * 8)
    run_directly(archive, tmp_path, model="small")
    words = table(tmp_path / "out", "words")
    digits = {"one": "1", "two": "2", "three": "3"}
    assert "".join(digits.get(word["term"], word["term"]) for word in words) == "123" * 8
    assert min(word["end_time"] - word["start_time"] for word in words) > 0.05


@pytest.mark.full
def test_fifteen_fives_are_counted(tmp_path):
    words = f"I will read it back. {', '.join(['5 5 5'] * 5)}. That is wrong."
    file = spoken(words, tmp_path / "archive/a.wav", "-v", "en-us", "-s", "140")
    run_directly(file, tmp_path, model="small")
    written = re.sub("[Ff]ive", "5", text(by_name(tmp_path / "out")["a"]))
    assert re.sub(r"[^\w]", "", written) == f"Iwillreaditback{'5' * 15}Thatiswrong"


@pytest.mark.parametrize("model", MODELS)
def test_a_sustained_switch_of_language_is_followed(speech, german, said, tmp_path, model):
    archive = write(tmp_path / "archive", a=[speech["morning"], german, german, german])
    run_directly(archive, tmp_path, model=model)
    segments = table(tmp_path / "out", "segments")
    turns = {
        language: " ".join(each["text"] for each in own)
        for language, own in itertools.groupby(segments, lambda each: each["language"])
    }
    assert list(turns) == ["en", "de"]
    assert word_errors(said["morning"], turns["en"]) < 0.07
    assert turns["de"].count("Wasser") == 3

    run_directly(archive, tmp_path, model=model, settings={"decode.language_scope": "recording"})
    assert {each["language"] for each in table(tmp_path / "out", "segments")} == {"en"}


def test_a_short_phrase_does_not_switch_the_language(speech, german, tmp_path):
    parts = [speech["apples"], german[RATE : 3 * RATE], hiss(0.5), speech["table"]]
    run_directly(write(tmp_path / "archive", a=parts), tmp_path)
    assert {each["language"] for each in table(tmp_path / "out", "segments")} == {"en"}


def test_one_language_costs_no_encoding_more_when_it_is_detected(examples, tmp_path):
    run_directly(examples, tmp_path, language="en")
    assert "encode" not in computed(run_directly(examples, tmp_path))


def test_doubt_is_flagged_and_comes_first_in_status_and_the_report(data, speech, tmp_path):
    apples = speech["apples"]
    archive = write(tmp_path / "archive", clean=apples, inverted=np.stack([apples, -apples], 1))
    shutil.copy(data / "clips/apollo11.mp3", archive / "radio.mp3")
    run_directly(archive, tmp_path, language="en")
    found = by_name(out := tmp_path / "out")
    for own in found.values():
        mean = statistics.fmean(word["probability"] for word in own["words"])
        assert own["recordings"][0]["confidence"] == pytest.approx(mean)
    assert found["clean"]["recordings"][0]["flags"] == []
    flagged = ["low_confidence" in each["flags"] for each in found["radio.mp3"]["segments"]]
    assert statistics.fmean(flagged) > 0.5

    status = json.loads(CliRunner().invoke(app, ["status", str(out), "--json"]).stdout)
    assert [each["path"] for each in status["flagged"]] == ["radio.mp3", "inverted.wav"]
    assert re.search(
        r"radio.* \(confidence \d\d%\)", CliRunner().invoke(app, ["status", str(out)]).stdout
    )
    assert overview.describe(out)[1][0][0] == "radio.mp3"
