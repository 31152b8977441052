"""Compares float32 with openai-whisper's results for the same clips."""

import functools
import json

import numpy as np
import pytest
import soundfile

from tapemill.configs.settings import EngineSettings
from tapemill.model.whisper.alignment import align
from tapemill.model.whisper.decoding.language import detect, vote
from tapemill.model.whisper.loading import load_engine
from tapemill.model.whisper.mel import log_mel
from tests.support import decode_all, encode, full, on_engine

MODELS = [
    pytest.param(
        (model, name), marks=[] if model == "tiny" else [pytest.mark.full], id=f"{model}-{name}"
    )
    for model in ("tiny", "base", "small")
    for name in ("cpu", "mlx")
]


@pytest.fixture(scope="module", params=MODELS)
def engine(request):
    model, name = request.param
    return load_engine(model, EngineSettings(name=name, precision="float32"))


@functools.cache
def prepare(data, engine, name):
    answers = json.loads((data / f"reference/whisper-{engine.checkpoint.name}.json").read_bytes())
    samples, _ = soundfile.read(data / f"reference/{name}.flac", dtype="float32")
    return samples, encode(engine, samples), answers[name]


@pytest.fixture(params=["jfk", "chinese", *full("reading", "german")])
def clip(request, data, engine):
    return prepare(data, engine, request.param)


def test_mel_and_features(clip):
    samples, features, answer = clip
    assert log_mel(samples, 80).mean() == pytest.approx(answer["mel_mean"], abs=1e-5)
    assert features[100, :8] == pytest.approx(answer["encoder_frame_100_first_8"], abs=1e-3)


def test_language(engine, clip):
    _, features, answer = clip
    found = vote(
        [on_engine(engine, lambda: detect(engine, engine.load_slot(features)))], [1], allowed=()
    )
    assert found.code == answer["language"]
    assert found.probability == pytest.approx(answer["language_probability"], abs=1e-3)


@pytest.mark.parametrize("mode", ["plain", "timestamps", "beam5"])
def test_tokens_and_scores(engine, clip, mode):
    _, features, answer = clip
    settings = {
        "timestamps": mode == "timestamps",
        "beam_size": 5 if mode == "beam5" else 1,
        "temperatures": [0],
    }
    decoded, _ = decode_all(engine, {"": features}, answer["language"], **settings)[""]
    assert list(decoded.tokens) == answer[mode]["tokens"]
    assert engine.checkpoint.tokenizer.decode(decoded.tokens).strip() == answer[mode]["text"]
    no_speech = decoded.speech_scores.no_speech_prob
    assert no_speech == pytest.approx(answer[mode]["no_speech_prob"], abs=1e-3)
    for score in ("avg_logprob", "compression_ratio"):
        assert getattr(decoded, score) == pytest.approx(answer[mode][score], abs=1e-3)


def test_word_times(engine, clip):
    _, features, answer = clip
    tokenizer, text = engine.checkpoint.tokenizer, answer["plain"]["tokens"]
    sot_sequence = tokenizer.sot_sequence(answer["language"], "transcribe")
    found = on_engine(
        engine,
        lambda: align(
            engine, engine.load_slot(features), sot_sequence, text, answer["frames"] // 2, 7
        ),
    )
    # The reference's words end where their bytes and the tokens' bytes end together.
    token_ends = np.cumsum([0] + [len(tokenizer.bytes_of([token])) for token in text]).tolist()
    word_ends = np.cumsum([0] + [len(word[0].encode()) for word in answer["words"]])
    bounds = [token_ends.index(end) for end in word_ends]
    assert bounds[-1] == len(text)
    for (_, start, end, probability), first, last in zip(
        answer["words"], bounds, bounds[1:], strict=False
    ):
        assert abs(found.starts[first] - round(start * 50)) <= 1
        assert abs(found.starts[last] - round(end * 50)) <= 1
        assert np.mean(found.probabilities[first:last]) == pytest.approx(probability, abs=1e-3)
