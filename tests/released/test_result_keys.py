"""The keys here were computed by the first release. Output folders hold such keys."""

import functools
import operator

import pytest

from tapemill.configs import result_keys
from tapemill.configs.loading import load_settings
from tapemill.configs.result_keys import DEFAULT_CHANGES, FIRST_DEFAULTS, ResultKeys
from tapemill.configs.settings import ModelSettings, Settings

CONTENT = "0123456789abcdef" * 2
DEFAULT_KEY = "78ec051fdb6bdee6f60016ca760a3b87"
UNMERGED = {"engine.merge_frames": "none"}  # as that release was
ENERGY = {"vad.method": "energy", "vad.padding": 0.3, "vad.min_silence": 2}
ONE_SETTING = [
    ("model.name", "turbo", "87dae659b917248d9b9a1eecb01ab397"),
    ("engine.name", "mlx", "3c154e62ee5adc4c79930f1e17adaeed"),
    ("engine.precision", "float32", "bbd5418963fe0c494471a4ac2691f7ac"),
    ("engine.sample_padding", False, "df224ccfc80435432ecaa37c171a1a6b"),
    ("audio.track", 1, "0b07a2b20752a49dde90c71ac6566b86"),
    ("audio.channels", "split", "65307383da5388578994bf1d16ac4aa5"),
    ("audio.channel_names", "Agent,Zoë", "4a3c687beabf9bf41f5aca4e4ae1c1eb"),
    ("vad.method", "silero", "4c2d0368bb0bf0cc1c5af76b3a7a17a7"),
    ("vad.weights", "/models/vad.onnx", "34773f1156970578cac9989caf635ba9"),
    ("vad.clips", "1,2.5", "e6cbd6dbb3252df5d4d80b3a5600b98c"),
    ("vad.margin_db", 9, "16b2ede288f9219183d6e8365e3a69e5"),
    ("vad.padding", 1, "72386b3c9513ebd90669205666e9a232"),
    ("vad.min_silence", 0.5, "6fb89c48b3979598175fb3dd99a9535a"),
    ("decode.language", "de,en", "29dc905d27fadbcd61b86e66c6505ee4"),
    ("decode.language_scope", "window", "ef2998e6c17913c455c5f2702c343c06"),
    ("decode.task", "translate", "f34021ade7ce0e491eebb9749bb97469"),
    ("decode.prompt", "Ahoy.", "04bc3fef1db7111331a21342c9afe328"),
    ("decode.glossary", ["Njord"], "b93eab1338c09e0dd6521d35ae31bfe6"),
    ("decode.timestamps", True, "1e362a0737b2195430c2643fb41620d5"),
    ("decode.beam_size", 5, "4a685112239ac4c4c49c83ad5394275b"),
    ("decode.patience", 2, "f9d16ddfd8aa4464199143541afcd35e"),
    ("decode.length_penalty", 1, "596d6089671bd705a95f3862f035572f"),
    ("decode.best_of", 5, "8e02bfc1a4577203cc4b88779a8305ce"),
    ("decode.temperatures", [0, 0.4], "00e2a25a92d7e04710cee5454f0c0152"),
    ("decode.logprob_threshold", "none", "52b241d288f6d819ef667dafda1d2c8a"),
    ("decode.compression_ratio_threshold", 3, "fe6ba155a93c2529314ec23afc157caf"),
    ("decode.no_speech_threshold", 0.9, "d4623c7a4aa688c81e7b4e12a9bc2653"),
    ("decode.second_pass", False, "3cba63458c73566947be849aaf289cbe"),
    ("align.enabled", False, "62fde0bc1746306fc928137625f91dec"),
    ("align.method", "openai", "e04e3cc504505251067e5f7d15a633a1"),
    ("align.median_width", 1, "5c6070dd1b70635e9587642222b33c11"),
    ("export.script", "traditional", "d44f380731a82d812b72b1abd26dd74e"),
    ("export.replace", {"fog": "fret"}, "cd765ff1a680e91da79036c49371aa9a"),
]


def accepted(settings, metadata=()):
    return [str(key) for key in ResultKeys(settings).accepted(CONTENT, metadata)]


@pytest.mark.parametrize(("setting", "value", "key"), ONE_SETTING)
def test_a_released_key_is_still_accepted(setting, value, key):
    assert key in accepted(load_settings(settings={setting: value}))


def test_defaults_metadata_and_many_settings_keep_their_keys():
    everything = load_settings(
        settings={setting: value for setting, value, _ in ONE_SETTING} | UNMERGED
    )
    assert accepted(everything) == ["13cf4c8ce3816767d9f8f9469881675f"]
    assert DEFAULT_KEY in accepted(Settings())
    assert f"{DEFAULT_KEY}-be2d3ce44a26408c" in accepted(Settings(), (("series", "Coast"),))


def test_every_default_is_on_record():
    """If this fails, add the new setting to FIRST_DEFAULTS, or the new value to DEFAULT_CHANGES."""
    latest = functools.reduce(operator.or_, DEFAULT_CHANGES, FIRST_DEFAULTS)
    assert Settings().affecting_rows() == latest


def test_a_new_default_neither_stales_old_rows_nor_passes_them_off_as_the_new_models(monkeypatch):
    monkeypatch.setattr(result_keys, "DEFAULT_CHANGES", ({"model.name": "turbo"},))
    given = {"settings": {"decode.language_scope": "recording"} | UNMERGED | ENERGY}
    turbo_by_default = ModelSettings.model_construct(_fields_set=set(), name="turbo")
    by_default = load_settings(**given).model_copy(update={"model": turbo_by_default})
    small, turbo = DEFAULT_KEY, ONE_SETTING[0][2]
    assert str(ResultKeys(by_default).current(CONTENT)) == turbo
    assert accepted(by_default) == [turbo, small]
    assert accepted(load_settings(model="turbo", **given)) == [turbo]
    assert accepted(load_settings(model="small", **given)) == [small]


@pytest.mark.parametrize(("scope", "done"), [(None, True), ("recording", True), ("auto", False)])
def test_rows_in_one_language_are_redone_only_for_a_user_who_asks_for_switches(scope, done):
    settings = load_settings(settings={"decode.language_scope": scope} if scope else {})
    assert (DEFAULT_KEY in accepted(settings)) == done
