from dataclasses import replace

import pytest

from tapemill.stages.whisper.postprocess.aligned_words import AlignedWord
from tapemill.stages.whisper.postprocess.gaps import widen_to_sentence
from tapemill.stages.whisper.postprocess.sentences import attach_first_words, displaced_head
from tests.sounds import RATE


def words(text, second, focus=0.8):
    """Each word takes a quarter of a second."""
    found = []
    for number, word in enumerate(text.split()):
        span = tuple(round((second + n / 4) * RATE) for n in (number, number + 1))
        found.append(AlignedWord(f" {word}", *span, span, 1, focus, len(word), (), (), 0))
    return found


@pytest.mark.parametrize(("focus", "end"), [(0.2, 5), (0.8, 0.25)])
def test_a_first_word_that_was_aligned_to_noise_joins_its_sentence(focus, end):
    first, *rest = attach_first_words(words("Thank", 0, focus) + words("you for calling.", 5))
    assert (first.text, first.end / RATE, first.focus) == (" Thank", end, 0.8)
    assert rest == words("you for calling.", 5)


def test_a_gap_inside_a_sentence_takes_in_the_shorter_side():
    known = words("Yes.", 0) + words("I", 2) + words("guess we are working.", 6)
    start, end = widen_to_sentence((3 * RATE, 5 * RATE), known, 8 * RATE)
    assert [word.text for word in known if start <= word.start < word.end <= end] == [" I"]
    assert end > 5 * RATE


def test_a_gap_between_sentences_stays_as_it_is():
    gap = 3 * RATE, 5 * RATE
    assert widen_to_sentence(gap, words("Yes.", 2) + words("We are.", 6), 8 * RATE) == gap


@pytest.mark.parametrize(("heard", "moved"), [("5 5 5.", [(" That", 6)]), ("5 5 5. That", [])])
def test_a_first_word_that_a_retry_did_not_hear_goes_before_its_sentence(heard, moved):
    head = displaced_head(words("That", 1), words(heard, 1), words("is wrong.", 6))
    assert [(word.text, word.end / RATE) for word in head] == moved


def test_a_number_that_is_stretched_over_the_gap_before_it_does_not_turn_the_span_round():
    number = replace(words("25", 0.8)[0], end=round(6.3 * RATE), reach=(88_000, 116_800))
    known = [*words("It went up", 0), number, *words("times.", 6.3)]
    start, end = widen_to_sentence((RATE, 5 * RATE), known, length := round(6.9 * RATE))
    assert 0 <= start <= RATE < 5 * RATE <= end <= length
