import json
import shutil
import time

import av
import pytest
import srt

from tapemill.archive.run import run_archive
from tapemill.commands.forget import forget
from tapemill.configs.errors import RunError, UsageError
from tapemill.configs.loading import load_settings
from tapemill.configs.options import Options
from tapemill.store.transcript_files import TranscriptFiles
from tests.support import computed, context_for, locations, run_directly, table
from tests.text.redaction.search import files_with

ALL = "srt,vtt,txt,tsv,json"


def run(folder, **given):
    return run_directly(folder / "archive", folder, **given)


def files(folder):
    root = folder / "out/transcripts"
    return {str(f.relative_to(root)): f.stat().st_mtime_ns for f in root.rglob("*") if f.is_file()}


def test_formats_are_made_from_the_tables_with_no_model_and_no_cache(done, monkeypatch):
    shutil.rmtree(done / "cache")
    monkeypatch.setattr("tapemill.stages.whisper.engines.load_engine", None)
    assert computed(run(done, formats=ALL)) == {}
    assert set(files(done)) == {f"{n}.wav.{kind}" for n in range(6) for kind in ALL.split(",")}
    row, first = table(done / "out", "recordings")[0], done / "out/transcripts/0.wav"
    shown = " ".join(cue.content for cue in srt.parse(first.with_suffix(".wav.srt").read_text()))
    assert shown.split() == first.with_suffix(".wav.txt").read_text().split() == row["text"].split()
    assert json.loads(first.with_suffix(".wav.json").read_text())["text"].strip() == row["text"]
    for kind in ("srt", "vtt"):
        with av.open(first.with_suffix(f".wav.{kind}")) as container:  # FFmpeg's parsers
            packets = b" ".join(bytes(packet) for packet in container.demux())
        assert packets.decode().split() == row["text"].split()


def test_a_manifest_needs_no_model_either(done, monkeypatch):
    (manifest := done / "list.csv").write_text("path,language\n0.wav,en\n")
    run(done, manifest=manifest)
    monkeypatch.setattr("tapemill.stages.whisper.engines.load_engine", None)
    run(done, manifest=manifest, formats="txt")
    assert len(files(done)) == 6


def test_a_translation_is_named_as_english(data, tmp_path):
    given = {"task": "translate", "settings": {"export.name": "{stem}.{language}.{format}"}}
    run_directly(data / "reference/german.flac", tmp_path, formats="srt", **given)
    assert list(files(tmp_path)) == ["german.en.srt"]


def test_only_what_changed_is_written_again(done):
    run(done, formats="srt,txt")
    before = files(done)
    run(done, formats="srt,txt")
    assert files(done) == before
    (done / "out/transcripts/1.wav.txt").unlink()
    run(done, formats="srt,txt", settings={"subtitles.line_length": 12})
    changed = {name for name, time in files(done).items() if time != before[name]}
    assert changed == {"1.wav.txt", *(f"{n}.wav.srt" for n in range(6))}


def test_files_follow_their_rows_in_a_run_that_asks_for_no_format(done):
    run(done, formats="txt")
    style = {"export.name": "{stem}.{language}.{format}", "subtitles.line_words": 1}
    run(done, formats="srt", settings=style)
    run(done, replace={"morning": "dawn"})
    assert "Good dawn" in (done / "out/transcripts/0.wav.txt").read_text()
    assert "\ndawn" in (done / "out/transcripts/0.en.srt").read_text()
    assert len(files(done)) == 12


def test_an_edited_file_is_kept_and_named_until_it_is_deleted(done, caplog):
    run(done, formats="srt")
    edited = done / "out/transcripts/0.wav.srt"
    edited.write_text("mine")
    (done / "out/transcripts/1.wav.txt").write_text("mine too")
    run(done, formats="srt,txt", replace={"morning": "dawn"})
    assert (edited.read_text(), edited.with_name("1.wav.txt").read_text()) == ("mine", "mine too")
    assert "0.wav.srt was edited" in caplog.text
    edited.unlink()
    run(done, formats="srt,txt", replace={"morning": "dawn"})
    assert "dawn" in edited.read_text()


def test_a_template_renames_the_files_and_two_recordings_never_share_one(done):
    shutil.copy(done / "archive/1.wav", done / "archive/0.flac")
    run(done, formats="srt")
    run(done, formats="srt", settings={"export.name": "{stem}.{language}.{format}"})
    assert set(files(done)) == {"0.wav.en.srt", *(f"{n}.en.srt" for n in range(6))}


def test_a_name_too_long_for_its_suffix_stops_nothing(done, caplog):
    shutil.copy(done / "archive/1.wav", done / f"archive/{'x' * 251}.wav")
    run(done, formats="srt")
    assert (len(files(done)), "cannot be written" in caplog.text) == (6, True)


def test_a_name_too_long_in_a_new_folder_blocks_no_later_run(done):
    (done / "archive/sub").mkdir()
    file = shutil.copy(done / "archive/1.wav", done / f"archive/sub/{'x' * 251}.wav")
    run(done, formats="srt")
    file.unlink()
    assert run(done, prune=True, confirm=True).pruned == 1
    assert len(files(done)) == 6


def test_forgetting_stops_where_it_cannot_reach_a_file(done):
    run(done, formats="srt")
    (done / "out/transcripts").rename(done / "away")
    (done / "out/transcripts").symlink_to("transcripts")  # a loop, which stops root too
    with pytest.raises(RunError, match=r"transcripts.* Too many levels"):
        forget(done / "out", ["0.wav"])


def test_an_interrupted_renaming_is_finished_by_the_next_run(done, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    run(done, formats="srt")
    given = {"formats": "srt", "settings": {"export.name": "{stem}.{format}"}}
    with monkeypatch.context() as patch:
        patch.setattr(TranscriptFiles, "_delete", interrupt)
        with pytest.raises(KeyboardInterrupt):
            run(done, **given)
    run(done, **given)
    assert set(files(done)) == {f"{n}.srt" for n in range(6)}


def test_a_renamed_recording_takes_over_the_name_that_it_shared(done):
    run(done, formats="srt", settings={"export.name": "{stem}.{format}"})
    (done / "archive/0.wav").rename(done / "archive/0.WAV")
    run(done, prune=True)
    run(done, formats="srt", settings={"export.name": "{stem}.{format}"})
    assert set(files(done)) == {f"{n}.srt" for n in range(6)}


def test_pruning_spares_an_edited_file_and_forgetting_does_not(done, caplog):
    run(done, formats="srt,txt")
    for number in (0, 1):
        (done / f"out/transcripts/{number}.wav.txt").write_text("mine")
    (done / "archive/0.wav").unlink()
    run(done, prune=True)
    run(done, prune=True)
    assert caplog.text.count("0.wav.txt was edited") == 1
    forget(done / "out", ["1.wav"])
    assert {name for name in files(done) if name < "2"} == {"0.wav.txt"}
    assert files_with(r"1\.wav\.", done / "out/.tapemill") == []


@pytest.mark.parametrize(
    "name", ["{path}", "x.{format}", "{path}.{lang}.{format}", "../{path}.{format}", "{path.x}{"]
)
def test_a_bad_template_is_refused(name):
    with pytest.raises(UsageError, match=r"export\.name cannot be"):
        load_settings(settings={"export.name": name})


def test_formats_are_taken_as_people_type_them():
    assert load_settings(formats=".SRT, vtt;srt").export.formats == ("srt", "vtt")
    with pytest.raises(UsageError, match="the nearest is vtt"):
        load_settings(formats="webvtt")


def test_a_new_format_obeys_the_filters_and_the_time_and_shows_progress(done):
    command = Options(None, {"export.formats": "txt"})
    with context_for(done, formats="txt", include=["[01].wav"]) as context:
        run_archive(
            context,
            locations(done / "archive"),
            done / "out",
            command,
        )
    assert (set(files(done)), context.stats.progress()) == ({"0.wav.txt", "1.wav.txt"}, (8, 8))

    def use_up_the_time(*_):
        time.sleep(1)

    assert run(done, formats="txt", max_time="1s", before=use_up_the_time).left == 4
    assert len(files(done)) == 2
    assert (run(done, formats="txt").left, len(files(done))) == (0, 6)
