import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tapemill.configs.settings import VadSettings
from tapemill.model.loudness import FRAME, frame_energies
from tapemill.stages.vad.energy import find_regions
from tapemill.types import HOP


def noise(seconds, level, seed=0):
    return np.random.default_rng(seed).normal(0, level, round(seconds * 16000)).astype(np.float32)


def by_a_plain_loop(samples):
    return [
        samples[at : at + FRAME].var(dtype=float) for at in range(0, len(samples) - FRAME + 1, HOP)
    ]


def regions(samples):
    return (
        np.array(
            find_regions(frame_energies([samples]), len(samples), VadSettings(method="energy"))
        )
        / 16000
    )


@given(st.lists(st.integers(0, 4000), max_size=6))
def test_the_running_sum_equals_a_plain_loop_wherever_blocks_end(cuts):
    samples = noise(0.25, 0.1) + np.float32(0.3)
    assert frame_energies(np.split(samples, sorted(cuts))) == pytest.approx(
        by_a_plain_loop(samples), rel=1e-6
    )


def test_the_running_sum_is_still_right_for_a_whisper_after_three_loud_hours():
    loud, quiet = noise(16, 0.5), noise(1, 1e-4, seed=1)
    found = frame_energies(
        itertools.chain(itertools.repeat(loud, 675), [np.concatenate([loud, quiet])])
    )
    assert len(found) == (676 * 16 + 1) * 100 - 1
    assert found[-99:] == pytest.approx(by_a_plain_loop(quiet), rel=1e-4)


def test_long_pauses_part_regions_and_short_ones_do_not(speech):
    voice, quiet = speech["apples"], speech["apples"] / 25
    samples = np.concatenate([noise(20, 0), voice, noise(10, 0), quiet, noise(5, 0)])
    seconds = len(voice) / 16000
    found = regions(samples + noise(len(samples) / 16000, 0.0005))
    assert found == pytest.approx(
        np.array([[20, 20 + seconds], [30 + seconds, 30 + 2 * seconds]]), abs=1
    )


@pytest.mark.parametrize(
    "samples", [noise(9, 0), noise(9, 0.001), noise(9, 0) + 0.5, noise(0.001, 1)]
)
def test_silence_hiss_and_an_offset_are_not_sound(samples):
    assert len(regions(samples)) == 0


def test_steady_hiss_is_not_sound_where_a_noise_gate_dips_under_it(speech):
    voice = speech["apples"]
    samples = np.concatenate([noise(9, 0.0003), noise(0.1, 0), voice, noise(9, 0.0003)])
    assert regions(samples) == pytest.approx(np.array([[9, 9 + len(voice) / 16000]]), abs=0.7)


def test_a_loud_steady_sound_is_kept_as_it_may_hide_speech():
    assert regions(noise(9, 0.1)).tolist() == [[0, 9]]
