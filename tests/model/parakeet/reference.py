"""A small Parakeet with random weights, and the same network in plain NumPy."""

import json

import numpy as np
from safetensors.numpy import save_file

MELS, CHANNELS, WIDTH, HIDDEN, HEADS, LAYERS, TAPS, DECODER = 32, 64, 128, 192, 2, 2, 9, 64
PIECES = [
    "<unk>",
    ".",
    "s",
    "ing",
    *(f"▁{word}" for word in ["the", "a", "cat", "dog", "sat", "ran", "on", "it"]),
]
BLANK, DURATIONS = len(PIECES), [0, 1, 2, 3, 4]


def _shapes():
    yield from (
        (f"encoder.subsampling.layers.{n}", (CHANNELS, *shape))
        for n, shape in {0: (1, 3, 3), 2: (1, 3, 3), 5: (1, 3, 3)}.items()
    )
    yield from ((f"encoder.subsampling.layers.{n}", (CHANNELS, CHANNELS, 1, 1)) for n in (3, 6))
    yield "encoder.subsampling.linear", (WIDTH, CHANNELS * MELS // 8)
    for layer in (f"encoder.layers.{n}" for n in range(LAYERS)):
        for module in "feed_forward1", "feed_forward2":
            yield f"{layer}.{module}.linear1", (HIDDEN, WIDTH)
            yield f"{layer}.{module}.linear2", (WIDTH, HIDDEN)
        for part in "q", "k", "v", "o", "relative_k":
            yield f"{layer}.self_attn.{part}_proj", (WIDTH, WIDTH)
        yield f"{layer}.conv.pointwise_conv1", (2 * WIDTH, WIDTH, 1)
        yield f"{layer}.conv.depthwise_conv", (WIDTH, 1, TAPS)
        yield f"{layer}.conv.pointwise_conv2", (WIDTH, WIDTH, 1)
        for part in "feed_forward1", "self_att", "conv", "feed_forward2", "out":
            yield f"{layer}.norm_{part}", (WIDTH,)
        yield f"{layer}.conv.norm", (WIDTH,)
    yield "encoder_projector", (DECODER, WIDTH)
    yield "decoder.decoder_projector", (DECODER, DECODER)
    yield "joint.head", (BLANK + 1 + len(DURATIONS), DECODER)


def save(folder):
    """Writes the checkpoint, and returns its tensors."""
    rng, w = np.random.default_rng(0), {}
    for name, shape in _shapes():
        gain = rng.normal(size=shape) / np.sqrt(np.prod(shape[1:]))
        w[f"{name}.weight"] = 1 + gain / 10 if len(shape) == 1 else gain
        w[f"{name}.bias"] = rng.normal(size=shape[0]) / 10
    for layer in (f"encoder.layers.{n}" for n in range(LAYERS)):
        del w[f"{layer}.self_attn.relative_k_proj.bias"], w[f"{layer}.self_attn.o_proj.bias"]
        for name in "uv":
            w[f"{layer}.self_attn.bias_{name}"] = rng.normal(size=(HEADS, WIDTH // HEADS))
        w[f"{layer}.conv.norm.running_mean"] = rng.normal(size=WIDTH) / 10
        w[f"{layer}.conv.norm.running_var"] = rng.uniform(0.5, 2, WIDTH)
    for part in "ih_l0", "hh_l0", "ih_l1", "hh_l1":
        w[f"decoder.lstm.weight_{part}"] = rng.normal(size=(4 * DECODER, DECODER)) / 3
        w[f"decoder.lstm.bias_{part}"] = rng.normal(size=4 * DECODER) / 10
    w["decoder.embedding.weight"] = rng.normal(size=(BLANK + 1, DECODER))
    w["joint.head.bias"][[0, 1]] = -9  # so that it writes words
    w = {name: np.float32(value) for name, value in w.items()}
    folder.mkdir(exist_ok=True)
    save_file(w, folder / "model.safetensors")
    encoder = {
        "num_mel_bins": MELS,
        "subsampling_conv_channels": CHANNELS,
        "subsampling_factor": 8,
        "hidden_size": WIDTH,
        "intermediate_size": HIDDEN,
        "num_attention_heads": HEADS,
        "num_hidden_layers": LAYERS,
        "conv_kernel_size": TAPS,
        "scale_input": False,
    }
    config = {"model_type": "parakeet_tdt", "encoder_config": encoder, "durations": DURATIONS}
    config |= {"decoder_hidden_size": DECODER, "num_decoder_layers": 2, "vocab_size": BLANK + 1}
    (folder / "config.json").write_text(json.dumps(config))
    vocabulary = {piece: number for number, piece in enumerate(PIECES)}
    (folder / "tokenizer.json").write_text(json.dumps({"model": {"vocab": vocabulary}}))
    return w


def _linear(w, name, x):
    weights = w[f"{name}.weight"]
    return x @ weights.reshape(len(weights), -1).T + w.get(f"{name}.bias", 0)


def _norm(w, name, x):
    x = (x - x.mean(-1, keepdims=True)) / np.sqrt(x.var(-1, keepdims=True) + 1e-5)
    return x * w[f"{name}.weight"] + w[f"{name}.bias"]


def _sigmoid(x):
    return 1 / (1 + np.exp(-x))


def _silu(x):
    return x * _sigmoid(x)


def _strided(w, name, x):
    x = np.pad(x, ((1, 1), (1, 1), (0, 0)))
    near = np.lib.stride_tricks.sliding_window_view(x, (3, 3), (0, 1))[::2, ::2]
    return (near * w[f"{name}.weight"][:, 0]).sum((-1, -2)) + w[f"{name}.bias"]


def _attention(w, name, x):
    q, k, v = (_linear(w, f"{name}.{part}_proj", x).reshape(len(x), HEADS, -1) for part in "qkv")
    distances = np.arange(1 - len(x), len(x))
    angles = distances[:, None] / 10_000 ** (np.arange(0, WIDTH, 2) / WIDTH)
    positions = np.stack([np.sin(angles), np.cos(angles)], -1).reshape(-1, WIDTH)
    r = _linear(w, f"{name}.relative_k_proj", positions).reshape(len(distances), HEADS, -1)
    i, j = np.indices((len(x), len(x)))
    scores = np.einsum("ihd,jhd->hij", q + w[f"{name}.bias_u"], k)
    scores += np.einsum("ihd,nhd->hin", q + w[f"{name}.bias_v"], r)[:, i, i - j + len(x) - 1]
    weights = np.exp(scores / np.sqrt(WIDTH // HEADS))
    attended = np.einsum("hij,jhd->ihd", weights / weights.sum(-1, keepdims=True), v)
    return _linear(w, f"{name}.o_proj", attended.reshape(len(x), -1))


def _convolution(w, name, x):
    value, gate = np.split(_linear(w, f"{name}.pointwise_conv1", x), 2, axis=1)
    x = np.pad(value * _sigmoid(gate), ((TAPS // 2, TAPS // 2), (0, 0)))
    near = np.lib.stride_tricks.sliding_window_view(x, TAPS, 0)
    x = (near * w[f"{name}.depthwise_conv.weight"][:, 0]).sum(-1) + w[f"{name}.depthwise_conv.bias"]
    x = (x - w[f"{name}.norm.running_mean"]) / np.sqrt(w[f"{name}.norm.running_var"] + 1e-5)
    x = _silu(x * w[f"{name}.norm.weight"] + w[f"{name}.norm.bias"])
    return _linear(w, f"{name}.pointwise_conv2", x)


def _feed_forward(w, layer, module, x):
    x = _linear(w, f"{layer}.{module}.linear1", _norm(w, f"{layer}.norm_{module}", x))
    return _linear(w, f"{layer}.{module}.linear2", _silu(x))


def encode(w, mel):
    name = "encoder.subsampling.layers.{}".format
    x = np.maximum(_strided(w, name(0), np.float64(mel[:, :, None])), 0)
    for n in 2, 5:
        x = np.maximum(_linear(w, name(n + 1), _strided(w, name(n), x)), 0)
    x = _linear(w, "encoder.subsampling.linear", x.swapaxes(1, 2).reshape(len(x), -1))
    for layer in (f"encoder.layers.{n}" for n in range(LAYERS)):
        x = x + _feed_forward(w, layer, "feed_forward1", x) / 2
        x = x + _attention(w, f"{layer}.self_attn", _norm(w, f"{layer}.norm_self_att", x))
        x = x + _convolution(w, f"{layer}.conv", _norm(w, f"{layer}.norm_conv", x))
        x = _norm(w, f"{layer}.norm_out", x + _feed_forward(w, layer, "feed_forward2", x) / 2)
    return x


def decode(w, features):
    """Returns each token with its frame."""
    outputs, cells = np.zeros((2, 2, DECODER))

    def predict(token):
        x = w["decoder.embedding.weight"][token]
        for n in range(2):
            gates = sum(
                w[f"decoder.lstm.weight_{side}_l{n}"] @ own + w[f"decoder.lstm.bias_{side}_l{n}"]
                for side, own in (("ih", x), ("hh", outputs[n]))
            )
            i, f, g, o = np.split(gates, 4)
            cells[n] = _sigmoid(f) * cells[n] + _sigmoid(i) * np.tanh(g)
            x = outputs[n] = _sigmoid(o) * np.tanh(cells[n])
        return _linear(w, "decoder.decoder_projector", x)

    frames, found, frame, prediction = (
        _linear(w, "encoder_projector", features),
        [],
        0,
        predict(BLANK),
    )
    while frame < len(frames):
        logits = _linear(w, "joint.head", np.maximum(frames[frame] + prediction, 0))
        token, duration = logits[: BLANK + 1].argmax(), DURATIONS[logits[BLANK + 1 :].argmax()]
        if token != BLANK:
            found.append((token, frame))
            prediction = predict(token)
        frame += duration or (token == BLANK or sum(at == frame for _, at in found) == 10)
    return found
