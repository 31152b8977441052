import math

import pytest
import soundfile

from tapemill.configs.settings import DecodeSettings
from tapemill.model.whisper.decoding.searches import BeamSearch, Search
from tests.support import decode_all, encode, full

EOT = 9
# The likeliest first token leads nowhere, and the likeliest whole is the longest.
NEXT = {
    (): {1: 0.5, 2: 0.4, EOT: 0.1},
    (1,): {3: 0.3, 4: 0.3, EOT: 0.4},
    (2,): {5: 0.9, EOT: 0.1},
    (2, 5): {6: 0.9, EOT: 0.1},
}


def search(max_tokens=9, **settings):
    beams = BeamSearch(DecodeSettings(beam_size=2, **settings), EOT, max_tokens)
    while beams.live:
        options = [NEXT.get(tuple(each.tokens), {EOT: 0.99, 7: 0.01}) for each in beams.hypotheses]
        beams.advance(
            [list(each) for each in options],
            [[math.log(p) for p in each.values()] for each in options],
        )
    return beams.best().tokens


def test_patience_lets_a_longer_and_better_hypothesis_end():
    assert search(patience=0.5) == [1]
    assert search(patience=2) == [2, 5, 6]


def test_beams_that_reach_the_token_limit_are_kept():
    assert search(max_tokens=2) == [2, 5]


@pytest.mark.parametrize(("penalty", "length"), [(None, 4), (0, 1), (2, 4)])
def test_the_length_penalty_weighs_short_against_long(penalty, length):
    samples = Search(DecodeSettings(length_penalty=penalty), 2, EOT, max_tokens=9)
    for hypothesis, tokens, logprob in zip(
        samples.hypotheses, ([1], [1] * 4), (-0.5, -0.3), strict=True
    ):
        for token in [*tokens, EOT]:
            samples.extend(hypothesis, token, logprob)
    assert len(samples.best().tokens) == length


def test_beams_and_their_sampled_fallbacks_do_not_depend_on_the_batch(tiny, speech):
    features = {name: encode(tiny, samples[:96_000]) for name, samples in speech.items()}
    settings = {
        "beam_size": 3,
        "best_of": 4,
        "temperatures": [0, 0.4],
        "logprob_threshold": -0.2,
        "timestamps": True,
    }
    alone, together = (decode_all(tiny, features, batch_size=size, **settings) for size in (1, 8))
    assert alone == together
    assert {counts.fallbacks for _, counts in alone.values()} == {0, 1}


@pytest.mark.parametrize("exact", ["cpu", *full("mlx")], indirect=True)
def test_the_best_of_several_samples_is_likelier_than_the_first(exact, speech):
    features = dict.fromkeys("abc", encode(exact, speech["apples"][:48_000]))  # three seeds
    one, best = (decode_all(exact, features, temperatures=[1.1], best_of=count) for count in (1, 3))
    gains = [best[key][0].avg_logprob - one[key][0].avg_logprob for key in features]
    assert min(gains) > -1e-3
    assert max(gains) > 0.1


def test_a_prompt_steers_the_spelling(exact, speech):
    features = {"": encode(exact, speech["table"][:40_000])}
    texts = [
        exact.checkpoint.tokenizer.decode(decode_all(exact, features, prompt=prompt)[""][0].tokens)
        for prompt in ("", "THE WORKSHOP IS OPEN TODAY. THE CHAIRS ARE READY.")
    ]
    assert ["kitchen table" in text for text in texts] == [True, False]
    assert "KITCHEN TABLE" in texts[1]


@pytest.mark.parametrize("exact", ["cpu", *full("mlx")], indirect=True)
def test_translation_is_into_english(exact, data):
    features = {
        "": encode(exact, soundfile.read(data / "reference/german.flac", dtype="float32")[0])
    }
    decoded, _ = decode_all(exact, features, "de", task="translate")[""]
    assert " the " in exact.checkpoint.tokenizer.decode(decoded.tokens)
