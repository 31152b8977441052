"""Which language is spoken: what each window suggests, and the vote among them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tapemill.configs.languages import CODES
from tapemill.model.decoding.speech_scores import SpeechScores, form, language_shares
from tapemill.model.engine import DecoderSlot, Engine


@dataclass(frozen=True)
class LanguageProbs:
    probabilities: tuple[float, ...]  # in the order of the language tokens
    speech_scores: SpeechScores


@dataclass(frozen=True)
class Language:
    code: str
    probability: float | None  # None when it was given, not detected


def detect(engine: Engine, window: DecoderSlot) -> LanguageProbs:
    tokenizer = engine.checkpoint.tokenizer
    (after_start,) = window.read(engine.xp, [tokenizer.sot], 0)
    (shares,) = engine.fetch(language_shares(engine, after_start))
    opening = tokenizer.sot_sequence(CODES[shares.argmax()], "transcribe")
    (after_opening,) = window.read(engine.xp, [*opening[1:], tokenizer.no_timestamps], 1)
    return LanguageProbs(tuple(shares.tolist()), form(engine, after_start, after_opening))


def vote(
    ballots: Sequence[LanguageProbs], lengths: Sequence[int], allowed: Sequence[str]
) -> Language:
    """A window counts by its length and by how likely it is to hold speech."""
    probabilities = np.array([ballot.probabilities for ballot in ballots]) + 1e-30
    codes = CODES[: probabilities.shape[1]]
    if allowed:
        probabilities *= np.isin(codes, allowed)
    weights = np.array([_weight(ballot.speech_scores) for ballot in ballots]) * lengths
    shares = (probabilities * weights[:, None]).sum(axis=0)
    return Language(codes[shares.argmax()], float(shares.max() / shares.sum()))


def _weight(speech_scores: SpeechScores) -> float:
    plain = 1.0 if speech_scores.holds_speech else 1.001 - speech_scores.caption_prob
    return ((1.001 - speech_scores.effective_no_speech_prob) * plain) ** 2
