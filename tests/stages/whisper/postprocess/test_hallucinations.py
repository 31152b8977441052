import numpy as np
import pytest

from tapemill.configs.settings import DecodeSettings
from tapemill.model.whisper.decoding.fallback import DecodingResult
from tapemill.model.whisper.decoding.speech_scores import SpeechScores
from tapemill.stages.whisper.postprocess.aligned_words import AlignedWord
from tapemill.stages.whisper.postprocess.hallucinations import filter_hallucinations

LEVELS = np.random.default_rng(0).uniform(-60, -20, 3000).astype(np.float32)
SPEECH, APPLAUSE = SpeechScores(0.03, 0.02, 0.98), SpeechScores(0.06, 0.98, 0.88)


def filtered(*phrases, speech_scores=SPEECH, is_retry=False, **settings):
    """A phrase is its text, its start, the seconds that each word takes, and their focus."""
    decoded, words = DecodingResult((), (), -0.4, speech_scores, 1, 0, True, False), []
    for text, begins, each, focus in phrases:
        for number, word in enumerate(text.split()):
            span = tuple(round((begins + n * each) * 16000) for n in (number, number + 1))
            words.append(AlignedWord(f" {word}", *span, span, 1, focus, len(word), (), (), 0))
    return filter_hallucinations(words, decoded, LEVELS, DecodeSettings(**settings), is_retry)


def verdict(*phrases, **given):
    return "".join(word.text for word in filtered(*phrases, **given)).strip()


def test_a_real_thank_you_is_kept_and_one_for_applause_is_not():
    assert verdict(("Thank you.", 0, 0.3, 0.75)) == "Thank you."
    assert verdict(("Thank you.", 0, 0.3, 0.2), speech_scores=APPLAUSE) == ""


def test_text_that_rests_on_no_sound_is_rejected_however_sure_the_model_is():
    assert verdict(("la di da", 0, 0.3, 0.01), speech_scores=SpeechScores(0.04, 0.13, 0.22)) == ""


def test_a_cry_is_not_a_word_but_a_word_in_a_doubtful_language_is():
    assert verdict(("Meow!", 0, 0.5, 0.9), speech_scores=SpeechScores(0.44, 0.2, 0.48)) == ""
    assert verdict(("Venti.", 0, 0.5, 0.8), speech_scores=SpeechScores(0.5, 0.01, 0.58)) == "Venti."


@pytest.mark.parametrize(
    ("language", "focus", "kept"),
    [
        (0.8, 0.27, False),
        (0.94, 0.06, False),
        (0.9, 0.18, False),
        (0.95, 0.3, True),
        (0.5, 0.8, True),
    ],
)
def test_a_model_that_never_predicts_silence_is_judged_by_language_and_focus(language, focus, kept):
    speech_scores = SpeechScores(4e-11, 0.02, language)
    assert bool(verdict(("Thank you.", 0, 0.3, focus), speech_scores=speech_scores)) == kept


def test_the_judgement_can_be_turned_off():
    found = verdict(("Thank you.", 0, 0.3, 0.2), speech_scores=APPLAUSE, no_speech_threshold="none")
    assert found == "Thank you."


@pytest.mark.parametrize(("focus", "kept"), [(0.3, False), (0.8, True)])
def test_a_sentence_after_the_speech_stands_by_its_own_focus(focus, kept):
    found = verdict(
        ("That is all the news.", 0, 0.3, 0.85), ("Thanks for watching!", 9, 0.3, focus)
    )
    assert found == "That is all the news." + " Thanks for watching!" * kept


@pytest.mark.parametrize(("each", "focus", "times"), [(0.3, 0.8, 5), (0.02, 0.8, 1), (0.3, 0.1, 1)])
def test_a_repeat_needs_time_and_attention_of_its_own(each, focus, times):
    found = verdict(("so row the boat", 0, 0.3, 0.8), ("row the boat " * 4, 1.2, each, focus))
    assert found == "so" + " row the boat" * times


def test_a_surplus_copy_goes_and_the_word_that_only_begins_another_stays():
    phrases = (
        ("I think I think", 0, 0.3, 0.8),
        ("I think", 1.2, 0.001, 0.8),
        ("I was", 1.3, 0.3, 0.8),
    )
    assert verdict(*phrases) == "I think I think I was"


def test_the_words_before_a_surplus_copy_keep_their_own_times():
    kept = filtered(
        ("a", 0, 0.1, 0.8),
        ("boat goes out a boat goes out a boat", 0.1, 0.3, 0.8),
        ("goes out a", 2.8, 0.001, 0.8),
        ("boat", 2.81, 0.2, 0.8),  # it shares the time of the word before the surplus
        ("goes out", 3.1, 0.3, 0.8),
    )
    assert "".join(word.text for word in kept) == " a boat goes out" * 3
    assert [word.start for word in kept[:3]] == [0, 1600, 6400]


@pytest.mark.parametrize(("focus", "kept"), [(0.3, [True, False]), (0.7, [True, True])])
def test_such_a_model_needs_more_focus_in_a_retry_of_what_may_be_music(focus, kept):
    music = SpeechScores(5e-11, 0.006, 0.825)
    found = (
        verdict(("Thank you.", 0, 0.3, focus), speech_scores=music, is_retry=r) for r in (0, 1)
    )
    assert [bool(text) for text in found] == kept
