import itertools

from hypothesis import given
from hypothesis import strategies as st

from tapemill.model.whisper.repetition import Repeat, find_repeats


def test_a_repeat_has_its_shortest_period_and_may_end_midway():
    assert find_repeats("xy" + "abc" * 4 + "abz", copies=3) == [Repeat(2, 16, 3)]
    assert find_repeats("abcabc", copies=3) == []


@given(st.text("ab", max_size=40), st.integers(2, 4))
def test_what_is_found_does_repeat_and_nothing_is_found_twice(text, copies):
    found = sorted(find_repeats(text, copies), key=lambda each: each.start)
    for repeat in found:
        own = text[repeat.start : repeat.end]
        assert repeat.copies >= copies
        assert own[repeat.period :] == own[: -repeat.period]
    assert all(one.end <= other.start for one, other in itertools.pairwise(found))
    assert found or "a" * copies not in text
