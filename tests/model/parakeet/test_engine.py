import json
from pathlib import Path

import numpy as np
import pytest

from tapemill.configs.errors import RunError, UsageError
from tapemill.configs.settings import EngineSettings
from tapemill.model.cpu.tiles import INTEGER_TILES
from tapemill.model.parakeet.engine import load_engine
from tapemill.model.parakeet.mel import log_mel
from tapemill.model.parakeet.transducer import Request
from tests.model.parakeet import reference
from tests.support import full


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parakeet")
    return str(folder), reference.save(folder)


def mel_of(frames):
    return np.random.default_rng(frames).normal(size=(frames, reference.MELS)).astype(np.float32)


def encode(engine, mel):
    return engine.encoder_pool.map(engine.encode, [mel])[0]


def decode(engine, features, batch_size=1):
    found = {}
    waiting = (Request(f, lambda own, n=n: found.update({n: own})) for n, f in enumerate(features))
    engine.transducer().run(lambda: next(waiting, None), batch_size)
    return [found[number] for number in range(len(features))]


@pytest.mark.parametrize("name", ["cpu", "mlx"])
@pytest.mark.parametrize("frames", [2, 9, 50, 771, 3000])
def test_in_float32_it_is_the_plain_network(small, name, frames):
    engine = load_engine(small[0], EngineSettings(name=name, precision="float32", threads=1))
    wanted = reference.encode(small[1], mel_of(frames))
    np.testing.assert_allclose(features := encode(engine, mel_of(frames)), wanted, atol=2e-3)
    (emitted,) = decode(engine, [features])
    assert [(each.token, each.frame) for each in emitted] == reference.decode(small[1], wanted)
    assert emitted or frames < 50


def test_in_int8_it_is_close_and_the_same_for_any_batch_or_threads(small):
    mels = [mel_of(frames) for frames in (1700, 33, 900)]
    one, three = (load_engine(small[0], EngineSettings(name="cpu", threads=n)) for n in (1, 3))
    features = [encode(one, mel) for mel in mels]
    for mel, own in zip(mels, features, strict=True):
        assert np.std(own - reference.encode(small[1], mel)) < 0.08
        assert np.array_equal(own, encode(three, mel))
    assert decode(one, features) == decode(three, features, batch_size=2)


@pytest.mark.parametrize("tile", full(*(tile.name for tile in INTEGER_TILES if tile.runs_here)))
def test_every_tile_gives_the_same_features(small, tile):
    engines = (load_engine(small[0], EngineSettings(name="cpu", tile=t)) for t in ("auto", tile))
    assert np.array_equal(*(encode(engine, mel_of(1700)) for engine in engines))


def test_a_damaged_or_oddly_sized_model_is_refused(tmp_path):
    reference.save(tmp_path)
    config = json.loads((tmp_path / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"decoder_hidden_size": 100}))
    with pytest.raises(UsageError, match="other sizes than tapemill can run"):
        load_engine(str(tmp_path), EngineSettings())
    (tmp_path / "model.safetensors").write_bytes(b"cut")
    with pytest.raises(RunError, match="incomplete or damaged"):
        load_engine(str(tmp_path), EngineSettings())


@pytest.mark.full
@pytest.mark.parametrize("name", ["cpu", "mlx"])
def test_the_real_model_gives_the_tokens_that_transformers_gives(speech, name):
    """`python -m benchmarks.peers.parakeet_tokens` writes the file."""
    engine = load_engine("parakeet", EngineSettings(name=name, precision="float32"))
    for example, wanted in json.loads(Path(__file__).with_name("tokens.json").read_text()).items():
        (emitted,) = decode(engine, [encode(engine, log_mel(speech[example], 128))])
        assert [each.token for each in emitted] == wanted
