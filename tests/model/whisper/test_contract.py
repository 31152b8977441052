"""What every engine must do."""

import numpy as np
import pytest

from tapemill.configs.settings import EngineSettings
from tapemill.model.whisper.loading import load_engine
from tests.support import encode, on_engine

TOKENS = np.array([50258, 50259, 50359, 50363, 440, 16814, 322, 264, 7377, 1252, 295, 264])


@pytest.fixture(
    scope="module", params=[("cpu", "int8"), ("cpu", "float32"), ("mlx", "float32")], ids="-".join
)
def engine(request):
    return load_engine("tiny", EngineSettings(name=request.param[0], precision=request.param[1]))


@pytest.fixture(scope="module")
def windows(engine, speech):
    return [encode(engine, speech[name]) for name in ("apples", "table")]


def full_pass(engine, features, tokens):
    return on_engine(
        engine, lambda: engine.fetch(engine.load_slot(features).attend(tokens.tolist(), ())[1])[0]
    )


def same(engine, found, wanted):
    """Compares exactly on the CPU engine, and closely on MLX, which picks kernels by shape."""
    return np.allclose(found, wanted, rtol=0, atol=2e-3 if engine.kind == "mlx" else 0)


class Stepper:
    def __init__(self, engine, windows, slots, n_group=1):
        self.engine, self.rows = engine, slots * n_group
        self.decoder = on_engine(engine, lambda: engine.decoder(slots, n_group))
        for slot, features in windows.items():
            on_engine(engine, lambda s=slot, f=features: self.decoder.set_audio_features(s, f))

    def __call__(self, writes, logit_columns=None):
        """`writes` gives a position and tokens for some rows."""
        tokens = np.full((self.rows, max(len(each) for _, each in writes.values())), 7)
        positions, counts = np.zeros((2, self.rows), np.intp)
        for row, (position, each) in writes.items():
            tokens[row, : len(each)], positions[row], counts[row] = each, position, len(each)

        def step():
            return self.engine.fetch(
                self.decoder.step(self.engine.xp.array(tokens), positions, counts, logit_columns)
            )[0]

        return on_engine(self.engine, step)


def test_multi_token_steps_on_a_cache_equal_a_full_pass_for_rows_at_different_places(
    engine, windows
):
    first, second = (full_pass(engine, features, TOKENS) for features in windows)
    step = Stepper(engine, {1: windows[0], 3: windows[1]}, slots=4)
    found = step({1: (0, TOKENS[:6]), 3: (0, TOKENS[:2])})
    assert same(engine, found[0], first[:6])
    assert same(engine, found[1, :2], second[:2])
    assert same(engine, step({3: (2, TOKENS[2:3])})[0], second[2:3])
    found = step({1: (6, TOKENS[6:9]), 3: (3, TOKENS[3:8])}, logit_columns=np.array([0, 2, 0, 1]))
    assert same(engine, found[:, 0], [first[8], second[4]])
    assert not same(engine, first[8], second[8])


def test_writing_earlier_rolls_back_and_a_slot_can_be_refilled(engine, windows):
    step = Stepper(engine, {0: windows[0]}, slots=1)
    step({0: (0, [*TOKENS[:5], 11, 12, 13, 14])})
    assert same(engine, step({0: (5, TOKENS[5:7])})[0], full_pass(engine, windows[0], TOKENS)[5:7])
    on_engine(engine, lambda: step.decoder.set_audio_features(0, windows[1]))
    assert same(engine, step({0: (0, TOKENS[:3])})[0], full_pass(engine, windows[1], TOKENS)[:3])


def test_hypotheses_share_their_window_and_inherit_tokens(engine, windows):
    step = Stepper(engine, dict(enumerate(windows)), slots=2, n_group=3)
    step({3: (0, [*TOKENS[:4], 11]), 5: (0, TOKENS[:5])})
    on_engine(engine, lambda: step.decoder.reorder(1, [2, 2, 0]))
    found = step({3: (5, TOKENS[5:6]), 4: (5, [12]), 5: (5, [13])})[:, 0]
    for logits, ending in zip(found, (TOKENS[4:6], [TOKENS[4], 12], [11, 13]), strict=True):
        assert same(
            engine, logits, full_pass(engine, windows[1], np.array([*TOKENS[:4], *ending]))[-1]
        )


def test_a_slot_of_a_batch_is_aligned_as_a_window_by_itself_is(engine, windows):
    step, heads = Stepper(engine, dict(enumerate(windows)), slots=2, n_group=2), [(2, 2), (3, 0)]
    step({0: (0, TOKENS[:5]), 2: (0, [11, 12, 13]), 3: (0, [14])})
    found = on_engine(engine, lambda: engine.fetch(*step.decoder.attend(1, TOKENS.tolist(), heads)))
    wanted = on_engine(
        engine, lambda: engine.fetch(*engine.load_slot(windows[1]).attend(TOKENS.tolist(), heads))
    )
    assert same(engine, found[0], wanted[0])
    assert same(engine, found[1], wanted[1])
    assert same(engine, step({0: (5, TOKENS[5:6])})[0], full_pass(engine, windows[0], TOKENS)[5:6])


def test_padding_past_the_last_position_spoils_nothing(engine, windows):
    tokens = np.resize(TOKENS, 448)
    step = Stepper(engine, dict(enumerate(windows)), slots=2)
    step({0: (0, tokens[:446])}, logit_columns=np.zeros(2, np.intp))
    step({0: (446, tokens[446:447]), 1: (0, TOKENS[:5])})
    assert same(
        engine, step({0: (447, tokens[447:])})[0], full_pass(engine, windows[0], tokens)[447:]
    )


def test_attention_scores_and_features_agree_with_the_exact_cpu_engine(engine, windows, speech):
    float32 = load_engine("tiny", EngineSettings(name="cpu", precision="float32"))
    heads, tolerance = [(2, 2), (3, 0)], 0.15 if "int8" in engine.identity else 1e-3
    features = encode(float32, speech["apples"])
    found, wanted = (
        on_engine(
            each, lambda e=each: e.fetch(e.load_slot(features).attend(TOKENS.tolist(), heads)[0])[0]
        )
        for each in (engine, float32)
    )
    assert (found.shape, found.dtype, windows[0].dtype) == (
        (2, 12, 1500),
        np.float32,
        engine.feature_type,
    )
    assert (found - wanted).std(axis=-1).max() < tolerance * wanted.std()
    assert np.linalg.norm(windows[0] - features) < tolerance * np.linalg.norm(features)
