"""Detects the language of each window, and combines the windows by a weighted vote."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tapemill.configs.languages import CODES
from tapemill.model.whisper.decoding.speech_scores import (
    SpeechScores,
    compute_speech_scores,
    language_probs,
)
from tapemill.model.whisper.engine import DecoderSlot, Engine


@dataclass(frozen=True)
class LanguageProbs:
    probabilities: tuple[float, ...]  # in the order of the language tokens
    speech_scores: SpeechScores


@dataclass(frozen=True)
class Language:
    code: str
    probability: float | None  # None when it was given, not detected


def detect(engine: Engine, decoder_slot: DecoderSlot) -> LanguageProbs:
    """Returns the language probabilities and the speech scores of the window in a slot."""
    tokenizer = engine.checkpoint.tokenizer
    (sot_logits,) = decoder_slot.feed(engine.xp, [tokenizer.sot], 0)
    (probs,) = engine.fetch(language_probs(engine, sot_logits))
    sot_sequence = tokenizer.sot_sequence(CODES[probs.argmax()], "transcribe")
    (text_logits,) = decoder_slot.feed(engine.xp, [*sot_sequence[1:], tokenizer.no_timestamps], 1)
    return LanguageProbs(
        tuple(probs.tolist()), compute_speech_scores(engine, sot_logits, text_logits)
    )


def vote(
    windows: Sequence[LanguageProbs], lengths: Sequence[int], allowed: Sequence[str]
) -> Language:
    """Returns the likeliest language over all the windows, among `allowed` if that lists any.

    Each window is weighted by its length and by how likely it is to hold speech.
    """
    probabilities = np.array([window.probabilities for window in windows]) + 1e-30
    codes = CODES[: probabilities.shape[1]]
    if allowed:
        probabilities *= np.isin(codes, allowed)
    weights = np.array([_weight(window.speech_scores) for window in windows]) * lengths
    probs = (probabilities * weights[:, None]).sum(axis=0)
    return Language(codes[probs.argmax()], float(probs.max() / probs.sum()))


def _weight(speech_scores: SpeechScores) -> float:
    uncaptioned = 1.0 if speech_scores.holds_speech else 1.001 - speech_scores.caption_prob
    return ((1.001 - speech_scores.effective_no_speech_prob) * uncaptioned) ** 2
