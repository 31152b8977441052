import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tapemill.model.whisper.alignment import Alignment
from tapemill.model.whisper.shapes import Shapes
from tapemill.model.whisper.timing import count_letters, word_times
from tapemill.model.whisper.token_words import WordTokens

SMALL = Shapes(80, 768, 12, 12, 51865)


def times(starts, centres, levels, text=" word"):
    """Returns the times, in seconds, of one-token words. The arguments count frames of 20 ms."""
    words = [WordTokens(text, range(i, i + 1), range(i, i + 1)) for i in range(len(starts) - 1)]
    found = Alignment(tuple(starts), (), tuple(centres), ())
    hop_levels = np.repeat(np.array(levels, np.float32), 2)
    return np.array(word_times(words, [4] * len(words), found, hop_levels, SMALL)) / 16000


def test_a_pause_belongs_to_neither_word():
    levels = [-70] * 50 + [-20] * 20 + [-70] * 75 + [-20] * 20 + [-70] * 50
    found = times([0, 70, 165], [55, 150, 170], levels)
    assert found == pytest.approx(np.array([[1, 1.4], [2.9, 3.3]]), abs=0.04)


def test_a_word_does_not_take_in_the_music_before_it():
    ((start, end),) = times([0, 520], [505, 530], [-20] * 600)
    assert (9.7 < start < 10.2, 10.3 < end < 10.8) == (True, True)


@given(st.lists(st.integers(0, 299), min_size=2, max_size=20), st.integers(0, 99))
def test_times_are_never_negative_or_reversed(frames, seed):
    levels = np.repeat(np.random.default_rng(seed).uniform(-80, -10, 30), 10)
    found = times(sorted(frames), sorted(frames), levels)
    assert ((found[:, 0] >= 0) & (found[:, 0] <= found[:, 1])).all()


@pytest.mark.parametrize(
    ("text", "count"), [(" word,", 4), (" да", 2), ("中", 3), ("。", 0), (" 19", 10), ("...", 0)]
)
def test_a_token_is_as_long_as_it_takes_to_say(text, count):
    assert count_letters(text.encode()) == count
