import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tapemill.model.whisper.decoding.fallback import uniform_draw
from tapemill.model.whisper.decoding.logit_filter import MASKED_LOGIT, LogitFilter

EOT, T0, WORD = 50257, 50364, 264


@pytest.fixture(scope="module")
def logit_filter(tiny):
    return LogitFilter(np, tiny.checkpoint.tokenizer, timestamps=True)


def allowed(logit_filter, rows, logits=None):
    if logits is None:  # text outweighs the timestamps
        logits = np.where(np.arange(51865) < T0, 10, 0).astype(np.float32)
    return (
        logit_filter.apply(np.tile(logits, (len(rows), 1)), logit_filter.state_of(rows))
        > MASKED_LOGIT / 2
    )


def test_each_row_of_a_batch_gets_the_rule_for_its_own_tokens(logit_filter):
    cases = [  # sampled so far, text, end, timestamps
        ([], False, False, range(51)),
        ([T0], True, True, range(0)),
        ([T0, WORD], True, True, range(1, 1501)),
        ([T0 + 5, WORD, T0 + 90], False, True, range(90, 1501)),
        ([T0, WORD, T0 + 90, T0 + 95], True, True, range(0)),
        ([T0, WORD, T0 + 90, T0 + 95, WORD], True, True, range(96, 1501)),
        ([T0, WORD, T0 + 1500, T0 + 1500, WORD], True, True, range(0)),
    ]
    for row, (_, text, end, timestamps) in zip(
        allowed(logit_filter, [case[0] for case in cases]), cases, strict=True
    ):
        assert (row[:EOT].any(), row[EOT]) == (text, end)
        assert np.flatnonzero(row[T0:]).tolist() == list(timestamps)
        assert not row[EOT + 1 : T0].any()


def test_timestamps_that_together_outweigh_the_best_word_exclude_it(logit_filter):
    logits = np.zeros(51865, np.float32)
    logits[WORD] = np.log(1499)
    assert not allowed(logit_filter, [[T0, WORD]], logits)[0, :T0].any()
    logits[WORD] = np.log(1501)
    assert allowed(logit_filter, [[T0, WORD]], logits)[0, WORD]


def test_without_timestamps_only_the_first_token_cannot_be_blank_or_the_end(tiny):
    first, later = allowed(
        LogitFilter(np, tiny.checkpoint.tokenizer, timestamps=False), [[], [WORD]]
    )
    assert np.flatnonzero(first != later).tolist() == [220, EOT]
    assert not later[EOT + 1 :].any()
    assert not later[tiny.checkpoint.tokenizer.encode(" [")].any()


@given(st.lists(st.sampled_from([WORD, T0, T0 + 7, T0 + 99]), min_size=1, max_size=6))
def test_advancing_the_state_equals_computing_it_from_the_tokens(logit_filter, tokens):
    stepped = logit_filter.advance(logit_filter.state_of([tokens[:-1]]), np.array(tokens[-1:]))
    assert np.array_equal(stepped, logit_filter.state_of([tokens]))


def test_draws_follow_the_tempered_probabilities(logit_filter):
    logprobs = np.tile(
        np.array([MASKED_LOGIT, np.log(0.2), MASKED_LOGIT, np.log(0.8)], np.float32), (4000, 1)
    )
    draws = [uniform_draw("window", 1, 0, position) for position in range(4000)]
    for temperature, share in ((0, 0), (0.5, 1 / 17), (1, 0.2)):
        chosen = logit_filter.select_tokens(logprobs, [temperature] * 4000, draws)
        assert set(chosen) <= {1, 3}
        assert (chosen == 1).mean() == pytest.approx(share, abs=0.015)
