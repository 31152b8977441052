import math

import numpy as np
import pytest

from tapemill.model.cpu import activations as rows
from tapemill.model.cpu import attention
from tapemill.model.cpu.matrix import aligned_zeros, multiply, new_matrices, new_rows
from tapemill.model.cpu.packing import pack
from tapemill.model.cpu.tiles import choose_tile
from tapemill.model.whisper.cpu.token_attention import attend_to_tokens

FLOAT32, INT8 = choose_tile("float32", "auto"), choose_tile("int8", "auto")


def noise(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


def error(found, wanted):
    return np.linalg.norm(found - wanted) / np.linalg.norm(wanted)


def room_for_a_head(tile):
    return attention.new_packed_kv(tile, 1, 1500, 64), attention.new_scratch(tile, 1500, 64, (1, 1))


def softmax(scores):
    probs = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return probs / probs.sum(axis=-1, keepdims=True)


def packed(tile, weights):
    matrices = new_matrices(tile, 1, *weights.shape)
    pack(weights.copy(), matrices, 0, aligned_zeros((weights.shape[1], 16)))
    return matrices


def test_gelu():
    x = np.linspace(-30, 30, 4096, dtype=np.float32)[None]
    wanted = [value * (1 + math.erf(value / 2**0.5)) / 2 for value in x[0].tolist()]
    rows.gelu(x)
    assert x[0] == pytest.approx(wanted, abs=1e-6, rel=1e-6)


def test_layer_norm():
    x, norms = noise(3, 128) * 5 + 40, rows.LayerNorms(noise(1, 128, seed=1), noise(1, 128, seed=2))
    wanted = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
    rows.layer_norm(x, norms, 0)
    assert error(x, wanted * norms.gain + norms.bias) < 1e-5


@pytest.mark.parametrize(("tile", "tolerance"), [(FLOAT32, 1e-6), (INT8, 0.025)])
def test_a_product_survives_an_outlier_and_adds_its_bias(tile, tolerance):
    x, weights, out = noise(7, 256), noise(64, 256, seed=1), noise(7, 64, seed=2)
    x[:, 5] *= 100
    weights[:, 5] /= 10
    matrices, inputs = packed(tile, weights), new_rows(tile, 7, 256)
    matrices.bias[:] = 3
    wanted = out + x @ weights.T + 3
    rows.quantise_rows(x, inputs)
    multiply(tile, inputs, matrices, 0, out, True)
    assert error(out, wanted) < tolerance * 3


@pytest.mark.parametrize(
    "weights", [noise(64, 128), np.eye(64, 128), -np.ones((64, 128)), np.zeros((64, 128))]
)
def test_packed_fours_stay_within_sixteen_bits(weights):
    values = packed(INT8, weights.astype(np.float32)).values.astype(int)
    fours = values.reshape(4, -1, 2, 16, 2, 2)  # panel, eight, half, column, pair, member
    assert np.maximum(fours, 0).sum(axis=(2, 5)).max() <= 128
    assert np.minimum(fours, 0).sum(axis=(2, 5)).min() >= -128


@pytest.mark.parametrize(
    ("tile", "two_bytes", "tolerance"),
    [(FLOAT32, True, 1e-5), (INT8, True, 0.02), (INT8, False, 0.03)],
)
def test_attention_over_the_audio(tile, two_bytes, tolerance):
    projected, queries = noise(1500, 128) + noise(1, 128, seed=3) / 10, noise(17, 64, seed=1)
    scores = queries @ projected[:, :64].T / 8
    kv, scratch = room_for_a_head(tile)
    out, found = np.zeros((17, 64), np.float32), np.zeros((17, 1500), np.float32)
    layout = attention.key_layout(np.ones(1500, np.intp))
    attention.pack_kv(projected, 0, 64, layout, kv, 0, scratch)
    attention.attend(tile, queries, 0, kv, 0, two_bytes, out, scratch)
    attention.attention_scores(tile, queries, 0, layout, kv, 0, found, scratch)
    assert error(out, softmax(scores) @ projected[:, 64:]) < tolerance
    assert error(found, scores - scores.mean(axis=1, keepdims=True)) < tolerance


@pytest.mark.parametrize("frames", [1, 397, 576, 901])
def test_a_frame_that_counts_thrice_draws_the_attention_of_three(frames):
    projected, queries = noise(frames, 128), noise(5, 64, seed=1)
    counts = np.random.default_rng(2).choice([1, 3], frames)
    kv, scratch = room_for_a_head(FLOAT32)
    earlier = attention.key_layout(np.ones(1500, np.intp))  # a longer window had this room before
    attention.pack_kv(noise(1500, 128, seed=5), 0, 64, earlier, kv, 0, scratch)
    out, whole = np.zeros((5, 64), np.float32), np.repeat(projected, counts, axis=0)
    attention.pack_kv(projected, 0, 64, attention.key_layout(counts), kv, 0, scratch)
    attention.attend(FLOAT32, queries, 0, kv, 0, False, out, scratch)
    assert error(out, softmax(queries @ whole[:, :64].T / 8) @ whole[:, 64:]) < 1e-5


@pytest.mark.parametrize("count", [1, 33, 448])
def test_self_attention_reads_each_position_from_its_cache_row(count):
    query, kv_cache, out = noise(128), noise(448, 3, 256, seed=1), np.ones(128, np.float32)
    cache_rows = np.arange(count) % 3
    keys, values = (
        kv_cache[np.arange(count), cache_rows].reshape(count, 2, 2, 64).transpose(1, 2, 0, 3)
    )
    probs = softmax(np.einsum("hd,hpd->hp", query.reshape(2, 64), keys) / 8)
    attend_to_tokens(query, kv_cache, cache_rows, out, aligned_zeros((2, 448)))
    assert error(out, np.einsum("hp,hpd->hd", probs, values).ravel()) < 1e-5
