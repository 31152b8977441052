"""Which language is spoken: what each window suggests, and the vote among them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tapemill.configs.languages import CODES
from tapemill.model.decoding.rules import log_sum_exp
from tapemill.model.engine import Engine, Features


@dataclass(frozen=True)
class Ballot:
    probabilities: tuple[float, ...]  # in the order of the language tokens
    no_speech_prob: float


@dataclass(frozen=True)
class Language:
    code: str
    probability: float | None  # None when it was given, not detected


def detect(engine: Engine, features: Features) -> Ballot:
    tokenizer, xp = engine.checkpoint.tokenizer, engine.xp
    logits = engine.attend(features, [tokenizer.start], heads=())[1][0]
    languages = logits[tokenizer.start + 1 : tokenizer.translate]
    probabilities, no_speech = engine.fetch(
        xp.exp(languages - log_sum_exp(xp, languages)),
        xp.exp(logits[tokenizer.no_speech] - log_sum_exp(xp, logits)),
    )
    return Ballot(tuple(probabilities.tolist()), no_speech.item())


def vote(ballots: Sequence[Ballot], lengths: Sequence[int], allowed: Sequence[str]) -> Language:
    """A window counts by its length and by how likely it is to hold speech."""
    probabilities = np.array([ballot.probabilities for ballot in ballots]) + 1e-30
    codes = CODES[: probabilities.shape[1]]
    if allowed:
        probabilities *= np.isin(codes, allowed)
    weights = np.array([1.001 - ballot.no_speech_prob for ballot in ballots]) ** 2 * lengths
    shares = (probabilities * weights[:, None]).sum(axis=0)
    return Language(codes[shares.argmax()], float(shares.max() / shares.sum()))
