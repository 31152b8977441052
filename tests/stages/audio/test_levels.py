import numpy as np
import pytest

from tests.stages.audio.signals import converted, hiss, level


def click(samples):
    return np.arange(len(samples)) == 1000


@pytest.mark.parametrize(
    ("change", "flags"),
    [
        pytest.param(lambda x: x / 1000, ("very_quiet",), id="-60 dB"),
        pytest.param(lambda x: np.round(x * 32.768) / 32768, ("very_quiet",), id="few bits"),
        pytest.param(lambda x: x * 1e-5, ("very_quiet",), id="tiny floats"),
        pytest.param(lambda x: x / 1000 + click(x), ("very_quiet",), id="a click"),
        pytest.param(lambda x: x * 32768, ("very_loud",), id="integers as floats"),
        pytest.param(lambda x: x + 0.2, ("dc_offset",), id="offset"),
        pytest.param(lambda x: x / 1000 + 0.01, ("dc_offset", "very_quiet"), id="both"),
    ],
)
def test_an_extreme_level_is_measured_for_correction(speech, change, flags):
    samples, info = converted(change(speech))
    assert info.flags == flags
    assert -35 < level(((samples - info.offset) * info.gain).clip(-1, 1)) < -12


@pytest.mark.parametrize(
    "change",
    [
        pytest.param(lambda x: x / 4, id="soft"),
        pytest.param(lambda x: 0 * x, id="silence"),
        pytest.param(lambda x: hiss(x, 3e-5), id="dither"),
        pytest.param(lambda x: hiss(x) + click(x), id="room tone and a click"),
        pytest.param(lambda x: 0.9 * np.sin(np.arange(len(x)) * np.pi / 8), id="a loud tone"),
    ],
)
def test_other_levels_are_left_alone(speech, change):
    _, info = converted(change(speech))
    assert (info.flags, info.offset, info.gain) == ((), 0, 1)


def test_a_burst_of_garbage_is_flagged_and_changes_no_level(speech):
    _, info = converted(np.concatenate([speech, 1e9 * (speech + hiss(speech))[-8000:], speech]))
    assert (info.flags, info.offset, info.gain) == (("wild_samples",), 0, 1)


def test_gain_does_not_make_noise_loud(speech):
    noise = hiss(speech, speech.std() / 3000)
    _, info = converted(speech / 1000 + noise)
    assert info.gain > 1
    assert level(noise * info.gain) < -46


@pytest.mark.parametrize("ceiling", [1, 0.4])
def test_clipping_is_flagged_even_if_turned_down_since(speech, ceiling):
    assert converted((10 * speech).clip(-1, 1) * ceiling)[1].flags == ("clipped",)
