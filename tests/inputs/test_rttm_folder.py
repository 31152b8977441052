import pytest

from tapemill.configs.errors import UsageError
from tapemill.inputs.rttm_folder import RTTM_FILES


def matched(folder, files, paths):
    for name in files.split():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    found = RTTM_FILES.match(paths.split(), folder)
    return {path: file.relative_to(folder).as_posix() for path, file in found.items()}


@pytest.mark.parametrize(
    "file", ["a/é.1.wav.rttm", "a/é.1.rttm", "A/É.1.RTTM", "e\u0301.1.rttm", "b/é.1.wav.rttm"]
)
def test_a_file_is_found_by_path_or_by_stem(tmp_path, file):
    assert matched(tmp_path, f"{file} ._é.1.rttm é.rttm", "a/é.1.wav z.wav") == {"a/é.1.wav": file}


def test_a_file_at_one_recordings_path_is_not_lent_to_its_namesake(tmp_path):
    assert matched(tmp_path, "a/x.rttm", "a/x.wav b/x.wav") == {"a/x.wav": "a/x.rttm"}


@pytest.mark.parametrize(
    ("files", "paths", "doubt"),
    [
        ("x.rttm", "a/x.wav b/x.wav", "could be for a/x.wav or for b/x.wav"),
        ("a/x.rttm b/x.rttm", "x.wav", "could both be for x.wav"),
    ],
)
def test_a_stem_that_could_mean_two_things_is_refused(tmp_path, files, paths, doubt):
    with pytest.raises(UsageError, match=doubt):
        matched(tmp_path, files, paths)


def test_a_missing_folder_is_refused(tmp_path):
    with pytest.raises(UsageError, match=r"--speakers-from: .*typo cannot be listed"):
        RTTM_FILES.match(["x.wav"], tmp_path / "typo")
