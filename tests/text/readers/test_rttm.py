import pytest

from tapemill.configs.errors import UsageError
from tapemill.configs.loading import load_settings
from tapemill.text.readers.rttm import RttmFile

CLEAN = (
    "SPEAKER talk 1 0.50 2.00 <NA> <NA> Zoë <NA> <NA>\n"
    "SPEAKER talk 2 2.25 1.00 <NA> <NA> Bo <NA> <NA>\n"
)
TURNS = [(0, "Zoë", 0.5, 2.5), (1, "Bo", 2.25, 3.25)]


def read(folder, content, name="talk.rttm"):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return RttmFile.of(folder / name).turns()


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace(" ", "\t").encode("utf-16"),
        CLEAN.encode("cp1252"),
        CLEAN.replace("ë", "e\u0308").replace(".", ",").replace("SPEAKER", "speaker"),
        CLEAN.replace(" <NA> <NA>\n", "\n").strip(),
        CLEAN.replace(" <NA> <NA>\n", " 0.87 <NA>\n"),
        CLEAN.replace(" <NA> <NA>\n", " 0.87\n"),
        CLEAN.replace(" <NA> <NA>\n", " 1 <NA>\n"),
        CLEAN.replace(" <NA> <NA>\n", " <NA> ;; checked\n\n"),
        CLEAN.replace("talk 1", "a long talk 0").replace("talk 2", "a long talk B"),
        f";; by hand\n# twice\nSPKR-INFO talk 1 <NA> <NA> <NA> unknown Bo <NA>\n{CLEAN}",
        f"SPEAKER other 1 0 9 <NA> <NA> Cy <NA> <NA>\n{CLEAN}",
    ],
)
def test_a_file_as_tools_and_people_write_it_gives_the_same_turns(tmp_path, content):
    assert read(tmp_path, content) == TURNS


@pytest.mark.parametrize("rest", ["", " <NA> <NA>"])
@pytest.mark.parametrize("name", ["Dr. Ann Lee", "Speaker 1", "2"])
def test_a_name_may_have_spaces_and_digits(tmp_path, name, rest):
    (turn,) = read(tmp_path, f"SPEAKER talk 1 0 1 <NA> <NA> {name}{rest}")
    assert turn.speaker == name


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (CLEAN.replace("\n", ""), "it has too many fields"),
        ("0.5 2.5 Ann", "it starts with '0.5', not with SPEAKER"),
        ("SPEAKER talk 1 0.5 2.5", "it has 5 fields"),
        ("SPEAKER talk 1 0.5 2.5 <NA> <NA> <NA> <NA> <NA>", "it has no speaker's name"),
        ("SPEAKER talk 1 0:05 2 <NA> <NA> Ann <NA> <NA>", "its start, '0:05', is not a number"),
        ("SPEAKER talk 1 5 -2 <NA> <NA> Ann <NA> <NA>", "its duration, '-2', is not a number"),
        ("SPEAKER talk 1 5 nan <NA> <NA> Ann <NA> <NA>", "its duration, 'nan', is not a number"),
        ("SPEAKER talk left 5 2 <NA> <NA> Ann <NA> <NA>", "its channel, 'left', is not"),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, cause):
    with pytest.raises(UsageError, match=rf"talk\.rttm, line 3: {cause}"):
        read(tmp_path, CLEAN + line)


def test_a_file_about_other_recordings_is_refused(tmp_path):
    with pytest.raises(UsageError, match="about several recordings, such as talk and other"):
        read(tmp_path, CLEAN.replace("talk 2", "other 1"), "third.rttm")


@pytest.mark.parametrize(
    ("typed", "count"),
    [
        (2, (2, 2)),
        ("2.0", (2, 2)),
        ("2-5", (2, 5)),
        ("2 to 5", (2, 5)),
        ("2\u20135", (2, 5)),
        ([2, 5], (2, 5)),
        ("-5", (1, 5)),
        ("2-", (2, 1000)),
    ],
)
def test_a_count_of_speakers_turns_diarization_on(typed, count):
    for given in ({"speakers": typed}, {"settings": {"speakers.count": typed}}):
        chosen = load_settings(**given).speakers
        assert (chosen.enabled, chosen.count) == (True, count)


@pytest.mark.parametrize("typed", [0, -2, "5-2", "two", "5-Feb", "1-2-3", "-", "", 2.5, 1001, True])
def test_a_bad_count_of_speakers_is_refused(typed):
    with pytest.raises(UsageError, match=r"--speakers \(speakers.count\) cannot be"):
        load_settings(speakers=typed)


def test_copies_of_one_file_about_several_recordings_differ_by_their_names(tmp_path):
    both = CLEAN.replace("talk 2", "other 2")
    assert [read(tmp_path, both, f"{name}.rttm") for name in ("talk", "other")] == [
        TURNS[:1],
        TURNS[1:],
    ]
    assert RttmFile.of(tmp_path / "talk.rttm") != RttmFile.of(tmp_path / "other.rttm")
