import io
import platform
import shutil
import sys
import threading

import mlx.core as mx
import numpy as np
import pytest

from tapemill.configs.errors import UsageError
from tapemill.configs.settings import DecodeSettings, EngineSettings
from tapemill.model import engines
from tapemill.model.engines import engine_name
from tapemill.model.whisper.alignment import align, median_filter
from tapemill.model.whisper.features import distinct_rows
from tapemill.model.whisper.loading import load_engine
from tapemill.model.whisper.mel import log_mel
from tapemill.model.whisper.mlx import engine as mlx_engine
from tapemill.model.whisper.mlx import network
from tapemill.model.whisper.mlx.batch_sizes import BatchSizes
from tapemill.model.whisper.mlx.engine import MlxEngine
from tapemill.model.whisper.mlx.network import MlxDecoder
from tapemill.model.whisper.shapes import Shapes
from tapemill.stages.whisper import mel
from tests.checkpoints import random_tensors, write_mlx
from tests.support import computed, decode_all, encode, on_engine, run_directly

pytestmark = pytest.mark.system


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


def test_reordering_beams_touches_no_array_on_the_device(engine, tiny, speech):
    features = encode(tiny, speech["apples"][:64_000])

    def peak_of_a_step(parents):
        decoder, counts = engine.decoder(8, 5), np.ones(40, np.intp)
        decoder.set_audio_features(0, features)
        engine.fetch(decoder.step(mx.zeros((40, 1), mx.int32), 0 * counts, counts))
        mx.reset_peak_memory()
        before = mx.get_active_memory()
        for slot in range(8) if parents else ():
            decoder.reorder(slot, parents)
        engine.fetch(decoder.step(mx.zeros((40, 1), mx.int32), counts, counts))
        return mx.get_peak_memory() - before

    plain, reordered = on_engine(engine, lambda: [peak_of_a_step(p) for p in ([], [4, 3, 3, 0, 1])])
    assert reordered < plain + 40 * 449 * 384 * 4 / 2  # half of one layer's keys


@pytest.mark.skipif(not shutil.which("g++"), reason="MLX compiles with it on a CPU")
def test_gelu_for_a_gpu_is_one_operation_with_the_same_result(engine):
    def both():
        x, graph = mx.linspace(-5, 5, 101), io.StringIO()
        mx.eval(x)
        mx.export_to_dot(graph, fused := network._fused_gelu(x))
        return graph.getvalue(), *engine.fetch(fused, network._gelu(x))

    graph, fused, plain = on_engine(engine, both)
    assert graph.count("shape=rectangle") == 1
    assert np.allclose(fused, plain, atol=1e-6)


def test_mels_are_made_off_mlxs_one_thread(clips, tmp_path, engine, monkeypatch):
    threads, real = set(), mel.log_mel
    monkeypatch.setattr(
        mel, "log_mel", lambda *a: (threads.add(threading.get_ident()), real(*a))[1]
    )
    run_directly(clips / "archive", tmp_path, None, "mel", engine="mlx")
    assert threads
    assert on_engine(engine, threading.get_ident) not in threads


@pytest.mark.parametrize(("device", "default"), [(True, "mlx"), (False, "cpu")])
def test_the_cuda_build_is_the_default_where_it_has_a_device(
    tmp_path, monkeypatch, device, default
):
    (info := tmp_path / "mlx_cuda_12-1.dist-info").mkdir()
    (info / "METADATA").write_text("Name: mlx-cuda-12\nVersion: 1\n")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(platform, "system", lambda: "Linux")
    monkeypatch.setattr(mx.cuda, "is_available", lambda: True)  # as in every CUDA build
    monkeypatch.setattr(mx, "device_count", lambda kind: int(device))
    monkeypatch.setattr(engines, "_has_cuda", engines._has_cuda.__wrapped__)
    assert engine_name(EngineSettings()) == default
    assert engine_name(EngineSettings(precision="int8")) == "cpu"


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


def test_mlx_is_the_default_on_apple_silicon(monkeypatch):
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
    monkeypatch.setitem(sys.modules, "tapemill.model.whisper.mlx.engine", None)
    with pytest.raises(UsageError, match="`mlx` extra"):
        load_engine("tiny", EngineSettings(name="mlx", threads=99))


def test_each_step_is_built_while_the_one_before_runs(engine, tiny, speech, monkeypatch):
    features = {name: encode(tiny, speech[name][:64_000]) for name in ("apples", "morning")}
    settings, events = {"timestamps": True, "temperatures": [0.6], "best_of": 2}, []
    with monkeypatch.context() as patch:
        patch.setattr(engine, "steps_at_once", 1)
        one_by_one = decode_all(engine, features, **settings)
    for owner, name, mark in (mx, "eval", "|"), (mx, "async_eval", ">"), (MlxDecoder, "step", "s"):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *a, f=real, m=mark: (events.append(m), f(*a))[1])
    ahead = decode_all(engine, features, **settings)
    rounds = -(-max(counts.tokens for _, counts in ahead.values()) // 4)
    assert "".join(events) == "s|s|" + "s>s>s>s>|" * rounds  # after the two prompts
    for name, (decoded, counts) in ahead.items():
        assert (decoded.tokens, counts) == (one_by_one[name][0].tokens, one_by_one[name][1])


def test_a_batch_is_encoded_in_two_evaluations_and_merged_as_on_the_cpu(
    tmp_path, speech, monkeypatch
):
    name = write_mlx(tmp_path, random_tensors(Shapes(80, 64, 2, 1, 51865)))
    mels = [log_mel(speech["morning"][: seconds * 16000], 80) for seconds in (2, 12, 30)]
    engine, cpu, unmerged = (
        load_engine(name, EngineSettings(name=kind, precision=precision, merge_frames=0.5))
        for kind, precision in (("mlx", "float16"), ("cpu", "int8"), ("mlx", "float32"))
    )
    alone, evaluations, real = engine.map(engine.encode, mels), [], mx.eval
    monkeypatch.setattr(mx, "eval", lambda *arrays: (evaluations.append(1), real(*arrays)))
    (together,) = engine.map(engine.encode_batch, [mels])
    assert len(evaluations) == 2
    assert [len(distinct_rows(each)[0]) for each in together] == [1472, 1216, 768]
    assert np.allclose(together, alone, atol=0.02)
    on_cpu, whole = cpu.map(cpu.encode, mels[2:])[0], unmerged.map(unmerged.encode, mels[2:])[0]
    assert np.median(np.abs(together[2] - on_cpu)) < 0.5 * np.median(np.abs(whole - on_cpu))
    assert len(distinct_rows(whole)[0]) == 1500


def test_the_encode_stage_fills_the_encoders_batches(clips, tmp_path, monkeypatch):
    name, sizes = write_mlx(tmp_path / "m", random_tensors(Shapes(80, 64, 1, 1, 51865))), []
    real = MlxEngine.encode_batch
    monkeypatch.setattr(mlx_engine, "device_memory", lambda: 10**10)
    monkeypatch.setattr(
        MlxEngine, "encode_batch", lambda self, mels: (sizes.append(len(mels)), real(self, mels))[1]
    )
    summary = run_directly(clips / "archive", tmp_path, None, "encode", engine="mlx", model=name)
    assert sum(sizes) == computed(summary)["encode"] > len(sizes)


@pytest.mark.parametrize(
    ("gigabytes", "given", "sizes"),
    [
        (80, {}, (8, 32)),
        (80, {"batch_size": 6}, (8, 6)),
        (10, {}, (8, 10)),
        (10, {"beam_size": 5, "batch_size": 64}, (8, 5)),
        (4, {}, (3, 1)),
        (None, {}, (1, 6)),
    ],
)
def test_large_v3s_batches_fit_the_device(gigabytes, given, sizes):
    batches = BatchSizes(Shapes(128, 1280, 32, 32, 51866), 2, gigabytes and gigabytes * 10**9)
    assert (batches.encoder(), batches.decoder(DecodeSettings(**given))) == sizes
