"""Diarization with the real networks, on a telephone call whose two sides were mixed."""

import itertools
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import soundfile

import tapemill as api
from tapemill.commands.cache import usage
from tapemill.commands.forget import forget
from tapemill.configs.options import Options
from tapemill.model.speakers.segmentation import SegmentationModel
from tapemill.store.folder import Store
from tapemill.text.readers.rttm import RttmFile
from tests.support import computed, places, planned, rows, run_directly, table, tapemill

CALL = "hvb-3a2035"
TWO = ["SPEAKER_00", "SPEAKER_01"]


def run(folder, *stages, start=run_directly, settings=None, **given):
    model = {"speakers.embedding_model": str(folder / "embedding.onnx")}
    return start(folder / "archive", folder, *stages, settings=model | (settings or {}), **given)


def speakers(folder, name="words"):
    return list(dict.fromkeys(row["speaker"] for row in table(folder / "out", name)))


@pytest.fixture(scope="module")
def diarized(data, embedding_model, tmp_path_factory):
    """The call, first transcribed and then diarized, and what that second run computed."""
    folder = tmp_path_factory.mktemp("diarized")
    (folder / "archive").mkdir()
    (folder / "embedding.onnx").symlink_to(embedding_model)
    shutil.copy(data / f"speakers/{CALL}.flac", folder / "archive")
    run_directly(folder / "archive", folder)
    return folder, run(folder, start=planned, diarize=True), computed(run(folder, diarize=True))


@pytest.fixture
def call(diarized, tmp_path):
    folder = shutil.copytree(diarized[0], tmp_path / "copy", symlinks=True)
    with Store(folder / "out") as store:  # it names the original's cache
        store.commit(folder=replace(store.catalogue.folder, caches=(), options=Options()))
    return folder


def test_a_finished_archive_is_diarized_without_whisper(diarized):
    _, named, done = diarized
    assert named == list(done) == ["embeddings", "speakers", "export"]


def test_each_word_of_a_call_gets_its_speaker(diarized, data):
    truth = RttmFile.of(data / f"speakers/{CALL}.rttm").turns()
    names = dict(zip(dict.fromkeys(turn.speaker for turn in truth), TWO, strict=True))
    words = table(diarized[0] / "out", "words")
    assert len(words) > 50
    assert speakers(diarized[0], "turns") == TWO
    for word in words:
        middle = (word["start_time"] + word["end_time"]) / 2
        nearest = min(truth, key=lambda turn: max(turn.start - middle, middle - turn.end))
        assert word["speaker"] == names[nearest.speaker], word


@pytest.mark.parametrize(
    ("given", "count"),
    [({"speakers": 1}, 1), ({"speakers": "3-5"}, 3), ({"settings": {"speakers.threshold": 0}}, 1)],
)
def test_a_new_count_or_threshold_only_clusters_again(call, given, count):
    assert list(computed(run(call, diarize=True, **given))) == ["speakers", "export"]
    assert len(speakers(call, "turns")) == count


def test_a_manifest_gives_a_count_and_names(call):
    (call / "list.csv").write_text(f"path,speakers.count\n{CALL}.flac,2 to 3\n")
    assert list(computed(run(call, manifest=call / "list.csv"))) == ["speakers", "export"]
    (call / "list.csv").write_text(f"path;speakers.count;speakers.names\n{CALL}.flac;2-3;Ann\n")
    assert list(computed(run(call, manifest=call / "list.csv"))) == ["export"]
    assert speakers(call) == ["Ann", "SPEAKER_01"]


def test_it_is_rerun_alone_with_the_same_rows_on_any_number_of_threads(call):
    run(call, diarize=True)
    before = rows(call / "out")
    summary = run(call, "embeddings", diarize=True, threads=3)
    assert list(computed(summary)) == ["embeddings", "speakers", "export"]
    assert rows(call / "out") == before
    assert "embeddings" not in computed(run(call, "align", diarize=True))


def test_forget_removes_the_embeddings(call):
    def entries():
        return [
            each.entries
            for each in usage(call / "cache")
            if each.kind in ("embeddings", "speakers")
        ]

    assert entries() == [1, 1]
    forget(call / "out", [f"{CALL}.flac"], call / "cache")
    assert (sum(entries()), table(call / "out", "turns")) == (0, [])


def test_a_mono_call_among_named_channels_is_diarized_if_asked(call, data):
    shutil.copy(next(data.glob(f"calls/{CALL}*.wav")), call / "archive")
    run(call, channel_names="caller,agent", speakers=2)
    found = {(row["path"][-4:], row["speaker"]) for row in table(call / "out", "words")}
    assert found == {(".wav", "caller"), (".wav", "agent"), *(("flac", name) for name in TWO)}
    assert not any("too_few_channels" in row["flags"] for row in table(call / "out", "recordings"))


def test_one_voice_is_one_speaker_and_silence_is_none(call, speech):
    (call / f"archive/{CALL}.flac").unlink()
    shutil.rmtree(call / "out")
    sounds = {
        "reader": speech["apples"],
        "word": speech["table"][:9000],
        "silence": np.zeros(32000),
    }
    for name, samples in (sounds | {"click": np.ones(20)}).items():
        soundfile.write(call / f"archive/{name}.wav", samples, 16000)
    assert not run(call, diarize=True).failures
    assert speakers(call) == speakers(call, "turns") == TWO[:1]
    assert {row["path"] for row in table(call / "out", "turns")} <= {"reader.wav", "word.wav"}


def test_only_the_clips_are_diarized(call):
    run(call, diarize=True, settings={"vad.clips": "10,20"})
    turns = table(call / "out", "turns")
    assert 10 <= turns[0]["start_time"] < turns[-1]["end_time"] <= 20
    assert speakers(call, "turns") == TWO[:1]


def test_the_command_for_files_and_transcribe_take_whisperxs_options(call):
    file, model = call / f"archive/{CALL}.flac", call / "embedding.onnx"
    flags = "--min_speakers", 2, "--max_speakers", 2, "--set", f"speakers.embedding_model={model}"
    done = tapemill(file, "--diarize", *places(call), *flags)
    assert f" {TWO[1]}: " in done.stdout
    assert (call / f"out/{CALL}.rttm").read_text().startswith(f"SPEAKER {CALL} 1 ")
    given = {"cache": call / "cache", "settings": {"speakers.embedding_model": model}}
    result = api.transcribe(file, "tiny", diarize=True, max_speakers=2, **given)
    assert result["segments"] == json.loads((call / f"out/{CALL}.json").read_text())["segments"]
    assert {word["speaker"] for each in result["segments"] for word in each["words"]} == set(TWO)


@pytest.mark.full
def test_dask_workers_give_the_same_turns(call):
    before = rows(call / "out", ["settings", "result_key"])["turns"]
    flags = "--diarize", "--set", f"speakers.embedding_model={call}/embedding.onnx"
    done = tapemill(
        "run", call / "archive", *places(call), *flags, "--from", "embeddings", "--dask", "local:2"
    )
    assert (done.returncode, "computes them again" in done.stderr) == (0, False)
    assert rows(call / "out", ["settings", "result_key"])["turns"] == before


def test_diarization_runs_only_the_chunks_that_the_vad_has_not(call, monkeypatch):
    counts, real = [], SegmentationModel.__call__
    monkeypatch.setattr(
        SegmentationModel, "__call__", lambda m, x: counts.append(len(x)) or real(m, x)
    )
    run(call, "embeddings", diarize=True)
    seconds = table(call / "out", "recordings")[0]["duration"]
    assert sum(counts) == pytest.approx(seconds / 10, abs=1)


def test_short_answers_go_to_the_person_who_gave_them(data, embedding_model, tmp_path):
    """The doctor asks about surgeries, family and drugs, and says "Okay" after each answer."""
    file, settings = data / "interviews/osce-CAR0002.mp3", {"vad.clips": "300,460"}
    settings["speakers.embedding_model"] = str(embedding_model)
    run_directly(file, tmp_path, language="en", speakers=2, settings=settings)
    words = table(tmp_path / "out", "words")
    doctor = next(word["speaker"] for word in words if word["term"] == "medications")
    answers = [
        b for a, b in itertools.pairwise(words) if a["word"][-1] == "?" and b["term"] == "no"
    ]
    assert len(answers) >= 3
    assert [word["start_time"] for word in answers if word["speaker"] == doctor] == []
    okays = [word["speaker"] == doctor for word in words if word["term"] in ("ok", "okay")]
    assert sum(okays) >= 0.9 * len(okays) > 3
