import pytest

from tapemill.configs.settings import Decode
from tapemill.model.decoding.attempts import Attempts
from tapemill.model.decoding.language import Ballot, vote
from tapemill.model.decoding.searches import Hypothesis


def hypothesis(tokenizer, text, logprob):
    tokens = tokenizer.encode(text)
    return Hypothesis(tokens, [logprob] * (len(tokens) + 1))


def test_when_every_attempt_fails_the_best_one_that_is_no_loop_is_kept(tiny):
    tokenizer = tiny.checkpoint.tokenizer
    attempts = Attempts(Decode(temperatures=[0, 0.2, 0.4]), tokenizer, no_speech_prob=0)
    assert attempts.conclude(hypothesis(tokenizer, " again" * 50, -0.1)) is None
    assert attempts.conclude(hypothesis(tokenizer, " better", -1.2)) is None
    kept = attempts.conclude(hypothesis(tokenizer, " worse", -3))
    assert (tokenizer.decode(kept.tokens), kept.temperature) == (" better", 0.2)


@pytest.mark.parametrize(("no_speech_prob", "logprob"), [(0.0, -0.5), (0.9, -2.0)])
def test_neither_a_good_attempt_nor_silence_is_tried_again(tiny, no_speech_prob, logprob):
    attempts = Attempts(Decode(), tiny.checkpoint.tokenizer, no_speech_prob)
    kept = attempts.conclude(hypothesis(tiny.checkpoint.tokenizer, " yes", logprob))
    assert (kept.temperature, kept.silent(Decode())) == (0, no_speech_prob > 0.6)


def test_a_window_without_speech_hardly_votes():
    noise, german = Ballot((0.9, 0.05, 0.05), 0.95), Ballot((0.1, 0.0, 0.9), 0.01)
    assert vote([noise, noise, german], [30, 30, 10], allowed=()).code == "de"
    assert vote([german], [10], allowed=("en", "zh")).code == "en"
