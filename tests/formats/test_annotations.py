# ruff: noqa: RUF001
"""TextGrid, EAF and CTM, as other people's parsers read them; the reading copy; and RTL cues."""

import shutil
import subprocess
from dataclasses import replace
from xml.etree import ElementTree

import numpy as np
import pympi
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from praatio import textgrid

from tapemill.configs.settings import SubtitleSettings
from tapemill.formats.writers import RowRenderer
from tapemill.text.readers.patterns import load_redaction
from tapemill.text.readers.transcripts import read_transcript
from tapemill.text.redaction.edited_files import redact_content
from tests.support import run_directly, tapemill, transcript

ODD = 'Say "<b> & é'
TALK = transcript("a/my talk.wav", ("Hello there.", "Ann"), (ODD, 'B "o'), ("Bye.", "Ann"))


def written(folder, kind, made=TALK, **options):
    file = folder / f"x.{kind}"
    file.write_bytes(RowRenderer(made).render(kind, SubtitleSettings(), **options))
    return file


def praat_tiers(file):
    grid = textgrid.openTextgrid(str(file), includeEmptyIntervals=False)
    assert grid.validate("error")
    return {tier.name: list(map(tuple, tier.entries)) for tier in grid.tiers}


def elan_tiers(file):
    eaf = pympi.Eaf(str(file), suppress_version_warning=True)
    return {
        name: [(a / 1000, b / 1000, text) for a, b, text in eaf.get_annotation_data_for_tier(name)]
        for name in eaf.get_tier_names()
    }


READERS = {"textgrid": praat_tiers, "eaf": elan_tiers}


@pytest.mark.parametrize("kind", READERS)
def test_each_speaker_has_a_tier_of_segments_and_one_of_words(tmp_path, kind):
    tiers = READERS[kind](written(tmp_path, kind))
    assert list(tiers) == ["Ann", "Ann - words", 'B "o', 'B "o - words']
    assert tiers["Ann"] == [(0, 1.5, "Hello there."), (5, 5.5, "Bye.")]
    assert tiers["Ann - words"] == [(0, 0.5, "Hello"), (1, 1.5, "there."), (5, 5.5, "Bye.")]
    assert tiers['B "o'] == [(2, 4.5, ODD)]


@pytest.mark.parametrize("kind", READERS)
def test_a_recording_without_speech_names_or_word_times_opens_too(tmp_path, kind):
    assert READERS[kind](written(tmp_path, kind, transcript("x"))) == {"speech": []}
    split = transcript("x", ("A b.", None, 0), ("C.", None, 1), timed=False)
    wanted = {"channel 0": [(0, 1.5, "A b.")], "channel 1": [(2, 2.5, "C.")]}
    assert READERS[kind](written(tmp_path, kind, split)) == wanted


@given(st.lists(st.tuples(st.floats(0, 0.004), st.floats(1e-5, 0.004)), min_size=1, max_size=8))
@example(steps=[(0.0, 0.002), (0.0039, 0.0003)])
def test_no_word_is_lost_however_short_or_close_they_are(tmp_path_factory, steps):
    made, starts = transcript("x", "w " * len(steps)), np.cumsum([gap for gap, _ in steps]).tolist()
    words = [
        replace(word, start_time=start, end_time=start + length)
        for word, start, (_, length) in zip(made.words, starts, steps, strict=True)
    ]
    segment = replace(
        made.segments[0], start_time=starts[0], end_time=max(w.end_time for w in words)
    )
    made, folder = replace(made, words=words, segments=[segment]), tmp_path_factory.mktemp("x")
    for kind, read in READERS.items():
        entries = read(written(folder, kind, made))["speech - words"]
        assert sum(text.count("w") for _, _, text in entries) == len(steps)
        assert sorted(times := [t for a, b, _ in entries for t in (a, b)]) == times


def test_ctm_has_the_audios_channels_whoever_speaks(tmp_path):
    lines = written(tmp_path, "ctm").read_text().splitlines()
    assert lines[1:3] == ["my_talk 1 1.000 0.500 there. 0.900", "my_talk 1 2.000 0.500 Say 0.900"]
    call = transcript("x", ("A.", "caller", 1), ("B.", "caller 2", 1), timed=False)
    assert written(tmp_path, "ctm", call).read_text() == "x 2 0.000 0.500 A.\nx 2 1.000 0.500 B.\n"


@pytest.mark.skipif(not shutil.which("sctk"), reason="needs sctk")
def test_sclite_scores_the_ctm_of_three_speakers_on_one_channel(tmp_path):
    talk = transcript("x.wav", ("one two", "Ann"), ("three", "Bo"), ("four", "Cy"))
    (tmp_path / "x.stm").write_text("x 1 all 0 9 one two three five\n")
    files = "-r", tmp_path / "x.stm", "stm", "-h", written(tmp_path, "ctm", talk), "ctm"
    words = ["sctk", "sclite", *files, "-o", "pra", "stdout"]
    assert "(#C #S #D #I) 3 1 0 0" in subprocess.check_output(words, text=True)


def test_elan_gets_the_recordings_path_as_it_is(tmp_path):
    talk = transcript("x.wav", "So.", source="/Café & co/50% a.wav")
    (media,) = ElementTree.parse(written(tmp_path, "eaf", talk)).iter("MEDIA_DESCRIPTOR")
    assert media.get("MEDIA_URL") == "file:///Café & co/50% a.wav"


@pytest.mark.parametrize("kind", [*READERS, "ctm", "txt"])
def test_redacting_an_edited_file_takes_its_secrets_and_leaves_its_times(tmp_path, kind):
    made = transcript("x", ("It is 41 11", "Ann"), ("22 ok.", "Ann"), ('The "end"', "Bo"))
    file = written(tmp_path, kind, made, paragraphs=True)
    file.write_bytes(redact_content(file, file.read_bytes(), "en", load_redaction(["digits:6"])))
    if kind in READERS:
        tiers = READERS[kind](file)
        assert tiers["Ann"] == [(0, 3.5, "It is [REDACTED]"), (4, 5.5, "[REDACTED] ok.")]
        assert [text for _, _, text in tiers["Ann - words"]][2:5] == ["[REDACTED]"] * 3
        assert tiers["Bo"] == [(6, 7.5, 'The "end"')]
    else:
        wanted = (
            "x 1 3.000 0.500 [REDACTED] 0.900" if kind == "ctm" else "[0:00:00] Ann: It is [RED"
        )
        assert wanted in file.read_text()


def test_a_reading_copy_has_paragraphs_with_times(tmp_path):
    made = transcript("x", *[("Ten words " * 5 + "go.", "Ann")] * 6, ("Yes.", "Bo"))
    paragraphs = written(tmp_path, "txt", made, paragraphs=True).read_text().split("\n\n")
    assert [each[:18] for each in paragraphs] == [
        "[0:00:00] Ann: Ten",
        "[0:00:55] Ann: Ten",
        "[0:01:06] Bo: Yes.",
    ]


def test_a_finished_archive_gets_a_reading_copy_and_keeps_it(done):
    file = done / "out/transcripts/0.wav.txt"
    run_directly(done / "archive", done, formats="txt")
    plain = file.read_text()
    run_directly(done / "archive", done, formats="txt", settings={"export.paragraphs": True})
    run_directly(done / "archive", done, from_stage="export")
    assert file.read_text().split() == ["[0:00:00]", *plain.split()]


def test_correct_and_forget_name_the_annotation_files_that_they_leave(done):
    run_directly(done / "archive", done, formats="eaf")
    for name in ("0.wav.eaf", "0.wav.eaf.001"):
        (done / "out/transcripts" / name).write_text("Edited")
    assert "0.wav.eaf was edited, but" in tapemill("correct", done / "out").stdout
    assert "0.wav.eaf.001 is not tapemill's" in tapemill("forget", done / "out", "0.wav").stderr


HEBREW = transcript("x", "שלום עולם גדול.", language="he")


@pytest.mark.parametrize("kind", ["srt", "vtt"])
def test_only_right_to_left_lines_are_embedded_and_they_read_back_unchanged(tmp_path, kind):
    assert "\u202bשלום עולם גדול.\u202c" in written(tmp_path, kind, HEBREW).read_text()
    assert [line.text for line in read_transcript(tmp_path / f"x.{kind}")] == ["שלום עולם גדול."]
    assert (
        "\u202b" not in written(tmp_path, kind, transcript("x", "He said שלום to me.")).read_text()
    )


@pytest.mark.skipif(not shutil.which("ffmpeg"), reason="needs ffmpeg, with libass")
@pytest.mark.parametrize("kind", ["srt", "vtt"])
@pytest.mark.parametrize("text", ["שלום עולם גדול.", "مرحبا بكم جميعا.", "iPhone הוא טוב OK."])
def test_libass_draws_the_full_stop_at_the_left(tmp_path, kind, text):
    def height_at_the_left():
        words = f"ffmpeg -v error -f lavfi -i color=black:1280x720:d=1 -vf subtitles=x.{kind}"
        words += " -frames:v 1 -f rawvideo -pix_fmt gray -"
        frame = subprocess.run(words.split(), cwd=tmp_path, capture_output=True, check=True).stdout
        ink = np.frombuffer(frame, np.uint8).reshape(720, 1280) > 128
        left = np.flatnonzero(ink.any(axis=0))[0]
        return np.flatnonzero(ink[:, left : left + 8].any(axis=1)).size

    file = written(tmp_path, kind, transcript("x", text))
    assert height_at_the_left() <= 6
    file.write_text(file.read_text().replace("\u202b", "").replace("\u202c", ""))
    assert height_at_the_left() > 6
