import itertools
import math

import pytest

from tapemill.stages.joins import is_usually_capitalised, join_windows
from tapemill.stages.recogniser import WindowText
from tapemill.text.words import Scores, Segment, Word
from tests.sounds import RATE
from tests.support import run_directly, table


@pytest.fixture
def joined(tiny):
    def window(text, start, sure):
        words = [Word(f" {w}", start + n, start + n + 1) for n, w in enumerate(text.split())]
        segment = Segment(tuple(words), "en", scores=Scores(logprobs=((math.log(sure),),)))
        is_name = is_usually_capitalised(words[0].text, tiny.checkpoint.tokenizer.encode)
        return WindowText([segment], opens_with_name=is_name)

    def join(text, sure=0.9, pause=0.4, changes=()):
        before, after = text.split("|")
        texts = window(before, 0, sure), window(after, round(pause * RATE), 1)
        return " ".join(each.text for each in join_windows(texts, changes))

    return join


@pytest.mark.parametrize(
    ("written", "sure", "wanted"),
    [
        ("What do you drink? | each week?", 0.9, "What do you drink each week?"),
        ("I have to... | eat.", 0.9, "I have to eat."),
        ("When, however, | The sun rose.", 0.9, "When, however, the sun rose."),
        ("It has been. | As I said.", 0.3, "It has been, as I said."),
        ("It is late. | We go.", 0.9, "It is late. We go."),
        ("As you know, | I agree.", 0.9, "As you know, I agree."),
        ("We went to | London.", 0.9, "We went to London."),
        ("Ich trinke | Wasser.", 0.9, "Ich trinke Wasser."),
        ("Ask Mr. | Green.", 0.3, "Ask Mr. Green."),
        ("Ask John | Cook.", 0.9, "Ask John Cook."),
        ("I know Bill, so ask | Bill.", 0.9, "I know Bill, so ask Bill."),
        ("It is at 5 p.m. | today.", 0.9, "It is at 5 p.m. today."),
        ("We have | 20 left.", 0.9, "We have 20 left."),
    ],
)
def test_a_sentence_across_two_windows_has_no_stray_capital_or_stop(joined, written, sure, wanted):
    assert joined(written, sure) == wanted


@pytest.mark.parametrize("apart", [{"pause": 3}, {"changes": [1000]}])
def test_another_speaker_or_a_long_pause_begins_a_sentence(joined, apart):
    assert joined("I think so | Okay, good.", **apart) == "I think so Okay, good."
    assert joined("Each week? | per week.", **apart) == "Each week? Per week."


def test_a_reading_in_short_windows_has_no_full_stop_before_a_small_letter(data, tmp_path):
    file = data / "longform/174-84280.flac"
    run_directly(file, tmp_path, language="en", settings={"windows.max_seconds": 8})
    pairs = itertools.pairwise(row["word"] for row in table(tmp_path / "out", "words"))
    assert [(a, b) for a, b in pairs if a[-1] in ".?!" and b.islower()] == []
