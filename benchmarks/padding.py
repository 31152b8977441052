"""Measures int8's error against float32 on short recordings, with whole and sampled padding."""

import time
from pathlib import Path

import numpy as np

from benchmarks import harness
from benchmarks.harness import read_samples
from tapemill.configs import settings
from tapemill.model.whisper.engine import Engine, Features
from tapemill.model.whisper.loading import load_engine
from tapemill.model.whisper.mel import log_mel
from tapemill.model.whisper.shapes import FRAME_SAMPLES
from tapemill.model.whisper.softmax import log_sum_exp
from tapemill.types import SAMPLE_RATE

CUTS = (2, 4, 7, 11, 15, 19)  # seconds, from the start of a long recording
MAX_TOKENS = 100

Clip = tuple[np.ndarray, str]  # samples, and their language


def clips(data: Path) -> list[Clip]:
    sentences = [file for file in sorted(data.glob("languages/*/*")) if file.suffix != ".txt"]
    long = enumerate(sorted(data.glob("longform/*.flac")))
    return [
        *((read_samples(file)[: CUTS[-1] * SAMPLE_RATE], file.parent.name) for file in sentences),
        *(
            (read_samples(file)[: CUTS[number % len(CUTS)] * SAMPLE_RATE], "en")
            for number, file in long
        ),
    ]


def greedy(engine: Engine, features: Features, language: str) -> list[int]:
    tokenizer, decoder_slot = engine.checkpoint.tokenizer, engine.load_slot(features)
    tokens, seen = [*tokenizer.sot_sequence(language, "transcribe"), tokenizer.no_timestamps], 0
    while tokens[-1] != tokenizer.eot and len(tokens) < MAX_TOKENS:
        logits, seen = decoder_slot.feed(np, tokens[seen:], seen), len(tokens)
        tokens.append(int(logits[-1, : tokenizer.eot + 1].argmax()))
    return tokens


def logprobs(engine: Engine, features: list[Features], texts: list[list[int]]) -> np.ndarray:
    """Returns the log-probabilities after each token but the last.

    They include those after SOT, which predict the language and no speech.
    """

    def one(pair: tuple[Features, list[int]]) -> np.ndarray:
        logits = engine.load_slot(pair[0]).feed(np, pair[1][:-1], 0, all_positions=True)
        return logits - log_sum_exp(np, logits)

    return np.concatenate(engine.map(one, list(zip(features, texts, strict=True))))


def main() -> None:
    parser = harness.arguments(__doc__)
    parser.add_argument("--every", type=int, default=1, help="take only every Nth clip")
    args = parser.parse_args()
    chosen = clips(args.data)[:: args.every]
    float32 = load_engine(args.model, settings.EngineSettings(name="cpu", precision="float32"))
    mels = [log_mel(samples, float32.checkpoint.shapes.n_mels) for samples, _ in chosen]
    wanted = float32.map(float32.encode, mels)
    texts = float32.map(lambda n: greedy(float32, wanted[n], chosen[n][1]), range(len(chosen)))
    truth = logprobs(float32, wanted, texts)

    def audio_frames(features: list[Features]) -> np.ndarray:
        lengths = (len(samples) // FRAME_SAMPLES for samples, _ in chosen)
        return np.concatenate([f[:n] for f, n in zip(features, lengths, strict=True)], dtype="f4")

    print(f"whisper-{args.model}: {len(chosen)} clips, {len(truth)} tokens")
    print(f"{'padding':<9}{'s/window':>11}{'features':>10}{'KL, nats':>10}{'other tokens':>14}")
    for name, sampled in (("whole", False), ("sampled", True)):
        engine = load_engine(
            args.model, settings.EngineSettings(name="cpu", sample_padding=sampled)
        )
        engine.map(engine.encode, mels[:1])
        started = time.perf_counter()
        features = engine.map(engine.encode, mels)
        seconds = (time.perf_counter() - started) / len(mels)
        found = logprobs(engine, features, texts)
        error = np.linalg.norm(audio_frames(features) - audio_frames(wanted)) / np.linalg.norm(
            audio_frames(wanted)
        )
        divergence = (np.exp(truth) * (truth - found)).sum(axis=1).mean()
        others = (truth.argmax(axis=1) != found.argmax(axis=1)).sum()
        print(f"{name:<9}{seconds:>11.2f}{error:>10.3f}{divergence:>10.5f}{others:>14}")


if __name__ == "__main__":
    main()
