import os

import pytest

from tapemill.configs.errors import UsageError
from tapemill.configs.settings import RunSettings, S3Settings
from tapemill.inputs.discovery import choose_roots, discover
from tapemill.inputs.filesystem import FileInfo, FileSystem
from tapemill.inputs.paths import passes_filters


def test_only_recordings_are_found_and_the_rest_is_counted(tmp_path):
    names = [
        "A.WAV",
        "z/b.Mp3",
        os.fsdecode(b"\xff.ogg"),
        "a.txt",
        "._A.WAV",
        ".git/c.wav",
        "@eaDir/d.wav",
        "#recycle/e.wav",
        "out/f.wav",
    ]
    for name in names:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "z/up").symlink_to("..")
    (tmp_path / "alias").symlink_to("z")
    (tmp_path / "self").symlink_to("self")
    os.mkfifo(tmp_path / "pipe.wav")
    given = FileInfo(str(tmp_path), "folder")
    listing = discover(
        FileSystem(S3Settings()),
        [given],
        [given.location],
        [str(tmp_path / "out")],
        RunSettings(),
        known=(),
    )
    assert [recording.path for recording in listing.recordings] == ["A.WAV", "\\xff.ogg", "z/b.Mp3"]
    assert listing.ignored == {
        "hidden": 2,
        "clutter": 2,
        "tapemill's own": 1,
        "not audio or video": 3,
    }


@pytest.mark.parametrize(
    ("pattern", "matches"),
    [
        ("*.WAV", True),
        ("2024", True),
        ("2024/*", True),
        ("may", True),
        ("a.*", True),
        ("**/may/**", True),
        ("2024/**/*.wav", True),
        ("2024\\may\\", True),
        ("may/*", False),
        ("*.mp3", False),
        ("202", False),
    ],
)
def test_a_pattern_matches_the_path_a_folder_above_it_or_one_name(pattern, matches):
    assert passes_filters("2024/may/a.wav", [pattern]) == matches
    assert passes_filters("2024/may/a.wav", [], [pattern]) != matches


def test_the_root_is_given_or_remembered_or_shared():
    inputs = [
        FileInfo("/n/a/x", "folder"),
        FileInfo("/n/b/y.wav", "file"),
        FileInfo("s3://k/p", "folder"),
    ]
    assert choose_roots(inputs, None, []) == ["/n", "/n", "s3://k/p"]
    assert choose_roots(inputs, None, ["/n/a", "/n/bb", "s3://k"]) == ["/n/a", "/n/b", "s3://k"]
    assert choose_roots(inputs[:2], "/", ["/n"]) == ["/", "/"]
    with pytest.raises(UsageError, match="not inside --root"):
        choose_roots(inputs, "/n", [])


@pytest.mark.parametrize(
    ("pattern", "path", "matches"),
    [
        ("test*.wav", "testimony/2020/hearing.wav", False),
        ("test*.wav", "testimony/test 1.wav", True),
        ("test*/*.wav", "testimony/2020/hearing.wav", True),
        ("Privé", "prive\u0301/a.wav", True),
        ("PRIVE\u0301/*", "Privé/a.wav", True),
    ],
)
def test_a_pattern_without_a_slash_stays_within_a_name_however_composed(pattern, path, matches):
    assert passes_filters(path, [], [pattern]) != matches
