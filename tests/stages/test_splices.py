import itertools

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tapemill.stages.splices import Splices
from tests.sounds import RATE


@given(
    st.lists(st.integers(0, 60_000), min_size=2, max_size=60),
    st.lists(st.tuples(st.integers(1, 30_000), st.integers(480, 19_999)), min_size=1, max_size=4),
)
def test_placed_words_have_a_length_and_an_order_and_span_no_long_splice(marks, sizes):
    edges = list(itertools.accumulate(size for pair in sizes for size in pair))
    spans = list(zip(edges[::2], edges[1::2], strict=True))
    placed = Splices(spans).to_recording_time(list(itertools.pairwise(sorted(marks))))
    assert len(placed) == len(marks) - 1
    assert all(edges[0] <= start < end <= edges[-1] for start, end in placed)
    assert all(a[1] <= b[0] for a, b in itertools.pairwise(placed))
    for (_, opens), (closes, _) in itertools.pairwise(spans):
        assert not any(opens < time < closes for word in placed for time in word)
        assert closes - opens <= RATE or not any(a < opens < b for a, b in placed)


@pytest.mark.parametrize(("pause", "end", "wanted"), [(0.5, 2.5, 3), (0.5, 2.1, 2), (1.5, 2.5, 2)])
def test_a_word_goes_on_after_a_splice_only_if_that_is_short_and_much_of_the_word_follows(
    pause, end, wanted
):
    splices = Splices([(0, 2 * RATE), (round((2 + pause) * RATE), 9 * RATE)])
    assert splices.to_recording_time([(RATE, round(end * RATE))]) == [(RATE, wanted * RATE)]
