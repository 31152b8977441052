"""Scores how likely a window is to hold speech, before any text and without a prompt."""

from dataclasses import dataclass

import numpy as np

from tapemill.model.whisper.engine import Array, Engine
from tapemill.model.whisper.softmax import log_sum_exp

_UNTRAINED_NO_SPEECH_PROB = 1e-8  # turbo stays under 1e-9 on any sound
_ENGLISH_ONLY_LANGUAGE_PROB = 0.7  # given to `.en` models; it is neither for nor against speech

# For a model that never predicts no speech, a stand-in rises as the language's probability falls.
_STAND_IN_ONSET = 0.95  # the language probability below which the stand-in exceeds 0
_STAND_IN_SLOPE = 4
_STAND_IN_CAP = 0.65

# A window clearly holds speech within these limits.
_SPEECH_MAX_STAND_IN = 0.08
_SPEECH_MAX_NO_SPEECH_PROB = 0.5
_SPEECH_MAX_CAPTION_PROB = 0.3
_SPEECH_MIN_LANGUAGE_PROB = 0.45
_CERTAIN_LANGUAGE_PROB = 0.93  # above this, the caption probability does not matter

_NONVERBAL_MAX_LANGUAGE_PROB = 0.65
_NONVERBAL_MIN_CAPTION_PROB = 0.15

_NO_SPEECH_MIN_COMBINED_PROB = 0.8  # the no-speech and caption probabilities added together
_NO_SPEECH_MAX_LANGUAGE_PROB = 0.8


@dataclass(frozen=True)
class SpeechScores:
    no_speech_prob: float
    # The probability that the text would begin with a caption such as [Music] or (applause), if
    # those were not suppressed.
    caption_prob: float = 0.0
    language_prob: float = 1.0  # of the likeliest language

    @property
    def ignores_silence(self) -> bool:
        """Whether the model is one that never predicts the no-speech token, such as turbo."""
        return self.no_speech_prob < _UNTRAINED_NO_SPEECH_PROB

    @property
    def effective_no_speech_prob(self) -> float:
        """The no-speech probability, or a stand-in for it if the model ignores silence."""
        if not self.ignores_silence or self.language_prob == _ENGLISH_ONLY_LANGUAGE_PROB:
            return self.no_speech_prob
        return min(max(_STAND_IN_SLOPE * (_STAND_IN_ONSET - self.language_prob), 0), _STAND_IN_CAP)

    @property
    def holds_speech(self) -> bool:
        """Whether the window clearly holds speech.

        Speech after music has a high caption probability too, but its language is certain.
        """
        if self.ignores_silence:
            return self.effective_no_speech_prob < _SPEECH_MAX_STAND_IN
        uncaptioned = (
            self.caption_prob < _SPEECH_MAX_CAPTION_PROB
            and self.language_prob > _SPEECH_MIN_LANGUAGE_PROB
        )
        certain = self.language_prob > _CERTAIN_LANGUAGE_PROB
        return self.no_speech_prob < _SPEECH_MAX_NO_SPEECH_PROB and (uncaptioned or certain)

    @property
    def is_nonverbal(self) -> bool:
        """Whether the sound is like an animal's or a baby's: in no language, and captioned.

        Such a sound draws the model's attention as a word does.
        """
        return (
            self.language_prob < _NONVERBAL_MAX_LANGUAGE_PROB
            and self.caption_prob > _NONVERBAL_MIN_CAPTION_PROB
        )

    @property
    def lacks_speech(self) -> bool:
        """Whether speech is so unlikely that a second attempt is not worth its time."""
        return (
            self.no_speech_prob + self.caption_prob > _NO_SPEECH_MIN_COMBINED_PROB
            and self.language_prob < _NO_SPEECH_MAX_LANGUAGE_PROB
        )


def compute_speech_scores(engine: Engine, sot_logits: Array, text_logits: Array) -> SpeechScores:
    """Returns the scores, given the logits after SOT and those for the first text token."""
    tokenizer, xp = engine.checkpoint.tokenizer, engine.xp
    caption_tokens = xp.array(
        np.array(sorted(t for t in tokenizer.suppressed if t < tokenizer.eot))
    )
    no_speech, caption, languages = engine.fetch(
        xp.exp(sot_logits[tokenizer.no_speech] - log_sum_exp(xp, sot_logits)),
        xp.exp(text_logits[caption_tokens] - log_sum_exp(xp, text_logits)).sum(),
        language_probs(engine, sot_logits),
    )
    language_prob = (
        languages.max().item() if tokenizer.multilingual else _ENGLISH_ONLY_LANGUAGE_PROB
    )
    return SpeechScores(no_speech.item(), caption.item(), language_prob)


def language_probs(engine: Engine, sot_logits: Array) -> Array:
    tokenizer, xp = engine.checkpoint.tokenizer, engine.xp
    logits = sot_logits[tokenizer.sot + 1 : tokenizer.translate]
    return xp.exp(logits - log_sum_exp(xp, logits))
