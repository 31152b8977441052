import functools
import itertools

import mlx.core as mx
import numpy as np
import pytest

from tapemill.configs.settings import EngineSettings
from tapemill.model.whisper.loading import load_engine
from tapemill.model.whisper.shapes import Shapes
from tapemill.types import DecodingCounts
from tests.checkpoints import random_tensors, write_mlx
from tests.support import decode_all, encode, full

LONG_PROMPT = " the" * 223


class DraftPair:
    """whisper-tiny as the target, and its decoder in three bits as a draft that is often wrong."""

    def __init__(self, name, draft, speech):
        self.engine, self.draft = (
            load_engine(each, EngineSettings(name=name, threads=1)) for each in ("tiny", draft)
        )
        clips = [speech["morning"][at * 16000 :][: (5 + at % 7) * 16000] for at in range(0, 45, 5)]
        chosen = clips if name == "cpu" else clips[:3]  # MLX is slow without a GPU
        self.features = {str(n): encode(self.engine, clip) for n, clip in enumerate(chosen)}

    def run(self, draft=None, windows=None, **settings):
        features = dict(list(self.features.items())[:windows])
        results = decode_all(self.engine, features, draft=draft and (draft, features), **settings)
        return {key: decoded for key, (decoded, _) in results.items()}, sum(
            (c for _, c in results.values()), DecodingCounts()
        )

    @functools.cache  # noqa: B019
    def undrafted(self, **settings):
        return self.run(**settings)

    def assert_same(self, found, wanted):
        if self.engine.kind != "mlx":
            assert found == wanted
        for key, decoded in wanted.items():
            assert (found[key].tokens, found[key].temperature) == (
                decoded.tokens,
                decoded.temperature,
            )
            assert found[key].logprobs == pytest.approx(decoded.logprobs, abs=1e-3)


@pytest.fixture(scope="module")
def three_bit_tiny(tiny, tmp_path_factory):
    tensors = dict(tiny.checkpoint.tensors)
    for name, tensor in tensors.items():
        if name.startswith("decoder.blocks") and tensor.ndim == 2:
            tensors[name] = np.array(
                mx.dequantize(*mx.quantize(mx.array(tensor), 64, 3), group_size=64, bits=3)
            )
    return write_mlx(tmp_path_factory.mktemp("rough"), tensors)


@pytest.fixture(scope="module")
def cpu(three_bit_tiny, speech):
    return DraftPair("cpu", three_bit_tiny, speech)


@pytest.fixture(scope="module", params=["cpu", "mlx"])
def pair(request, cpu, three_bit_tiny, speech):
    return cpu if request.param == "cpu" else DraftPair("mlx", three_bit_tiny, speech)


QUICK = [(1, 8, False), (3, 1, True), (4, 3, False), (4, 8, True)]
SWEEP = [
    case for case in itertools.product((1, 3, 4), (1, 3, 8), (False, True)) if case not in QUICK
]


@pytest.mark.parametrize(("draft_tokens", "batch_size", "timestamps"), [*QUICK, *full(*SWEEP)])
def test_a_draft_changes_no_token_and_no_score(cpu, draft_tokens, batch_size, timestamps):
    wanted, undrafted = cpu.undrafted(timestamps=timestamps)
    found, counts = cpu.run(
        cpu.draft, timestamps=timestamps, batch_size=batch_size, draft_tokens=draft_tokens
    )
    assert found == wanted
    assert counts.tokens == undrafted.tokens == undrafted.target_passes > counts.target_passes
    assert 0 < counts.accepted_tokens < counts.drafted_tokens


@pytest.mark.parametrize(
    ("draft_tokens", "batch_size", "timestamps"),
    [(3, 2, True)]
    + [pytest.param(k, n, k == 4, marks=pytest.mark.full) for k in (1, 3, 4) for n in (1, 3, 8)],
)
def test_on_each_engine_too(pair, draft_tokens, batch_size, timestamps):
    found, counts = pair.run(
        pair.draft, timestamps=timestamps, batch_size=batch_size, draft_tokens=draft_tokens
    )
    pair.assert_same(found, pair.undrafted(timestamps=timestamps)[0])
    assert 0 < counts.accepted_tokens < counts.drafted_tokens


def test_an_identical_draft_is_always_accepted(pair):
    found, counts = pair.run(pair.engine, timestamps=True, draft_tokens=4)
    assert counts.acceptance_rate == 1
    assert counts.target_passes == sum(-(-(len(each.tokens) + 1) // 5) for each in found.values())


def test_sampled_fallbacks_are_the_same_with_a_draft_and_in_any_batch(cpu):
    settings = {"windows": 3, "temperatures": (0.5, 0.9), "logprob_threshold": -0.1, "best_of": 2}
    wanted, undrafted = cpu.undrafted(batch_size=1, **settings)
    found, counts = cpu.run(cpu.draft, **settings)
    assert found == wanted
    assert counts.fallbacks == undrafted.fallbacks > 0
    assert counts.accepted_tokens > 0


@pytest.fixture(scope="module")
def endless(tmp_path_factory):
    """Returns two models that never emit EOT: one of 128 mels, and one of 80 that often agrees."""
    tensors, names = random_tensors(Shapes(128, 64, 1, 1, 51865)), []
    tensors["decoder.positional_embedding"] *= 30
    for n_mels, noise in ((128, 0), (80, 0.3)):
        tensors["encoder.conv1.weight"] = tensors["encoder.conv1.weight"][..., :n_mels]
        tensors["decoder.ln.bias"] += noise * np.random.default_rng(1).standard_normal(
            64, np.float32
        )
        names.append(write_mlx(tmp_path_factory.mktemp("endless"), tensors))
    return names


@pytest.mark.parametrize("name", ["cpu", *full("mlx")])
@pytest.mark.parametrize("draft_tokens", [1, 3, 4])
def test_an_80_band_draft_follows_a_128_band_target_to_the_last_position(
    endless, speech, name, draft_tokens
):
    target, draft = (load_engine(each, EngineSettings(name=name, threads=1)) for each in endless)
    features, drafts = (
        {key: encode(each, speech[key]) for key in ("apples", "table")} for each in (target, draft)
    )
    settings = {"temperatures": [0], "prompt": LONG_PROMPT}
    wanted = decode_all(target, features, **settings)
    for drafting, always in (((draft, drafts), False), ((target, features), True)):
        found = decode_all(target, features, draft=drafting, draft_tokens=draft_tokens, **settings)
        for key, (decoded, counts) in found.items():
            assert (decoded.tokens, decoded.finished) == (wanted[key][0].tokens, False)
            assert len(decoded.tokens) == 448 - 1 - 223 - 4
            assert counts.acceptance_rate == 1 if always else 0 < counts.acceptance_rate < 1
