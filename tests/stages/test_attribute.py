import pytest
from hypothesis import given
from hypothesis import strategies as st

from tapemill.stages.attribute import Attribution
from tapemill.text.turns import Turn


def attributed(heard):
    """Each letter is a word of 0.3 s in that speaker's turn, `?` is in no turn, and `.` a pause."""
    turns = [Turn(0.3 * n, 0.3 * n + 0.3, 0, who) for n, who in enumerate(heard) if who.isalpha()]
    words = [(4800 * n, 4800 * n + 4800) for n, who in enumerate(heard) if who != "."]
    return "".join(Attribution(turns)(words))


@pytest.mark.parametrize(
    ("heard", "wanted"),
    [
        ("AAABBB", "AAABBB"),
        ("AAAABB", "AAAABB"),
        ("AABBBAA", "AABBBAA"),
        ("AABAA", "AAAAA"),
        ("BAAAA", "AAAAA"),
        ("AAAAB", "AAAAA"),
        ("AAAA..B", "AAAAB"),
        ("AA..B..AA", "AAAAA"),
        ("??AAA....??BB", "AAAAABBBB"),
    ],
)
def test_a_sentence_is_split_for_a_change_of_speaker_and_not_for_a_stray_word(heard, wanted):
    assert attributed(heard) == wanted


def test_a_word_in_an_overlap_stays_with_its_sentence():
    attribute = Attribution([Turn(0.3, 0.9, 0, "B"), Turn(0, 2, 0, "A")])
    assert attribute([(4800, 9600), (9600, 14400), (14400, 19200)]) == ["A"] * 3


@given(st.lists(st.floats(0, 9000), min_size=1, max_size=9, unique=True), st.integers(0, 10**8))
def test_a_lone_word_gets_the_nearest_turn_however_far_away(starts, at):
    turns = [Turn(start, start + 1, 0, str(start)) for start in starts]
    gaps = {t.speaker: max(t.start - (at + 1) / 16000, at / 16000 - t.end, 0) for t in turns}
    (speaker,) = Attribution(turns)([(at, at + 1)])
    assert gaps[speaker] == pytest.approx(min(gaps.values()), abs=1e-3)
