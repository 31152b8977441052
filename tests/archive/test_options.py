"""A recording keeps the options that it was last run with, and a new one takes its input's."""

import shutil

import pytest
import soundfile
from hypothesis import given
from hypothesis import strategies as st

import tapemill
from tapemill.configs.changes import SUBJECTS, describe_change
from tapemill.configs.errors import UsageError
from tapemill.configs.loading import overrides
from tapemill.configs.options import Options
from tapemill.configs.result_keys import FIRST_DEFAULTS
from tests.support import by_path, computed, rows, run_bare, run_directly, setting, table


@pytest.fixture
def add(done, speech):
    def write(path, seconds=3):
        (file := done / "archive" / path).parent.mkdir(exist_ok=True, parents=True)
        samples = speech["table"][len(list(done.glob("archive/**/*.wav"))) :][: seconds * 16000]
        soundfile.write(file, samples, 16000)

    return write


def test_a_run_without_flags_replaces_nothing_and_treats_a_new_file_like_the_others(done, add):
    (done / "m.csv").write_text("path,show,speakers.names\n.,News,Ann\n")
    (done / "rules").write_text("office -> X\nkitchen -> Y\n")
    (done / "0.rttm").write_text("SPEAKER 0 1 0 9 <NA> <NA> A <NA> <NA>")
    flags = {"manifest": done / "m.csv", "replace": done / "rules", "speakers_from": done}
    run_directly(done / "archive", done, formats="txt", **flags)
    before = rows(done / "out")
    add("new.wav")
    assert tapemill.run(done / "archive", done / "out").stored == ("new.wav",)
    assert {name: own[: len(before[name])] for name, own in rows(done / "out").items()} == before
    assert (by_path(done)["0.wav"]["text"][:30], len(table(done / "out", "turns"))) == (
        "Ann: Good morning from the X b",
        1,
    )
    assert by_path(done)["new.wav"]["metadata"] == [("show", "News")]
    assert "The Y" in (done / "out/transcripts/new.wav.txt").read_text()

    (done / "rules").write_text("office -> Z\n")
    assert computed(run_bare(done / "archive", done)) == {"export": 7}
    assert "the Z" in by_path(done)["0.wav"]["text"]
    run_bare(done / "archive", done, reset=["replace", "--speakers-from"])
    assert by_path(done)["0.wav"]["text"].startswith("Good morning from the office")
    assert by_path(done)["0.wav"]["metadata"] == [("show", "News")]


def test_each_folder_keeps_its_language_under_a_run_of_their_parent(clips, tmp_path, speech):
    archive = tmp_path / "archive"
    for number, language in enumerate(("en", "fr")):
        (archive / language).mkdir(parents=True)
        shutil.copy(clips / f"archive/{number}.wav", archive / language)
        run_directly(archive / language, tmp_path, language=language)
        shutil.copy(clips / f"archive/{number + 2}.wav", archive / language)
    assert computed(run_bare(archive, tmp_path))["export"] == 2
    wanted = {"en/0.wav": ["en"], "en/2.wav": ["en"], "fr/1.wav": ["fr"], "fr/3.wav": ["fr"]}
    assert setting(tmp_path, "decode.language") == wanted

    (archive / "fr").rename(archive / "french")
    shutil.copy(clips / "archive/4.wav", archive / "french")
    run_bare(archive, tmp_path)
    assert setting(tmp_path, "decode.language")["french/4.wav"] == ["fr"]


def test_only_new_leaves_the_older_recordings_alone_on_later_nights_too(done, add):
    before = rows(done / "out")["recordings"]
    add("a.wav")
    run_bare(done / "archive", done, glossary=["Njord"], only="new")
    add("b.wav")
    assert run_bare(done / "archive", done).stored == ("b.wav",)
    assert rows(done / "out")["recordings"][:6] == before
    assert list(setting(done, "decode.glossary").values())[5:] == [[], ["Njord"], ["Njord"]]


@pytest.mark.parametrize("filters", [{"include": "fr*"}, {"only": "flagged"}])
def test_a_new_recording_takes_nothing_from_a_command_that_would_have_left_it_out(
    done, add, filters
):
    run_bare(done / "archive", done, language="fr", **filters)
    add("en.wav")
    add("fr.wav")
    run_bare(done / "archive", done)
    languages = setting(done, "decode.language")
    assert (languages["en.wav"], languages["fr.wav"]) == ([], ["fr"] * ("include" in filters))


def test_a_settings_file_is_read_anew_and_a_second_one_changes_only_what_it_names(done):
    def widths():
        return setting(done, "align.median_width")["0.wav"], setting(done, "export.script")["0.wav"]

    first, second, archive = done / "a.toml", done / "b.toml", done / "archive/0.wav"
    first.write_text("align.median_width = 3\nexport.script = 'simplified'\n")
    run_bare(archive, done, config=first)
    first.write_text("align.median_width = 5\nexport.script = 'simplified'\n")
    run_bare(archive, done)
    assert widths() == (5, "simplified")
    run_bare(archive, done, reset="align.median_width")
    run_bare(archive, done)
    assert widths() == (7, "simplified")
    second.write_text("align.median_width = 9\n")
    run_bare(archive, done, config=second)
    first.unlink()
    run_bare(archive, done)
    assert widths() == (9, "simplified")
    run_directly(archive, done, config=second, reset="all")
    assert widths() == (9, "auto")


def test_a_wrong_name_for_reset_is_refused(done):
    with pytest.raises(
        UsageError, match=r"--reset langauge names no flag .* Did you mean language"
    ):
        run_bare(done / "archive", done, reset="langauge")


def test_a_setting_that_only_new_recordings_would_get_is_checked_at_once(done):
    with pytest.raises(UsageError, match="does not know that language"):
        run_bare(done / "archive", done, language="yue", only="new")


def after(*commands):
    options = Options()
    for flags in commands:
        options = options.then(Options.of_command(None, overrides(**flags)).for_recordings())
    return options.values()


def test_a_count_of_speakers_implies_diarization_only_while_it_stands():
    on, two = {"speakers.enabled": True}, {"speakers.count": 2}
    assert after({"diarize": False}, {"speakers": 2}) == on | two
    assert after({"speakers": 2}, {"reset": "speakers"}) == {}
    assert after({"speakers": 2, "diarize": True}, {"reset": "speakers"}) == on
    assert after({"speakers": 2}, {"reset": "diarize"}) == {}


KEYS = st.sampled_from(["decode.beam_size", "decode.best_of", "subtitles.lines"])


@given(
    st.lists(st.tuples(st.dictionaries(KEYS, st.integers(1, 4)), st.lists(KEYS | st.just("all"))))
)
def test_each_setting_has_the_value_that_was_last_named_since_its_last_reset(commands):
    wanted = {}
    for settings, reset in commands:
        wanted = {k: v for k, v in wanted.items() if not {k, "all"} & set(reset)} | settings
    assert (
        after(*({"settings": settings, "reset": reset} for settings, reset in commands)) == wanted
    )


@pytest.mark.parametrize(
    ("key", "old", "new", "sentence"),
    [
        ("speakers.count", [2, 2], None, "The number of speakers changes from 2 to automatic."),
        ("speakers.count", None, [2, 5], "The number of speakers changes from automatic to 2-5."),
        ("speakers.enabled", True, False, "Finding out who spoke is turned off."),
        ("decode.prompt", "Ann's secret", "", "The prompt is removed."),
        (
            "decode.logprob_threshold",
            -1.0,
            None,
            "The log-probability threshold changes from -1 to none.",
        ),
    ],
)
def test_a_change_is_said_in_plain_words(key, old, new, sentence):
    assert SUBJECTS.keys() == FIRST_DEFAULTS.keys()
    assert describe_change(key, old, new) == sentence


def test_a_moved_recording_keeps_its_manifest_row_and_its_rttm_file(done):
    (done / "m.csv").write_text("path,show\n.,News\n0.wav,Sport\n")
    (done / "rttm").mkdir()
    (done / "rttm/0.rttm").write_text("SPEAKER 0 1 0 9 <NA> <NA> Ann <NA> <NA>")
    run_bare(done / "archive", done, manifest=done / "m.csv", speakers_from=done / "rttm")
    (done / "archive/0.wav").rename(done / "archive/x.wav")
    for _ in range(2):
        assert computed(run_bare(done / "archive", done)) == {}
    row = by_path(done)["x.wav"]
    assert (row["metadata"], row["text"][:4]) == ([("show", "Sport")], "Ann:")
    (done / "archive/1.wav").rename(done / "archive/0.wav")
    run_bare(done / "archive", done)
    assert [by_path(done)[f"{n}.wav"]["metadata"][0][1] for n in "x0"] == ["News", "Sport"]


def test_a_settings_file_that_is_gone_can_be_reset_or_replaced(done, add):
    first, second = done / "a.toml", done / "b.toml"
    second.write_text("export.script = 'simplified'\n")
    for number, (flags, width) in enumerate(
        [
            ({"reset": "config"}, 7),
            ({"config": second, "reset": "config"}, 7),
            ({"config": second}, 3),
        ]
    ):
        first.write_text("align.median_width = 3\n")
        run_bare(done / "archive", done, config=first)
        if "config" not in flags:
            first.unlink()
        run_bare(done / "archive", done, **flags)
        first.unlink(missing_ok=True)
        add(f"new{number}.wav", 1)
        run_bare(done / "archive", done)
        assert set(setting(done, "align.median_width").values()) == {width}


def test_formats_and_redaction_in_a_settings_file_are_read_anew(done):
    (config := done / "a.toml").write_text("export.formats = 'txt'\n")
    run_bare(done / "archive", done, config=config)
    (done / "secrets.txt").write_text("office")
    config.write_text("export.formats = 'srt'\nexport.redact = 'secrets.txt'\n")
    run_bare(done / "archive", done)
    assert "[REDACTED]" in (done / "out/transcripts/0.wav.srt").read_text()
    run_bare(done / "archive", done, redact="none")
    run_bare(done / "archive", done, "export")
    assert "office" in by_path(done)["0.wav"]["text"]


def test_the_root_that_was_named_last_holds(done):
    for root in (done, done / "archive"):
        run_bare(done / "archive", done, root=root)
    assert (run_bare(done / "archive", done).moved, min(by_path(done))) == ({}, "0.wav")


def test_a_renamed_folder_still_outranks_what_its_parent_was_given_before(done, add):
    run_bare(done / "archive", done, language="en")
    add("fr/a.wav", 1)
    run_bare(done / "archive/fr", done, language="fr")
    (done / "archive/fr").rename(done / "archive/french")
    add("french/b.wav", 1)
    run_bare(done / "archive", done)
    assert setting(done, "decode.language")["french/b.wav"] == ["fr"]
