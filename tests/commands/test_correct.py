import csv
import itertools
import shutil
import statistics

import av
import numpy as np
import pytest
import soundfile

from tapemill.commands.correct import correct, correct_edited, undo
from tapemill.commands.forget import forget
from tapemill.commands.search import search
from tapemill.commands.status import status
from tapemill.configs.errors import UsageError
from tapemill.model.whisper.cpu.engine import CpuEngine
from tests.support import computed, planned, rows, run_directly, table, tapemill

FIXED = "Good morning from the OFFICE, by the wåter!"
FOREIGN = (
    "Quarterly revenue exceeded expectations because several customers renewed their contracts."
)


def of(folder, name, path="0.wav"):
    return [row for row in table(folder / "out", name) if row["path"] == path]


def text_of(folder, path="0.wav"):
    return of(folder, "recordings", path)[0]["text"]


def times(folder, path):
    return [(word["start_time"], word["end_time"]) for word in of(folder, "words", path)]


def fix(folder, text=FIXED, path="0.wav", name="fixed.txt"):
    (folder / name).write_text(text)
    return correct(folder / "out", path, folder / name)


@pytest.fixture(scope="module")
def transcribed(speech, tmp_path_factory):
    folder = tmp_path_factory.mktemp("transcribed")
    (folder / "archive").mkdir()
    soundfile.write(folder / "archive/m.wav", speech["morning"], 16000)
    run_directly(folder / "archive", folder)
    return folder


@pytest.fixture
def morning(transcribed, tmp_path):
    for name in ("archive", "cache"):
        shutil.copytree(transcribed / name, tmp_path / name)
    run_directly(tmp_path / "archive", tmp_path, formats="all")
    return tmp_path


@pytest.mark.parametrize("kind", ["srt", "vtt", "txt", "tsv", "json"])
def test_an_edited_file_reaches_the_tables_and_other_formats_from_cached_features(
    morning, kind, monkeypatch
):
    file, before = morning / f"out/transcripts/m.wav.{kind}", times(morning, "m.wav")
    typed = file.read_text().replace("bicycles", "bycicles").replace("ropes", "roaps")
    file.write_text(typed, newline="\r\n")
    assert status(morning / "out").edited == [f"transcripts/m.wav.{kind}"]
    monkeypatch.setattr(CpuEngine, "encode", None)
    (result,) = correct_edited(morning / "out")
    assert (result.new, result.removed, result.poorly_aligned) == (2, 2, [])
    after, words = times(morning, "m.wav"), [w["term"] for w in of(morning, "words", "m.wav")]
    moved = {
        words[n] for n, pair in enumerate(zip(before, after, strict=True)) if pair[0] != pair[1]
    }
    assert moved <= {"bycicles", "roaps"}
    assert np.abs(np.subtract(before, after)).max() < 0.35
    assert len(list(search(morning / "out", "for bycicles"))) == 1
    assert all("bycicles" in each.read_text() for each in file.parent.iterdir())
    assert (file.read_text(), status(morning / "out").edited) == (typed, [])
    assert planned(morning / "archive", morning) == []


def test_labels_name_the_speakers_and_a_bad_stretch_is_kept_and_flagged(morning, said):
    lines = [line for line in said["morning"].splitlines() if line]
    text = "\n".join([f"Ann Li: {lines[0]} [coughs]", *lines[1:4], FOREIGN, "Bo:", *lines[4:]])
    assert len(fix(morning, text, "m.wav").poorly_aligned) == 1
    segments = of(morning, "segments", "m.wav")
    assert [each["text"] for each in segments if each["flags"]] == [FOREIGN]
    assert [w["word"] for w in of(morning, "words", "m.wav")] == text.replace("Bo:", "").split()[2:]
    assert all(
        a[1] - a[0] > 0 and a[1] <= b[0] for a, b in itertools.pairwise(times(morning, "m.wav"))
    )
    speakers = [turn["speaker"] for turn in of(morning, "turns", "m.wav")]
    assert [name for name, _ in itertools.groupby(speakers)] == ["Ann Li", "Bo"]
    assert of(morning, "recordings", "m.wav")[0]["flags"] == ["corrected", "poorly_aligned"]


@pytest.mark.parametrize(
    "settings", [{"vad.clips": "0,9"}, {"vad.clips": "900,999"}, {"align.enabled": False}]
)
def test_words_are_timed_where_the_model_heard_nothing(morning, said, settings):
    truth = {w["term"]: w["start_time"] for w in of(morning, "words", "m.wav")}
    run_directly(morning / "archive", morning, settings=settings)
    assert fix(morning, said["morning"], "m.wav").poorly_aligned == []
    found = {w["term"]: w["start_time"] for w in of(morning, "words", "m.wav")}
    assert statistics.fmean(abs(found[w] - truth[w]) for w in found.keys() & truth) < 0.05
    assert of(morning, "recordings", "m.wav")[0]["speech_seconds"] > 45
    assert planned(morning / "archive", morning, settings=settings) == []
    forget(morning / "out", ["m.wav"])
    assert [*morning.glob("cache/*/*/*"), *morning.glob("out/.tapemill/corrections/*")] == []


@pytest.mark.parametrize(
    ("text", "reason"), [(FOREIGN, "of its 10 words were found"), ("a " * 99, "99 words for 4 s")]
)
def test_text_of_other_audio_is_refused_and_changes_nothing(done, text, reason):
    before = rows(done / "out")
    with pytest.raises(UsageError, match=f"does not seem to be the text of 0.wav: .*{reason}"):
        fix(done, text)
    assert rows(done / "out") == before
    assert planned(done / "archive", done) == []


def test_it_outlasts_a_lost_cache_other_settings_and_a_rename_until_it_is_undone(done):
    heard = text_of(done)
    shutil.rmtree(done / "cache")
    fix(done)
    timed = times(done, "0.wav")
    shutil.rmtree(done / "cache")
    summary = run_directly(done / "archive/0.wav", done, channels="split", beam_size=2)
    assert list(computed(summary)) == ["audio", "segmentation", "vad", "windows", "export"]
    (done / "archive/0.wav").rename(done / "a.wav")
    run_directly(done / "archive", done, prune=True)
    (done / "a.wav").rename(done / "archive/a.wav")
    run_directly(done / "archive", done, replace={"good": "fine", "by": "by by"})
    assert text_of(done, "a.wav") == "Fine morning from the OFFICE, by by the wåter!"
    fix(done, text_of(done, "a.wav"), "a.wav")
    assert text_of(done, "a.wav") == "Fine morning from the OFFICE, by by the wåter!"
    assert times(done, "a.wav")[1:5] == timed[1:5]
    run_directly(done / "archive", done, reset="all")
    undo(done / "out", "a.wav")
    assert text_of(done, "a.wav") == heard
    assert planned(done / "archive", done) == []
    with pytest.raises(UsageError, match="has no correction"):
        undo(done / "out", "a.wav")


def test_changed_audio_keeps_the_text_and_says_so_until_it_is_timed_again(done, caplog):
    fix(done)
    before, (samples, rate) = times(done, "0.wav"), soundfile.read(done / "archive/0.wav")
    soundfile.write(done / "archive/0.wav", np.append(np.zeros(2 * rate), samples), rate)
    with pytest.raises(UsageError, match="has changed since its rows were made"):
        fix(done)
    run_directly(done / "archive", done)
    assert (text_of(done), times(done, "0.wav")) == (FIXED, before)
    assert "0.wav has changed since it was corrected" in caplog.text
    fix(done)
    assert np.allclose(times(done, "0.wav"), np.add(before, 2), atol=0.15)
    assert of(done, "recordings")[0]["flags"] == ["corrected"]


def test_it_follows_its_audio_when_two_files_swap_names_and_leaves_a_copy_alone(done):
    archive, other = done / "archive", text_of(done, "1.wav")
    shutil.copy(archive / "0.wav", archive / "copy.wav")
    run_directly(archive, done)
    fix(done)
    for old, new in ("0", "x"), ("1", "0"), ("x", "1"):
        (archive / f"{old}.wav").rename(archive / f"{new}.wav")
    run_directly(archive, done)
    assert (text_of(done), text_of(done, "1.wav")) == (other, FIXED)
    assert text_of(done, "copy.wav") != FIXED


def test_each_line_finds_its_channel(speech, said, tmp_path):
    length = min(len(speech["apples"]), len(speech["table"]))
    both = np.stack([speech[name][:length] for name in ("apples", "table")], axis=1)
    soundfile.write(tmp_path / "0.wav", both, 16000)
    run_directly(tmp_path / "0.wav", tmp_path, channels="split")
    fix(tmp_path, said["table"] + said["apples"])
    for channel, name in enumerate(("apples", "table")):
        own = [w["word"] for w in of(tmp_path, "words") if w["channel"] == channel]
        assert own == said[name].split()


def test_a_recording_keeps_its_own_settings_and_metadata_after_a_run_on_others(done):
    (done / "m.csv").write_text("path,show,language\n0.wav,News,en\n")
    run_directly(done / "archive/0.wav", done, manifest=done / "m.csv")
    run_directly(done / "archive/1.wav", done, language="fr", replace={"good": "bon"})
    fix(done)
    (row,) = of(done, "recordings")
    assert (row["metadata"], row["language"], row["text"]) == ([("show", "News")], "en", FIXED)
    assert planned(done / "archive", done) == []


def test_the_command_takes_the_good_files_and_names_the_others(done):
    run_directly(done / "archive", done, formats="txt,tsv")
    files = done / "out/transcripts"
    for name, text in {
        "0.wav.txt": FIXED,
        "1.wav.txt": FOREIGN,
        "2.wav.txt": "B",
        "2.wav.tsv": "b",
    }.items():
        (files / name).write_text(text)
    result = tapemill("correct", done / "out")
    assert (result.returncode, text_of(done)) == (1, FIXED)
    assert "Corrected 0.wav: 7 words kept, 1 timed anew" in result.stdout
    assert "does not seem to be the text of 1.wav" in result.stderr
    assert "were each edited, and differ" in result.stderr
    assert "transcripts/1.wav.txt" in tapemill("status", done / "out").stdout


@pytest.mark.full
def test_reference_text_over_tinys_is_stored_exactly_and_timed_within_50_ms(data, tmp_path):
    run_directly(data / "wordtimes", tmp_path, language="en")
    errors = []
    for file in sorted(data.glob("wordtimes/*.flac")):
        correct(tmp_path / "out", file.name, file.with_suffix(".txt"))
        words = [word["word"] for word in of(tmp_path, "words", file.name)]
        assert words == file.with_suffix(".txt").read_text().split()
        truth = np.loadtxt(file.with_suffix(".words.tsv"), skiprows=1, usecols=(0, 1))
        errors += np.abs(truth - times(tmp_path, file.name)).ravel().tolist()
    assert statistics.fmean(errors) <= 0.05


@pytest.mark.full
def test_the_interviews_human_transcript_aligns_from_end_to_end_with_its_speakers(data, tmp_path):
    file = data / "speakers/osce-CAR0001.mp3"
    run_directly(file, tmp_path, language="en")
    heard = times(tmp_path, file.name)
    result = correct(tmp_path / "out", file.name, file.with_suffix(".turns.tsv"))
    with file.with_suffix(".turns.tsv").open() as lines:
        turns = list(csv.DictReader(lines, delimiter="\t"))
    found = [(word["speaker"], word["word"]) for word in of(tmp_path, "words", file.name)]
    assert found == [(turn["speaker"], word) for turn in turns for word in turn["text"].split()]
    assert result.poorly_aligned == []
    timed = times(tmp_path, file.name)
    assert (timed[0][0] < 1, timed[-1]) == (True, heard[-1])


def test_an_undone_correction_is_kept_in_a_file_that_brings_it_back(done):
    fix(done, f"Ann: {FIXED}")
    _, kept = undo(done / "out", "0.wav")
    assert (kept.read_text(), FIXED in text_of(done)) == (f"[0:00:01] Ann: {FIXED}\n", False)
    correct(done / "out", "0.wav", kept)
    assert text_of(done) == f"Ann: {FIXED}"
    forget(done / "out", ["0.wav"])
    assert not kept.exists()


@pytest.mark.parametrize("left_out", [slice(0, 3), slice(2, 5), slice(4, 8), slice(-3, None)])
def test_words_around_a_passage_that_is_left_out_keep_their_times(morning, left_out):
    segments, words = of(morning, "segments", "m.wav"), of(morning, "words", "m.wav")
    gone = {each["segment"] for each in segments[left_out]}
    kept = [word for word in words if word["segment"] not in gone]
    after = next((n for n, word in enumerate(kept) if word["segment"] > max(gone)), -1)
    typed = [word["word"] + "s" * (number == after) for number, word in enumerate(kept)]
    fix(morning, " ".join(typed), "m.wav")
    starts = [start for start, _ in times(morning, "m.wav")]
    assert starts == pytest.approx([word["start_time"] for word in kept], abs=0.3)


def test_a_shorter_tracks_times_are_not_squeezed(speech, tmp_path):
    with av.open(tmp_path / "a.mka", "w") as container:
        streams = [container.add_stream("pcm_f32le", rate=16000, layout="mono") for _ in range(2)]
        for stream, samples in zip(
            streams, (speech["table"], speech["apples"][:48_000]), strict=True
        ):
            frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
            frame.sample_rate = 16000
            container.mux([*stream.encode(frame), *stream.encode()])
    run_directly(tmp_path / "a.mka", tmp_path, track="all", formats="txt")
    before = times(tmp_path, "a.mka")
    fix(tmp_path, (tmp_path / "out/transcripts/a.mka.txt").read_text().upper(), "a.mka")
    assert times(tmp_path, "a.mka") == before


def test_pseudonyms_reach_the_labels_of_a_corrected_recording(done):
    def speakers(names, **flags):
        (done / "m.csv").write_text(f'path,speakers.names\n0.wav,"{names}"\n')
        (done / "0.rttm").write_text("SPEAKER 0 1 0 9 <NA> <NA> A <NA> <NA>")
        flags |= {"manifest": done / "m.csv", "speakers_from": done}
        run_directly(done / "archive/0.wav", done, **flags)
        found = [each["speaker"] for each in of(done, "segments")]
        assert {each["speaker"] for each in of(done, "turns")} == set(found)
        return list(dict.fromkeys(found))

    assert speakers("Ann Lee,Bo", replace={"Lee": "X"}) == ["Ann X"]
    speakers("Ann Lee,Bo", reset="replace")
    fix(done, "Bo: Good morning from the office.\nCy: By the water.")
    assert speakers("Ann Lee,Bo", from_stage="export") == ["Bo", "Cy"]
    assert speakers("Ann Lee,P2") == ["P2", "Cy"]
    assert speakers("Ann Lee,P2", replace={"cy": "P3"}) == ["P2", "P3"]


def test_new_channel_names_reach_a_corrected_call(examples, tmp_path):
    call = examples.with_name("calls") / "order.opus"
    run_directly(call, tmp_path, channel_names="Ann,Bo", formats="txt")
    correct(tmp_path / "out", call.name, tmp_path / "out/transcripts/order.opus.txt")
    run_directly(call, tmp_path, channel_names="agent,caller")
    found = {(each["channel"], each["speaker"]) for each in of(tmp_path, "words", call.name)}
    assert found == {(0, "agent"), (1, "caller")}
