import itertools
import os
import shutil

import numpy as np
import pytest
import soundfile

from tapemill.configs.errors import UsageError
from tests.support import computed, full, rows, run_directly, table, word_errors

EVERYTHING = {
    "audio": 4,
    "segmentation": 4,
    "vad": 4,
    "windows": 4,
    "mel": 5,
    "encode": 5,
    "language": 5,
    "decode": 5,
    "align": 5,
    "postprocess": 5,
    "export": 4,
}


@pytest.fixture(scope="module")
def first(examples, tmp_path_factory):
    folder = tmp_path_factory.mktemp("first")
    assert computed(run_directly(examples, folder)) == EVERYTHING
    return folder


@pytest.fixture
def again(first, tmp_path):
    """A copy of the first run's output and cache."""
    return shutil.copytree(first, tmp_path / "again")


def test_the_examples_are_transcribed(first, examples):
    recordings = table(first / "out", "recordings")
    assert len(recordings) == 4
    for row in recordings:
        truth = (examples.with_name("texts") / f"{row['path']}.txt").read_text()
        assert word_errors(truth, row["text"]) < 0.04
        assert (row["status"], row["language"], row["flags"]) == ("ok", "en", [])
        assert row["language_probability"] > 0.9


@pytest.mark.parametrize("timestamps", [False, True])
def test_rows_are_in_order_within_the_recording_and_agree(again, examples, timestamps):
    run_directly(examples, again, settings={"decode.timestamps": timestamps})
    found = rows(again / "out")
    for recording in found.pop("recordings"):
        own = {n: [r for r in each if r["path"] == recording["path"]] for n, each in found.items()}
        for each in own.values():
            times = [
                0,
                *(row[k] for row in each for k in ("start_time", "end_time")),
                recording["duration"],
            ]
            assert times == sorted(times)
            assert all(row["start_time"] < row["end_time"] for row in each)
        assert [word["word_index"] for word in own["words"]] == list(range(len(own["words"])))
        by_segment = itertools.groupby(own["words"], lambda word: word["segment"])
        texts = [" ".join(word["word"] for word in words) for _, words in by_segment]
        assert texts == [segment["text"] for segment in own["segments"]]
        assert " ".join(texts) == recording["text"]


def test_a_second_run_skips_everything_even_without_a_cache(again, examples):
    before = table(again / "out", "recordings")
    shutil.rmtree(again / "cache")
    summary = run_directly(examples, again, batch_size=3, threads=1)
    assert (computed(summary), summary.skipped) == ({}, 4)
    assert table(again / "out", "recordings") == before
    assert len(table(again / "out", "runs")) == 22


@pytest.mark.parametrize(
    "stage",
    [
        "audio",
        "decode",
        "align",
        "postprocess",
        "export",
        *full("segmentation", "vad", "windows", "mel", "encode", "language"),
    ],
)
def test_from_recomputes_that_stage_and_the_later_ones(first, again, examples, stage):
    summary = run_directly(examples, again, from_stage=stage)
    assert computed(summary) == dict(list(EVERYTHING.items())[list(EVERYTHING).index(stage) :])
    runs = [row for row in table(again / "out", "runs") if row["run_id"] == summary.run_id]
    assert {row["stage"]: row["computed"] + row["reused"] for row in runs} == EVERYTHING
    assert rows(again / "out") == rows(first / "out")


def test_until_leaves_only_the_cache_and_runs_and_the_next_run_goes_on(first, examples, tmp_path):
    assert (
        list(computed(run_directly(examples, tmp_path, until_stage="vad"))) == list(EVERYTHING)[:3]
    )
    assert list(computed(run_directly(examples, tmp_path, until_stage="encode"))) == [
        "windows",
        "mel",
        "encode",
    ]
    assert (table(tmp_path / "out", "recordings"), len(table(tmp_path / "out", "runs"))) == ([], 22)
    assert list(computed(run_directly(examples, tmp_path))) == list(EVERYTHING)[6:]
    assert rows(tmp_path / "out") == rows(first / "out")


@pytest.mark.parametrize(
    ("settings", "stages"),
    [
        ({"align.median_width": 1}, ["align", "postprocess", "export"]),
        ({"align.enabled": False}, ["postprocess", "export"]),
        ({"decode.language": "en"}, ["export"]),
        ({"decode.temperatures": [0]}, ["decode", "align", "postprocess", "export"]),
    ],
)
def test_a_changed_setting_reruns_only_what_it_affects(again, examples, settings, stages):
    for kind in ("samples", "mel"):
        shutil.rmtree(again / "cache" / kind)
    assert list(computed(run_directly(examples, again, settings=settings))) == stages


def test_a_damaged_cache_costs_time_and_nothing_else(first, again, examples):
    for file in (again / "cache").rglob("*.arrow"):
        if file.parent.parent.name != "windows":
            os.truncate(file, file.stat().st_size // 2)
    summary = run_directly(examples, again, from_stage="export")
    durations = [row["duration"] for row in table(again / "out", "recordings")]
    assert summary.audio_seconds == pytest.approx(sum(durations))
    assert rows(again / "out") == rows(first / "out")


@pytest.mark.unhurried
def test_rows_do_not_depend_on_how_the_work_is_arranged(speech, tmp_path):
    """With noise, and a threshold that some windows meet only at a higher temperature or never."""
    archive, rng = tmp_path / "archive", np.random.default_rng(0)
    archive.mkdir()
    for name, samples in speech.items():
        soundfile.write(
            archive / f"{name}.wav", samples / 2 + rng.normal(0, 0.07, len(samples)), 16000
        )
    settings = {"decode.logprob_threshold": -0.35, "decode.temperatures": [0, 0.3, 0.6]}

    summary = run_directly(archive, tmp_path / "a", settings=settings, batch_size=8, threads=1)
    wanted = rows(tmp_path / "a/out")
    assert summary.decoding.fallbacks >= 3
    assert len({segment["temperature"] for segment in wanted["segments"]}) >= 2

    run_directly(
        archive,
        tmp_path / "b",
        settings=settings | {"run.shard_windows": 1},
        batch_size=1,
        threads=2,
    )
    for file in sorted(archive.iterdir(), reverse=True):
        run_directly(file, tmp_path / "c", root=archive, settings=settings, batch_size=2, threads=3)
    run_directly(
        archive,
        tmp_path / "d",
        "decode",
        settings=settings,
        batch_size=3,
        cache=tmp_path / "a/cache",
    )
    for other in "bcd":
        assert rows(tmp_path / other / "out") == wanted


def test_without_vad_the_last_window_ends_where_the_audio_does(speech, tmp_path):
    soundfile.write(tmp_path / "a.wav", speech["morning"][: 35 * 16000], 16000)
    settings = {"vad.method": "none", "decode.timestamps": True, "align.enabled": False}
    assert computed(run_directly(tmp_path / "a.wav", tmp_path, settings=settings))["encode"] == 2
    assert 34 < table(tmp_path / "out", "segments")[-1]["end_time"] <= 35
    assert table(tmp_path / "out", "regions")[-1]["end_time"] == 35


def test_words_keep_their_times_across_a_spliced_silence(speech, tmp_path):
    seconds = len(speech["apples"]) / 16000
    soundfile.write(
        tmp_path / "a.wav",
        np.concatenate([speech["apples"], np.zeros(960_000), speech["table"]]),
        16000,
    )
    assert computed(run_directly(tmp_path / "a.wav", tmp_path))["encode"] == 1
    words = {word["term"]: word for word in table(tmp_path / "out", "words")}
    assert seconds - 2 < words["cold"]["end_time"] < seconds + 0.5
    assert seconds + 60 < words["kitchen"]["start_time"] < seconds + 61.5


def test_bad_files_get_a_row_each_and_the_others_finish(first, examples, tmp_path):
    archive = shutil.copytree(examples, tmp_path / "archive")
    (archive / "empty.wav").touch()
    (archive / os.fsdecode(b"caf\xe9.MP3")).write_text("not audio")
    (archive / "gone.flac").symlink_to("nowhere")
    soundfile.write(archive / "silent.wav", np.zeros(16000), 16000)
    summary = run_directly(archive, tmp_path, cache=first / "cache")
    found = {
        row["path"]: (row["status"], row["error"]) for row in table(tmp_path / "out", "recordings")
    }
    assert summary.statuses == {"ok": 4, "failed": 3, "no_speech": 1}
    assert (summary.stages[0].computed, summary.stages[0].reused) == (1, 4)
    for path, cause in {
        "empty.wav": "is empty",
        "caf\\xe9.MP3": "not audio",
        "gone.flac": "is not there",
    }.items():
        assert found[path] == ("failed", summary.failures[path])
        assert cause in found[path][1]
    assert list(run_directly(archive, tmp_path).failures) == ["gone.flac"]


def test_a_file_lost_mid_run_fails_alone_and_keeps_its_earlier_rows(first, examples, tmp_path):
    archive = shutil.copytree(examples, tmp_path / "archive")
    shutil.copytree(first / "cache", tmp_path / "cache")
    run_directly(archive, tmp_path)
    before = rows(tmp_path / "out")

    def call(stage, items):
        if stage == "mel":
            shutil.rmtree(tmp_path / "cache/samples", ignore_errors=True)
            (archive / "orchard/apples.flac").unlink(missing_ok=True)

    summary = run_directly(archive, tmp_path, "mel", before=call)
    assert (list(summary.failures), summary.statuses) == (["orchard/apples.flac"], {"ok": 3})
    assert rows(tmp_path / "out") == before


def test_paths_stay_as_they_were_when_a_subfolder_is_given(again, examples):
    assert run_directly(examples / "harbour", again).skipped == 2


def test_two_files_with_one_path_are_refused(again, examples, tmp_path):
    (tmp_path / "other/orchard").mkdir(parents=True)
    shutil.copy(examples / "harbour/evening.mp3", tmp_path / "other/orchard/apples.flac")
    with pytest.raises(UsageError, match="--root"):
        run_directly(tmp_path / "other", again)


def test_languages_are_detected_for_each_recording(data, tmp_path):
    run_directly(data / "reference", tmp_path)
    found = {row["path"]: row["language"] for row in table(tmp_path / "out", "recordings")}
    assert found == {
        "chinese.flac": "zh",
        "german.flac": "de",
        "jfk.flac": "en",
        "reading.flac": "en",
    }


@pytest.mark.full
def test_small_transcribes_real_speech(data, tmp_path):
    files = sorted((data / "longform").glob("*.flac"))[:4]
    run_directly(files, tmp_path, model="small")
    texts = [row["text"] for row in table(tmp_path / "out", "recordings")]
    truth = " ".join(file.with_suffix(".txt").read_text() for file in files)
    assert word_errors(truth, " ".join(texts).replace("-", " ")) < 0.07
