"""Speakers from RTTM files and from channels, which need no network, and all that they reach."""

import itertools
import json
import re
import shutil
import sys
from pathlib import Path

import duckdb
import numpy as np
import pytest
import soundfile
import srt
import webvtt

import tapemill as api
from tapemill.cli.results import search
from tapemill.configs.errors import UsageError
from tapemill.configs.loading import load_settings
from tapemill.stages.speakers import naming
from tapemill.stages.transcript import TimedText
from tapemill.store.tables import migrations, parts
from tapemill.store.tables.corrections import given_names
from tapemill.store.tables.schemas import find_table
from tapemill.text.readers.rttm import RttmFile
from tapemill.text.words import Segment, Word
from tests.sounds import RATE, hiss
from tests.support import computed, planned, rows, run_directly, table


@pytest.fixture(scope="module")
def finished(examples, tmp_path_factory):
    folder = tmp_path_factory.mktemp("speakers")
    run_directly(examples / "orchard", folder)
    return folder


@pytest.fixture
def talk(finished, examples, tmp_path):
    """Runs a finished recording, whose RTTM file changes the speaker at its fifth word."""
    shutil.copytree(finished, tmp_path, dirs_exist_ok=True)
    change = table(tmp_path / "out", "words")[4]["start_time"]
    (tmp_path / "rttm").mkdir()
    write_rttm(tmp_path, ("Zed", 0, change), ("<b>Al", change, 999))

    def run(start=run_directly, **given):
        return start(examples / "orchard", tmp_path, speakers_from=tmp_path / "rttm", **given)

    return run


def write_rttm(folder, *turns):
    lines = (f"SPEAKER x 1 {a} {b - a} <NA> <NA> {who} <NA> <NA>\n" for who, a, b in turns)
    (folder / "rttm/apples.rttm").write_text("".join(lines))


def test_speakers_reach_the_tables_the_files_and_search(talk, tmp_path, capsys, monkeypatch):
    for name in ("onnxruntime", "scipy"):
        monkeypatch.setitem(sys.modules, name, None)
    before = rows(tmp_path / "out")
    assert talk(planned) == ["export"]
    assert computed(talk(formats="all")) == {"export": 1}
    found, files = rows(tmp_path / "out"), tmp_path / "out/transcripts"
    words, (recording,) = [word["word"] for word in before["words"]], found["recordings"]
    first, rest = " ".join(words[:4]), " ".join(words[4:])
    assert [word["speaker"] for word in found["words"]] == ["Zed"] * 4 + ["<b>Al"] * len(words[4:])
    assert len(found["segments"]) == len(before["segments"]) + 1
    head, tail = found["segments"][:2]
    assert head["tokens"] + tail["tokens"] == before["segments"][0]["tokens"]
    assert [turn["speaker"] for turn in found["turns"]] == ["Zed", "<b>Al"]
    assert found["turns"][1]["end_time"] == recording["duration"]
    assert recording["text"] == f"Zed: {first}\n<b>Al: {rest}"
    assert (files / "apples.flac.txt").read_text() == recording["text"] + "\n"

    cues = [cue.content for cue in srt.parse((files / "apples.flac.srt").read_text())]
    assert len(cues) > 3
    assert " ".join(cues).split() == f"Zed: {first} <\u2060b>Al: {rest}".split()
    voices = [cue.voice for cue in webvtt.read(files / "apples.flac.vtt")]
    assert [voice for voice, _ in itertools.groupby(voices)] == ["Zed", "&lt;b&gt;Al"]
    segments = json.loads((files / "apples.flac.json").read_text())["segments"]
    assert (segments[0]["speaker"], segments[1]["words"][0]["speaker"]) == ("Zed", "<b>Al")
    assert RttmFile.of(files / "apples.flac.rttm").turns() == [
        (
            0,
            turn["speaker"],
            *(pytest.approx(turn[t], abs=1e-3) for t in ("start_time", "end_time")),
        )
        for turn in found["turns"]
    ]
    search(tmp_path / "out", [words[1]])
    assert capsys.readouterr().out.splitlines()[0].split("\t")[2] == f"Zed: {first}"


def test_an_edited_file_is_taken_in_and_a_bad_line_changes_nothing(talk, tmp_path):
    talk()
    assert talk().skipped == 1
    write_rttm(tmp_path, ("Cy", 0, 999))
    assert computed(talk()) == {"export": 1}
    stored = rows(tmp_path / "out")
    assert {word["speaker"] for word in stored["words"]} == {"Cy"}
    write_rttm(tmp_path, ("Cy", 0, 9), ("Di", 9, 2))
    for start in (planned, run_directly):
        with pytest.raises(UsageError, match=r"apples\.rttm, line 2: its duration, '-7'"):
            talk(start)
    assert rows(tmp_path / "out") == stored


def test_a_manifest_names_speakers_by_their_first_words(talk, tmp_path):
    change = table(tmp_path / "out", "words")[4]["start_time"]
    write_rttm(tmp_path, ("b", 0, 0.01), ("a", 0.02, change), ("b", change, 999))  # b coughs first
    (tmp_path / "list.csv").write_text('path,speakers.names,speakers\napples.flac,"Ann, Bo",two\n')
    assert computed(talk(manifest=tmp_path / "list.csv")) == {"export": 1}
    found = rows(tmp_path / "out")
    assert [turn["speaker"] for turn in found["turns"]] == ["Bo", "Ann", "Bo"]
    assert found["recordings"][0]["text"].startswith("Ann: ")
    assert found["recordings"][0]["metadata"] == [("speakers", "two")]


def test_transcribe_takes_an_rttm_file_and_gives_words_with_speakers(talk, examples, tmp_path):
    given = {"cache": tmp_path / "cache", "speakers_from": tmp_path / "rttm"}
    first, second, *_ = api.transcribe(examples / "orchard/apples.flac", "tiny", **given)[
        "segments"
    ]
    assert [word["speaker"] for word in first["words"]] + [second["speaker"]] == ["Zed"] * 4 + [
        "<b>Al"
    ]


def test_diarization_without_its_extra_says_what_to_install(finished, examples, monkeypatch):
    monkeypatch.setitem(sys.modules, "scipy", None)
    with pytest.raises(
        UsageError, match=r"--diarize needs scipy\. Install tapemill with its `speak"
    ):
        run_directly(examples / "orchard", finished, diarize=True)


def test_the_manuals_queries_give_talk_time_interruptions_and_silence(talk, tmp_path, monkeypatch):
    write_rttm(tmp_path, ("A", 1, 5), ("B", 2, 2.5), ("B", 4, 7), ("A", 9.5, 10.5))
    talk()
    monkeypatch.chdir(tmp_path)
    page = (Path(__file__).parents[3] / "docs/speakers.md").read_text()
    queries = re.findall(r"```sql\n(.*?)```", page, re.S)
    assert [duckdb.connect().sql(query).fetchall() for query in queries] == [
        [("apples.flac", "A", 2, 5, 59), ("apples.flac", "B", 2, 3.5, 41)],
        [("apples.flac", 4, "B", "A")],
        [("apples.flac", 7, 2.5)],
    ]


@pytest.fixture(scope="module")
def calls(speech, tmp_path_factory):
    """A stereo call, the same as mono, and that mono saved as stereo."""
    folder = tmp_path_factory.mktemp("calls")
    (folder / "archive").mkdir()
    sides = np.stack([hiss(9), hiss(9)[::-1]], axis=1)
    sides[: 3 * RATE, 0] += speech["apples"][: 3 * RATE]
    sides[5 * RATE : 8 * RATE, 1] += speech["table"][: 3 * RATE]
    mono = sides.sum(axis=1, keepdims=True)
    for name, samples in {"stereo": sides, "mono": mono, "twice": mono.repeat(2, 1)}.items():
        soundfile.write(folder / f"archive/{name}.wav", samples, RATE)
    return folder


def speakers_in(found, name):
    return {(row["path"], row["channel"], row["speaker"]) for row in found[name]}


def test_channel_names_are_not_given_to_a_recording_with_one_channel_of_sound(calls, caplog):
    run_directly(calls / "archive", calls, channel_names="caller,agent")
    found, named = rows(calls / "out"), {("stereo.wav", 0, "caller"), ("stereo.wav", 1, "agent")}
    assert speakers_in(found, "words") == {("mono.wav", 0, None), ("twice.wav", 0, None), *named}
    assert speakers_in(found, "turns") == named
    flagged = [row["path"] for row in found["recordings"] if "too_few_channels" in row["flags"]]
    assert flagged == ["mono.wav", "twice.wav"]
    assert "mono.wav has one channel of sound, so 2 channel names cannot tell" in caplog.text


@pytest.mark.parametrize(
    "given",
    [
        {"channels": "split"},
        {"channel_names": "caller,agent"},
        {"channels": "split", "settings": {"align.enabled": False}},
    ],
)
def test_split_channels_get_the_turns_that_a_migration_would_give_them(calls, given):
    run_directly(calls / "archive", calls, **given)
    turns = table(calls / "out", "turns")
    assert [turn["channel"] for turn in turns if turn["path"] == "stereo.wav"] == [0, 1]
    migrated = migrations.add_table(
        find_table("turns"), lambda name: parts.read(calls / "out", name, 0)
    )
    assert sorted(migrated.to_pylist(), key=str) == sorted(turns, key=str)


def test_an_excluded_recordings_file_is_not_lent_to_its_namesake(done, caplog):
    for name in ("a", "b"):
        (done / "archive" / name).mkdir()
        shutil.copy(done / "archive/0.wav", done / "archive" / name / "x.wav")
    (done / "rttm/a").mkdir(parents=True)
    (done / "rttm/a/x.rttm").write_text("SPEAKER x 1 0 4 <NA> <NA> Ann <NA> <NA>")
    run_directly(done / "archive", done, speakers_from=done / "rttm", include="b")
    assert table(done / "out", "turns") == []
    assert "has no RTTM file for 1 of the recordings, such as b/x.wav" in caplog.text


@pytest.mark.parametrize(
    ("labels", "key", "old", "new", "wanted"),
    [
        (["Ann Lee", "Ann Lee 2"], "audio.channel_names", ["Ann Lee"], ["A"], ["A", "A 2"]),
        (
            ["Customer", "Agent"],
            "audio.channel_names",
            ["a", "c"],
            ["X", "Y"],
            ["Customer", "Agent"],
        ),
        (["Op", "SPEAKER_00", "SPEAKER_01"], "speakers.names", [], ["I", "P"], ["Op", "I", "P"]),
        (["Bo Li", "Ann Lee"], "speakers.names", ["Ann", "Bo"], ["P1", "P2"], ["P2", "P1"]),
        (["Ann", "Bo"], "speakers.names", [], ["Bo", "P1"], ["Bo", "P1"]),
        (["Bo", "Ann"], "speakers.names", [], ["Ann", "Bo"], ["Bo", "Ann"]),
    ],
)
def test_a_new_name_finds_the_right_one_of_a_persons_labels(labels, key, old, new, wanted):
    segments = tuple(
        Segment((Word(" so", n, n + 1, 1, name),), "en") for n, name in enumerate(labels)
    )
    before, after = (load_settings(settings={key: names}) for names in (old, new))
    text = TimedText(
        (segments,), ((),), (0,), "en", None, has_names=True, names=given_names(before)
    )
    renamed = dict(naming._new_names(text, after))
    assert [renamed.get(label, label) for label in labels] == wanted
