"""Times CTranslate2's Whisper encoder and decoder step in int8, with random weights."""

import argparse
import json
import math
import time
from pathlib import Path

import ctranslate2
import numpy as np
from ctranslate2.specs import WhisperSpec

BATCHES = (1, 8)
LENGTHS = (4, 44)  # tokens after a prompt of four
END = 50257
PROMPT = ["<|startoftranscript|>", "<|en|>", "<|transcribe|>", "<|notimestamps|>"]

noise = np.random.default_rng(0)


def save_model(
    folder: Path, n_mels: int, width: int, encoder: int, decoder: int, size: int
) -> None:
    """Saves a model whose weights are views of one buffer, but which load as separate arrays."""
    codes = noise.integers(-127, 128, size * width, np.int8)

    def weights(layer, *shape: int, bias: bool = True) -> None:
        layer.weight = codes[: math.prod(shape)].reshape(shape)
        layer.weight_scale = np.full(shape[0], 3600, np.float32)  # a deviation of 0.02
        if bias:
            layer.bias = np.zeros(shape[0], np.float32)

    def norm(layer) -> None:
        layer.gamma, layer.beta = np.ones(width, np.float32), np.zeros(width, np.float32)

    def attention(layer, *widths: int) -> None:
        norm(layer.layer_norm)
        for linear, times in zip(layer.linear, widths, strict=True):
            weights(linear, times * width, width)

    spec = WhisperSpec(encoder, width // 64, decoder, width // 64)
    weights(spec.encoder.conv1, width, n_mels, 3)
    weights(spec.encoder.conv2, width, width, 3)
    weights(spec.decoder.embeddings, size, width, bias=False)
    weights(spec.decoder.projection, size, width, bias=False)
    for half, positions in ((spec.encoder, 1500), (spec.decoder, 448)):
        half.position_encodings.encodings = noise.standard_normal((positions, width), "f4") / 50
        norm(half.layer_norm)
        for layer in half.layer:
            attention(layer.self_attention, 3, 1)
            norm(layer.ffn.layer_norm)
            weights(layer.ffn.linear_0, 4 * width, width)
            weights(layer.ffn.linear_1, width, 4 * width)
    for layer in spec.decoder.layer:
        attention(layer.attention, 1, 2, 1)
    spec.register_vocabulary(vocabulary(size))
    spec.config.suppress_ids, spec.config.suppress_ids_begin = [], []
    spec.validate()
    spec.save(str(folder))


def vocabulary(size: int) -> list[str]:
    tokens = [str(number) for number in range(size)]
    tokens[END : END + 3] = "<|endoftext|>", "<|startoftranscript|>", "<|en|>"
    last = ["transcribe", "startoflm", "startofprev", "nospeech", "notimestamps"]
    tokens[-1506:-1501] = [f"<|{name}|>" for name in last]  # the timestamps follow
    return tokens


def random_input(*shape: int) -> ctranslate2.StorageView:
    return ctranslate2.StorageView.from_array(noise.standard_normal(shape, "f4"))


def encoder_seconds(model, windows: int, n_mels: int) -> float:
    mels, times = random_input(windows, n_mels, 3000), []
    for _ in range(2):
        started = time.perf_counter()
        model.encode(mels)
        times.append(time.perf_counter() - started)
    return min(times) / windows


def step_seconds(model, batch: int, width: int) -> float:
    """Returns the time of one decoder step, from the difference between two output lengths.

    That leaves out the time for the prompt and for the cross-attention's keys.
    """
    features = random_input(batch, 1500, width)

    def generate(length: int) -> tuple[float, int]:
        started = time.perf_counter()
        results = model.generate(
            features, [PROMPT] * batch, beam_size=1, max_length=2 * length, suppress_tokens=[END]
        )
        return time.perf_counter() - started, len(results[0].sequences_ids[0])

    short, few = min(generate(LENGTHS[0]) for _ in range(2))  # the first touches fresh pages
    long, many = generate(LENGTHS[1])
    return (long - short) / (many - few)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    names = "BANDS", "WIDTH", "ENCODER_LAYERS", "DECODER_LAYERS", "VOCABULARY"
    parser.add_argument("--shapes", type=int, nargs=5, metavar=names, required=True)
    parser.add_argument("--threads", type=int, required=True)
    parser.add_argument("--encoder", action="store_true")
    parser.add_argument("--folder", type=Path, required=True, help="for weights and seconds.json")
    args = parser.parse_args()
    n_mels, width, encoder, decoder, size = args.shapes
    save_model(args.folder, n_mels, width, encoder if args.encoder else 1, decoder, size)
    model = ctranslate2.models.Whisper(
        str(args.folder), compute_type="int8", intra_threads=args.threads
    )
    seconds = {"encoder": encoder_seconds(model, args.threads, n_mels)} if args.encoder else {}
    seconds |= {f"step, batch {batch}": step_seconds(model, batch, width) for batch in BATCHES}
    (args.folder / "seconds.json").write_text(json.dumps(seconds))


if __name__ == "__main__":
    main()
