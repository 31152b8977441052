import itertools

from hypothesis import given
from hypothesis import strategies as st

from tapemill.correction.fitting import fit_times

ANYWHERE = st.tuples(st.integers(0, 99_000), st.integers(0, 99_000)).map(lambda t: tuple(sorted(t)))


@given(
    st.lists(st.tuples(st.integers(0, 2), st.sampled_from([0, 100, 9000])), max_size=9), st.data()
)
def test_words_are_in_order_and_kept_ones_move_only_for_lack_of_room(layout, data):
    kept, count, reached = {}, 0, 0
    for new, pause in layout:
        kept[count + new] = reached + pause, reached + pause + 1600
        count, reached = count + new + 1, reached + pause + 1600
    new = [index for index in range(count) if index not in kept]
    aligned = {index: data.draw(ANYWHERE) for index in new if data.draw(st.booleans())}
    times = fit_times(count, kept, aligned, 99_000)
    assert all(0 <= start < end <= 99_000 for start, end in times)
    assert all(a[1] <= b[0] for a, b in itertools.pairwise(times))
    if all(pause == 9000 or not new for new, pause in layout):
        assert {index: times[index] for index in kept} == kept
