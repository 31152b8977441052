import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tapemill.model.syllables import find_nuclei, measure_voicing
from tests.sounds import RATE, breath, clapping, hiss, vowel


def count(*parts):
    samples = np.concatenate([hiss(0.5), *parts, hiss(0.5)])
    return len(find_nuclei(measure_voicing(np.float32(samples))))


@given(st.lists(st.floats(0.12, 0.6), max_size=12), st.floats(0.05, 1))
def test_each_vowel_is_one_syllable_at_any_length_and_level(lengths, level):
    parts = [part for length in lengths for part in (level * vowel(length), hiss(0.05))]
    assert count(*parts) == len(lengths)


@pytest.mark.parametrize("sound", [breath(), clapping(3), hiss(3, 0.05)])
def test_sound_without_a_voice_has_none(sound):
    assert count(sound) == 0


def test_speech_has_about_as_many_as_its_text(speech):
    assert count(speech["table"]) == pytest.approx(34, rel=0.2)


def test_a_sliver_of_sound_has_none():
    assert len(find_nuclei(measure_voicing(np.zeros(RATE // 10, np.float32)))) == 0
