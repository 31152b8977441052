import pytest

from tapemill.configs.settings import DecodeSettings
from tapemill.model.whisper.decoding.fallback import TemperatureFallback
from tapemill.model.whisper.decoding.language import LanguageProbs, vote
from tapemill.model.whisper.decoding.searches import Hypothesis, Search
from tapemill.model.whisper.decoding.speech_scores import SpeechScores


def hypothesis(tokenizer, text, logprob):
    tokens = tokenizer.encode(text)
    return Hypothesis(tokens, [logprob] * (len(tokens) + 1))


def test_when_every_attempt_fails_the_best_one_that_is_no_loop_is_kept(tiny):
    tokenizer = tiny.checkpoint.tokenizer
    fallback = TemperatureFallback(
        DecodeSettings(temperatures=[0, 0.2, 0.4]), tokenizer, SpeechScores(0), seconds=5
    )
    assert fallback.finish_attempt(hypothesis(tokenizer, " again" * 50, -0.1)) is None
    assert fallback.finish_attempt(hypothesis(tokenizer, " better", -1.2)) is None
    kept = fallback.finish_attempt(hypothesis(tokenizer, " worse", -3))
    assert (tokenizer.decode(kept.tokens), kept.temperature) == (" better", 0.2)


@pytest.mark.parametrize(("no_speech_prob", "logprob"), [(0.0, -0.5), (0.9, -2.0)])
def test_neither_a_good_attempt_nor_silence_is_tried_again(tiny, no_speech_prob, logprob):
    fallback = TemperatureFallback(
        DecodeSettings(), tiny.checkpoint.tokenizer, SpeechScores(no_speech_prob), 5
    )
    kept = fallback.finish_attempt(hypothesis(tiny.checkpoint.tokenizer, " yes", logprob))
    assert (kept.temperature, kept.is_silence(DecodeSettings())) == (0, no_speech_prob > 0.6)


def test_a_repetition_that_there_was_time_for_is_no_loop(tiny):
    tokenizer = tiny.checkpoint.tokenizer
    fallback = TemperatureFallback(DecodeSettings(), tokenizer, SpeechScores(0), seconds=25)
    kept = fallback.finish_attempt(hypothesis(tokenizer, " again" * 50, -0.1))
    assert (kept.compression_ratio > 2.4, kept.repetitive) == (True, False)


SOUND = " The first ferry to the island leaves after breakfast,"


@pytest.mark.parametrize("loop", [" and so on" * 60, SOUND * 20])
@pytest.mark.parametrize(("logprob", "kept"), [(-0.2, SOUND), (-0.9, None)])
def test_the_text_before_a_loop_is_kept_if_it_is_sound(tiny, loop, logprob, kept):
    tokenizer = tiny.checkpoint.tokenizer
    fallback = TemperatureFallback(DecodeSettings(), tokenizer, SpeechScores(0), 10, True)
    result = fallback.finish_attempt(hypothesis(tokenizer, SOUND + loop, logprob))
    assert (result and tokenizer.decode(result.tokens)) == kept
    assert not result or (result.temperature, result.repetitive) == (0, False)


def test_hindi_is_no_loop_although_it_compresses_well(tiny):
    tokenizer = tiny.checkpoint.tokenizer
    text = (
        " आज सुबह सात नावें समुद्र में गईं और उनमें से दो वापस आ चुकी हैं। अगले सप्ताह दीवार के पास"
        " का रास्ता बंद रहेगा, इसलिए बच्चों को वहाँ से दूर रखिए। कल दोपहर में तेज़ बारिश होने की"
        " संभावना है, तो अपनी खिड़कियाँ बंद कर लीजिए और रस्सियों की जाँच कर लीजिए।"
        " किसी ने फाटक के पास हरा कोट और चाबियों का गुच्छा छोड़ दिया है, आप उन्हें यहाँ से ले सकते हैं।"
    )
    fallback = TemperatureFallback(DecodeSettings(), tokenizer, SpeechScores(0), seconds=20)
    kept = fallback.finish_attempt(hypothesis(tokenizer, text, -0.7))
    assert (kept.compression_ratio > 2.4, kept.repetitive) == (True, False)


@pytest.mark.parametrize(("threshold", "length"), [(2.4, 160), ("none", 444)])
def test_a_long_cycle_is_stopped_where_loops_are_watched_for(threshold, length):
    search = Search(
        DecodeSettings(compression_ratio_threshold=threshold), 1, eot=99, max_tokens=444
    )
    (only,) = search.hypotheses
    while search.live:
        search.extend(only, len(only.tokens) % 3, -0.1)
    assert len(only.tokens) == length


def test_a_window_without_speech_hardly_votes():
    noise = LanguageProbs((0.9, 0.05, 0.05), SpeechScores(0.95))
    music = LanguageProbs((0.8, 0.1, 0.1), SpeechScores(0.1, 0.85, 0.8))
    german = LanguageProbs((0.1, 0.0, 0.9), SpeechScores(0.01))
    assert vote([noise, music, german], [30, 30, 10], allowed=()).code == "de"
    assert vote([german], [10], allowed=("en", "zh")).code == "en"
