"""What several test modules do."""

from tapemill.configs.settings import Decode
from tapemill.model.decoding.batch import Request, decode
from tapemill.model.mel import log_mel


def encode(engine, samples):
    mel = log_mel(samples, engine.checkpoint.shapes.bands)
    return engine.map(engine.encode, [mel])[0]


def on_engine(engine, work):
    return engine.map(lambda _: work(), [None])[0]


def decode_all(engine, features, language="en", **settings):
    """(Decoded, Counts) for each window of `features`, a dict by key."""
    results = {}
    requests = [
        Request(key, language, lambda f=each: f, lambda *both, k=key: results.update({k: both}))
        for key, each in features.items()
    ]
    decode(engine, requests, Decode(**settings))
    return results
