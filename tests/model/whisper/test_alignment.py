import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from tapemill.model.whisper.alignment import align, dtw, median_filter
from tests.support import encode, on_engine


@given(width=st.sampled_from([1, 3, 5, 7, 13]), length=st.integers(7, 40), seed=st.integers(0, 99))
def test_the_median_filter_is_exact(width, length, seed):
    values = np.random.default_rng(seed).integers(0, 9, (2, 3, length)).astype(np.float32)
    padded = np.pad(values, [(0, 0), (0, 0), (width // 2, width // 2)], mode="reflect")
    wanted = np.median(sliding_window_view(padded, width, axis=-1), axis=-1)
    assert np.array_equal(median_filter(np, values, width), wanted)


def test_the_median_filter_leaves_what_is_too_short_to_mirror():
    assert median_filter(np, np.array([[3.0, 1.0, 2.0]]), 7).tolist() == [[3, 1, 2]]


@given(st.lists(st.integers(1, 9), min_size=1, max_size=20))
def test_dtw_recovers_a_planted_path(lengths):
    edges = np.cumsum([0, *lengths])
    cost = np.random.default_rng(0).uniform(0.5, 1, (len(lengths), edges[-1]))
    for row, (start, end) in enumerate(itertools.pairwise(edges)):
        cost[row, start:end] = -1
    assert dtw(cost).tolist() == edges[:-1].tolist()


def test_dtw_does_not_take_a_dearer_move_when_two_tie():
    assert dtw(np.array([[0.0, 0.0], [9.0, 0.0]])).tolist() == [0, 1]


@pytest.mark.parametrize(("count", "frames"), [(1, 1), (5, 2), (444, 1500)])
def test_any_text_aligns_within_any_audio(tiny, speech, count, frames):
    features, sot_sequence = encode(tiny, speech["apples"]), [50258, 50259, 50359]
    found = on_engine(
        tiny, lambda: align(tiny, tiny.load_slot(features), sot_sequence, [264] * count, frames, 7)
    )
    assert (len(found.starts), len(found.probabilities)) == (count + 1, count)
    assert list(found.starts) == sorted(found.starts)
    assert 0 <= found.starts[0] <= found.starts[-1] < frames
