from dataclasses import replace
from itertools import chain

import pytest

from tapemill.stages.splices import Splices
from tapemill.stages.whisper.postprocess.aligned_words import AlignedWord
from tapemill.stages.whisper.postprocess.sentences import attach_first_words
from tests.sounds import RATE


def words(text, second, focus=0.8):
    """Each word takes a quarter of a second."""
    found = []
    for number, word in enumerate(text.split()):
        span = tuple(round((second + n / 4) * RATE) for n in (number, number + 1))
        found.append(AlignedWord(f" {word}", *span, span, 1, focus, len(word), (), (), 0))
    return found


WHOLE = Splices([(0, 9 * RATE)])


@pytest.mark.parametrize(("focus", "end"), [(0.2, 5), (0.8, 0.25)])
def test_a_first_word_that_was_aligned_to_noise_joins_its_sentence(focus, end):
    written = words("Thank", 0, focus) + words("you for calling.", 5)
    first, *rest = attach_first_words(written, WHOLE)
    assert (first.text, first.end / RATE, first.focus) == (" Thank", end, 0.8)
    assert rest == words("you for calling.", 5)


def test_it_crosses_a_splice_for_that_also_after_an_abbreviation():
    splices = Splices([(0, RATE), (9 * RATE, 10 * RATE), (20 * RATE, 25 * RATE)])
    parts = words("At 5 p.m.", 0), words("Thank", 1.5, 0.1), words("you for calling.", 2.15)
    spliced = (replace(w, spliced_out=splices.removed_before(w.reach)) for w in chain(*parts))
    thank = attach_first_words(list(spliced), splices)[3]
    assert splices.to_recording_time([(thank.start, thank.end)]) == [(320_000, 322_400)]


def test_a_first_word_that_was_aligned_to_skipped_speech_joins_its_sentence():
    written = words("That", 1) + words("is wrong.", 6)
    assert attach_first_words(written, WHOLE, [(2 * RATE, 5 * RATE)])[0].end == 6 * RATE
