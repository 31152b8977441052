import json
import os
import shutil
from pathlib import Path

import ml_dtypes
import mlx.core as mx
import numpy as np
import pytest

from tapemill.configs.errors import RunError, UsageError
from tapemill.configs.settings import DecodeSettings, EngineSettings
from tapemill.model.whisper.alignment import align
from tapemill.model.whisper.checkpoint import load_checkpoint
from tapemill.model.whisper.decoding.slots import prompt_tokens
from tapemill.model.whisper.loading import check_settings, load_engine
from tapemill.model.whisper.shapes import Shapes
from tests.checkpoints import random_tensors, tiny_file, write_mlx, write_transformers
from tests.support import decode_all, encode, full, on_engine

TINY_HEADS = ((2, 2), (3, 0), (3, 2), (3, 3), (3, 4), (3, 5))


@pytest.fixture(autouse=True)
def own_home(tiny, tmp_path, monkeypatch):
    """Weights packed for these models are of no use later."""
    monkeypatch.setenv("TAPEMILL_HOME", str(tmp_path / "home"))


def transcribed(name, speech, engine="cpu"):
    loaded = load_engine(name, EngineSettings(name=engine))
    decoded, _ = decode_all(loaded, {"": encode(loaded, speech["table"][:40_000])})[""]
    return loaded.checkpoint.tokenizer.decode(decoded.tokens).lower()


def as_type(dtype):
    return lambda tensors: {key: tensor.astype(dtype) for key, tensor in tensors.items()}


def test_sharded_16_bit_weights_are_the_same_model(tiny, tmp_path):
    found = load_checkpoint(write_transformers(tmp_path / "m", as_type(np.float16), shards=3))
    assert (found.digests, found.alignment_heads) == (tiny.checkpoint.digests, TINY_HEADS)


def test_bfloat16_weights_with_the_embedding_under_its_other_name(speech, tmp_path):
    def change(tensors):
        tensors["proj_out.weight"] = tensors.pop("model.decoder.embed_tokens.weight")
        return as_type(ml_dtypes.bfloat16)(tensors)

    name = write_transformers(tmp_path / "m", change)
    (tmp_path / "m/vocab.json").unlink()
    shutil.copy(tiny_file("tokenizer.json"), name)
    assert "the kitchen table is almost" in transcribed(name, speech)


@pytest.mark.parametrize("file", ["weights.npz", "weights.safetensors", "model.safetensors"])
@pytest.mark.parametrize("dtype", [mx.float16, *full(mx.bfloat16)], ids=["float16", "bfloat16"])
def test_the_mlx_layout_holds_the_same_weights(tiny, tmp_path, file, dtype):
    wanted = tiny.checkpoint
    found = load_checkpoint(write_mlx(tmp_path / "m", wanted.tensors, TINY_HEADS[:2], file, dtype))
    assert (found.shapes, found.alignment_heads) == (wanted.shapes, TINY_HEADS[:2])
    assert found.tokenizer.encode(" größe") == wanted.tokenizer.encode(" größe")
    for name, tensor in wanted.tensors.items():
        assert np.allclose(found.tensors[name], tensor, rtol=2**-8, atol=5e-4), name


@pytest.mark.parametrize(("bits", "group"), [(2, 32), (3, 64), (4, 64), (5, 32), (6, 64), (8, 32)])
def test_quantised_weights_expand_as_mlx_expands_them(tmp_path, bits, group):
    tensors = random_tensors(Shapes(80, 64, 1, 1, 51865))
    found = load_checkpoint(
        write_mlx(tmp_path / "m", tensors, dtype=mx.float32, bits=bits, group=group)
    )
    for name in ("decoder.blocks.0.mlp2.weight", "decoder.token_embedding.weight"):
        wanted = mx.dequantize(
            *mx.quantize(mx.array(tensors[name]), group, bits), group_size=group, bits=bits
        )
        assert np.allclose(found.tensors[name], wanted, atol=1e-6)


@pytest.mark.parametrize("engine", ["cpu", *full("mlx")])
def test_a_quantised_checkpoint_transcribes_and_on_mlx_stays_quantised(
    tiny, speech, tmp_path, engine
):
    name = write_mlx(tmp_path / "m", tiny.checkpoint.tensors, bits=8)
    assert "the kitchen table is almost" in transcribed(name, speech, engine)
    if engine == "mlx":
        arrays = load_engine(name, EngineSettings(name="mlx")).decoder_weights.arrays
        assert arrays["token_embedding.weight"].shape == (51865, 384 // 4)
        assert arrays["blocks.0.mlp1.weight"].dtype == mx.uint32


@pytest.mark.parametrize("listed", [None, [], [[3, 1], [25, 6]]])
def test_without_heads_of_its_own_a_model_aligns_with_its_upper_half(tmp_path, listed):
    name = write_transformers(tmp_path / "m")
    Path(name, "generation_config.json").write_text(json.dumps({"alignment_heads": listed}))
    assert load_checkpoint(name).alignment_heads == tuple(
        (layer, head) for layer in (2, 3) for head in range(6)
    )


SHAPES = {
    ".en": Shapes(80, 64, 1, 2, 51864),
    "v3": Shapes(128, 128, 2, 1, 51866),
    "medium": pytest.param(Shapes(80, 1024, 24, 24, 51865), marks=pytest.mark.full),
    "turbo": pytest.param(Shapes(128, 1280, 32, 4, 51866), marks=pytest.mark.full),
}


@pytest.mark.parametrize("shapes", SHAPES.values(), ids=SHAPES)
def test_other_shapes_run_with_random_weights(speech, tmp_path, shapes):
    engine = load_engine(
        write_mlx(tmp_path / "m", random_tensors(shapes)), EngineSettings(name="cpu")
    )
    tokenizer, features = engine.checkpoint.tokenizer, encode(engine, speech["apples"])
    assert engine.checkpoint.shapes == shapes
    decoded, _ = decode_all(
        engine, {"": features}, temperatures=[0], timestamps=True, prompt=" a" * 223
    )[""]
    assert 0 <= decoded.tokens[0] - (shapes.vocabulary - 1501) <= 50
    found = on_engine(
        engine,
        lambda: align(
            engine,
            engine.load_slot(features),
            tokenizer.sot_sequence("en", "transcribe"),
            [9, 9],
            500,
            7,
        ),
    )
    assert np.isfinite([decoded.avg_logprob, *found.probabilities]).all()


def test_an_english_model_has_its_own_vocabulary_and_no_language_token(tmp_path):
    found = load_checkpoint(write_mlx(tmp_path / "m", random_tensors(SHAPES[".en"])))
    assert prompt_tokens(found.tokenizer, DecodeSettings(), "en", "the") == [
        50360,
        262,
        50257,
        50362,
    ]
    for settings, message in (
        ({"language": "de"}, "does not know"),
        ({"task": "translate"}, "not trained"),
    ):
        with pytest.raises(UsageError, match=message):
            check_settings(found.name, found.tokenizer, DecodeSettings(**settings))


def test_a_prompt_that_is_too_long_is_refused(tiny):
    with pytest.raises(UsageError, match="224 tokens long, and Whisper takes 223"):
        check_settings("tiny", tiny.checkpoint.tokenizer, DecodeSettings(prompt=" a" * 224))


def without(key):
    return lambda tensors: {name: tensor for name, tensor in tensors.items() if key not in name}


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (without("conv1"), UsageError, "is not a Whisper model"),
        (without("layers.2.fc1.bias"), RunError, "blocks.2.mlp1.bias should be"),
        (as_type(np.int8), UsageError, "quantised in a way that tapemill does not read"),
    ],
)
def test_wrong_weights_are_refused(tmp_path, change, error, message):
    with pytest.raises(error, match=message):
        load_checkpoint(write_transformers(tmp_path / "m", change))


def test_a_partly_copied_folder_is_named_with_the_way_out(tmp_path):
    name = write_transformers(tmp_path / "m", as_type(np.float16), shards=2)
    shard = tmp_path / "m/model-00002-of-00002.safetensors"
    for damage in (lambda: os.truncate(shard, 100_000), shard.unlink):
        damage()
        with pytest.raises(RunError, match=r"incomplete or damaged.*Copy it again"):
            load_checkpoint(name)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"model_type": "bert"}, "not Whisper but bert"),
        ({"lang_ids": []}, "faster-whisper"),
        ({}, "needs safetensors"),
    ],
)
def test_other_kinds_of_folder_are_refused(tmp_path, config, message):
    (tmp_path / "config.json").write_text(json.dumps(config))
    with pytest.raises(UsageError, match=message):
        load_checkpoint(str(tmp_path))


@pytest.mark.parametrize("engine", ["cpu", "mlx"])
def test_an_output_layer_of_its_own_is_used(tiny, speech, tmp_path, engine):
    kitchen, garden = (
        tiny.checkpoint.tokenizer.encode(word)[0] for word in (" kitchen", " garden")
    )

    def untied(tensors):
        output = tensors["model.decoder.embed_tokens.weight"].copy()
        output[[kitchen, garden]] = output[[garden, kitchen]]
        return tensors | {"proj_out.weight": output}

    assert "the garden" in transcribed(write_transformers(tmp_path / "m", untied), speech, engine)


def test_a_tied_output_layer_and_ctranslate2s_keys_change_nothing(tiny, tmp_path):
    def both(tensors):
        return tensors | {"proj_out.weight": tensors["model.decoder.embed_tokens.weight"]}

    config = Path(write_transformers(tmp_path / "m", both), "config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | {"lang_ids": [50259]}))
    assert load_checkpoint(str(tmp_path / "m")).digests == tiny.checkpoint.digests
