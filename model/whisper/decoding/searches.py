"""The search within one attempt at a window: greedy, best of several samples, or beam search."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from tapemill.configs.settings import DecodeSettings
from tapemill.model.whisper.decoding.logit_filter import MASKED_LOGIT

# Nobody repeats a cycle of up to 8 tokens for as many as 160 tokens.
_MAX_CYCLE_TOKENS, _LOOP_TOKENS = 8, 160


@dataclass
class Hypothesis:
    tokens: list[int] = field(default_factory=list)
    # Of each token, and of EOT once it has ended.
    logprobs: list[float] = field(default_factory=list)
    live: bool = True
    looping: bool = False  # it was stopped in a repetition loop
    draft_cached: int = 0  # valid positions in the draft's cache, including the prompt's


def _is_cycling(tokens: Sequence[int]) -> bool:
    """Says whether the last tokens only repeat a short cycle.

    Stopping such a loop saves the rest of the 448 positions, at every temperature.
    """
    tail = tokens[-_LOOP_TOKENS:] if len(tokens) >= _LOOP_TOKENS else []
    return bool(tail) and any(
        tail[size:] == tail[:-size] for size in range(1, _MAX_CYCLE_TOKENS + 1)
    )


class Search:
    """Extends `count` independent hypotheses, each by at most `max_tokens` after the prompt."""

    def __init__(self, settings: DecodeSettings, count: int, eot: int, max_tokens: int) -> None:
        self._settings, self._eot, self._max_tokens = settings, eot, max_tokens
        self.hypotheses = [Hypothesis() for _ in range(count)]

    @property
    def live(self) -> bool:
        return any(hypothesis.live for hypothesis in self.hypotheses)

    def extend(self, hypothesis: Hypothesis, token: int, logprob: float) -> None:
        hypothesis.logprobs.append(logprob)
        if token != self._eot:
            hypothesis.tokens.append(token)
            detect_loops = self._settings.compression_ratio_threshold is not None
            hypothesis.looping = detect_loops and _is_cycling(hypothesis.tokens)
        ended = token == self._eot or hypothesis.looping
        hypothesis.live = not ended and len(hypothesis.tokens) < self._max_tokens

    def best(self) -> Hypothesis:
        return max(self.hypotheses, key=self._rank)

    def _rank(self, hypothesis: Hypothesis) -> float:
        """Divides the log-probability by the length, or by the penalty of Wu et al. (2016)."""
        length, power = max(len(hypothesis.tokens), 1), self._settings.length_penalty
        return math.fsum(hypothesis.logprobs) / (
            length if power is None else ((5 + length) / 6) ** power
        )


class BeamSearch(Search):
    """Starts from one hypothesis, and stops when `patience * beam_size` of them have finished."""

    def __init__(self, settings: DecodeSettings, eot: int, max_tokens: int) -> None:
        super().__init__(settings, 1, eot, max_tokens)
        self._finished: list[Hypothesis] = []
        self._max_candidates = max(round(settings.beam_size * settings.patience), 1)

    def advance(
        self, tokens: Sequence[Sequence[int]], logprobs: Sequence[Sequence[float]]
    ) -> list[int]:
        """Extends the beams, given each one's top next tokens. Returns each new beam's parent."""
        totals = [math.fsum(hypothesis.logprobs) for hypothesis in self.hypotheses]
        candidates = sorted(
            (-total - logprob, parent, token, logprob)
            for parent, total in enumerate(totals)
            for token, logprob in zip(tokens[parent], logprobs[parent], strict=True)
            if logprob > MASKED_LOGIT / 2
        )
        children, parents = [], []
        for _, parent, token, logprob in candidates:
            child = Hypothesis(
                [*self.hypotheses[parent].tokens], [*self.hypotheses[parent].logprobs]
            )
            self.extend(child, token, logprob)
            if token != self._eot:
                children.append(child)
                parents.append(parent)
            elif len(self._finished) < self._max_candidates:
                self._finished.append(child)
            if len(children) == self._settings.beam_size:
                break
        self.hypotheses = children
        return parents

    @property
    def live(self) -> bool:
        return len(self._finished) < self._max_candidates and super().live

    def best(self) -> Hypothesis:
        """Returns the best hypothesis. Unfinished ones compete only if too few have finished."""
        unfinished = [] if len(self._finished) == self._max_candidates else self.hypotheses
        return max([*self._finished, *unfinished], key=self._rank)


def start_search(settings: DecodeSettings, temperature: float, eot: int, max_tokens: int) -> Search:
    if temperature == 0 and settings.beam_size > 1:
        return BeamSearch(settings, eot, max_tokens)
    return Search(settings, settings.best_of if temperature else 1, eot, max_tokens)
