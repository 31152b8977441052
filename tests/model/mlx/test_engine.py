import platform
import sys

import mlx.core as mx
import numpy as np
import pytest

from tapemill.configs.errors import UsageError
from tapemill.configs.settings import EngineSettings
from tapemill.model.alignment import align, median_filter
from tapemill.model.loading import engine_name, load_engine
from tapemill.model.shapes import Shapes
from tests.checkpoints import random_tensors, write_mlx
from tests.support import decode_all, encode, on_engine


@pytest.fixture(scope="module")
def engine():
    return load_engine("tiny", EngineSettings(name="mlx"))


def test_a_round_with_a_draft_is_one_evaluation_and_so_is_an_alignment(
    engine, tiny, speech, monkeypatch
):
    features, evaluations, real = {"": encode(tiny, speech["apples"][:64_000])}, [], mx.eval
    monkeypatch.setattr(mx, "eval", lambda *arrays: (evaluations.append(1), real(*arrays)))
    decoded, counts = decode_all(engine, features, draft=(engine, features), timestamps=True)[""]
    assert len(evaluations) == 1 + counts.target_passes < counts.tokens  # one is for the prompt
    evaluations.clear()
    on_engine(
        engine,
        lambda: align(
            engine,
            engine.load_slot(features[""]),
            [50258, 50259, 50359],
            decoded.tokens[1:5],
            200,
            7,
        ),
    )
    assert len(evaluations) == 1


def test_the_median_filter_runs_on_the_device(engine):
    values = np.random.default_rng(0).standard_normal((2, 3, 40), np.float32)
    (found,) = on_engine(engine, lambda: engine.fetch(median_filter(mx, mx.array(values), 7)))
    assert np.array_equal(found, median_filter(np, values, 7))


def test_half_precision_stays_near_the_exact_result(tmp_path, speech):
    name = write_mlx(tmp_path, random_tensors(Shapes(80, 64, 1, 1, 51865)))
    results = []
    for precision in ("float16", "float32"):
        engine = load_engine(name, EngineSettings(name="mlx", precision=precision))
        features = encode(engine, speech["apples"])
        results.append(
            on_engine(
                engine,
                lambda e=engine, f=features: e.fetch(*e.load_slot(f).attend([50258, 9], [(0, 0)])),
            )
        )
        assert features.dtype == precision
    for half, full in zip(*results, strict=True):
        assert half.dtype == np.float32
        assert 0 < np.abs(half - full).max() < 0.03 * full.std()


def test_hundreds_of_windows_hold_no_more_arrays_than_a_few(tmp_path):
    tensors = random_tensors(Shapes(80, 64, 1, 1, 51865))
    tensors["decoder.token_embedding.weight"][50257] = tensors["decoder.ln.bias"] = np.ones(
        64, np.float32
    )
    engine, peaks = load_engine(write_mlx(tmp_path, tensors), EngineSettings(name="mlx")), []
    features = np.random.default_rng(0).standard_normal((1500, 64), np.float32)
    for count in (4, 12, 300):
        before = mx.get_active_memory()
        mx.reset_peak_memory()
        windows = dict.fromkeys(map(str, range(count)), features)
        assert (
            len(decode_all(engine, windows, batch_size=4, beam_size=2, temperatures=[0])) == count
        )
        peaks.append(mx.get_peak_memory() - before)
    assert peaks[2] < 1.25 * peaks[1]


def test_mlx_is_the_default_on_apple_silicon_only(monkeypatch):
    for system, machine, default in (
        ("Darwin", "x86_64", "cpu"),
        ("Linux", "aarch64", "cpu"),
        ("Darwin", "arm64", "mlx"),
    ):
        monkeypatch.setattr(platform, "system", lambda name=system: name)
        monkeypatch.setattr(platform, "machine", lambda name=machine: name)
        assert engine_name(EngineSettings()) == default
    assert engine_name(EngineSettings(precision="int8")) == "cpu"
    with pytest.raises(UsageError, match="--precision int8 needs --engine cpu"):
        engine_name(EngineSettings(name="mlx", precision="int8"))


def test_without_mlx_the_message_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "tapemill.model.mlx.engine", None)
    with pytest.raises(UsageError, match="`mlx` extra"):
        load_engine("tiny", EngineSettings(name="mlx", threads=99))
