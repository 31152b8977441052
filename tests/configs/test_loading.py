import re

import pytest

from tapemill.configs.errors import UsageError
from tapemill.configs.loading import load_settings, parse_assignments
from tapemill.configs.settings import Settings
from tests.support import result_key

TOML = '[model]\nname = "tiny"\n[decode]\nbatch_size = 2\ntimestamps = true\nlanguage = "de"\n'


def test_flags_override_the_file_and_the_file_the_defaults(tmp_path):
    (tmp_path / "a.toml").write_text(TOML)
    found = load_settings(
        tmp_path / "a.toml", {"decode.language": "French"}, batch_size=3, model=None
    )
    assert (found.model.name, found.decode.timestamps) == ("tiny", True)
    assert (found.decode.language, found.decode.batch_size, found.align.enabled) == (
        ("fr",),
        3,
        True,
    )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
def test_a_file_saved_on_windows_reads_like_a_clean_one(tmp_path, encoding):
    (tmp_path / "a.toml").write_bytes(
        TOML.replace("\n", "\r\n").replace("= ", "=\u00a0").encode(encoding)
    )
    assert load_settings(tmp_path / "a.toml").decode.batch_size == 2


def test_a_profile_is_found_by_name():
    assert load_settings("exact").engine.precision == "float32"


def test_a_value_is_toml_or_a_bare_word():
    given = ["vad.method=none", "decode.temperatures=[0, 0.5]", "decode.logprob_threshold=none"]
    found = load_settings(settings=parse_assignments([*given, "decode.language=no"]))
    assert (found.vad.method, found.decode.temperatures) == ("none", (0, 0.5))
    assert (found.decode.logprob_threshold, found.decode.language) == (None, ("no",))


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("decode.timestamp=true", "no setting decode.timestamp. Did you mean decode.timestamps?"),
        ("vad.timestamps=true", "Did you mean decode.timestamps?"),
        ("model=tiny", "Did you mean model.name?"),
        ("vad.method=enrgy", "the nearest is energy"),
        ("decode.language=englsh", "the nearest is en (english)"),
        (
            "decode.batch_size=0",
            "decode.batch_size cannot be 0: it should be greater than or equal to 1",
        ),
        ("decode.temperatures=[]", "decode.temperatures cannot be []"),
        ("decode.logprob_threshold=nan", "decode.logprob_threshold cannot be nan"),
        ("align.median_width=4", "it must be odd; the nearest is 5"),
        ("align.enabled=maybe", "it takes true or false"),
        ("align.enabled", "Write --set align.enabled=VALUE"),
    ],
)
def test_a_wrong_setting_is_named_with_the_nearest_right_one(assignment, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        load_settings(settings=parse_assignments([assignment]))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"[decode]\nlanguage = de\n", "line 2"),
        (b"# caf\xc3\xa9\n# caf\xe9\n", "line 2"),
        (b"[vda]\nmethod=1", "vad.method"),
    ],
)
def test_a_wrong_file_is_named_with_the_place(tmp_path, content, message):
    (tmp_path / "a.toml").write_bytes(content)
    with pytest.raises(UsageError, match=rf"a\.toml.*{message}"):
        load_settings(tmp_path / "a.toml")


def test_only_changed_settings_that_affect_rows_count():
    default = result_key()
    assert result_key(model="small", batch_size=1, threads=1, cache="x") == default
    assert result_key(settings={"decode.temperatures": 0}) != default


def test_settings_survive_being_a_flow_parameter():
    chosen = load_settings(
        settings={"decode.logprob_threshold": False}, language="de,en", cache="x"
    )
    plain = chosen.model_dump(mode="json", exclude_defaults=True)
    assert load_settings(settings=plain) == chosen != Settings()


@pytest.mark.parametrize(
    ("text", "seconds"), [("90", 90), ("1h30m", 5400), ("1.5 h", 5400), ("2:00:05", 7205)]
)
def test_durations(text, seconds):
    assert load_settings(max_time=text).run.max_time == seconds


@pytest.mark.parametrize("text", ["1h30", "1:30", "-5m", "soon", "9" * 50 + "x"])
def test_an_unclear_duration_is_refused(text):
    with pytest.raises(UsageError, match="a duration such as"):
        load_settings(max_time=text)


def test_paths_in_a_file_count_from_that_file(tmp_path):
    (tmp_path / "a.toml").write_text('[cache]\ndir = "stages"\nlimit = "1.5 GB"')
    cache = load_settings(tmp_path / "a.toml").cache
    assert (cache.folder, cache.limit) == (tmp_path / "stages", 1_500_000_000)
