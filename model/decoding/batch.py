"""The decode loop: many windows a step, each at its own position and its own temperature."""

import contextlib
import math
import queue
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from tapemill.configs.settings import Decode
from tapemill.model.decoding.attempts import Attempts, Decoded, Hypothesis, draw
from tapemill.model.decoding.rules import Rules, log_sum_exp
from tapemill.model.engine import Engine, Features
from tapemill.model.shapes import POSITIONS
from tapemill.model.team import check_in


@dataclass
class Counts:
    """The work that decoding took, over all attempts."""

    tokens: int = 0
    target_passes: int = 0
    drafted_tokens: int = 0
    accepted_tokens: int = 0
    fallbacks: int = 0


@dataclass(frozen=True)
class Request:
    """One window to decode. Its callables run on the engine's threads."""

    key: str  # seeds its draws
    language: str
    features: Callable[[], Features]
    deliver: Callable[[Decoded, Counts], None]


@dataclass
class _Slot:
    request: Request
    prompt: list[int]
    attempts: Attempts
    hypothesis: Hypothesis = field(default_factory=Hypothesis)
    counts: Counts = field(default_factory=Counts)


def decode(engine: Engine, requests: Sequence[Request], settings: Decode) -> None:
    """Each of the engine's lanes runs a batch, and refills it from one queue."""
    waiting: queue.SimpleQueue[Request] = queue.SimpleQueue()
    for request in requests:
        waiting.put(request)
    lanes = min(engine.lanes, len(requests))
    slots = min(settings.batch_size, math.ceil(len(requests) / engine.lanes))
    engine.map(lambda _: _Batch(engine, settings, slots).run(waiting), range(lanes))


class _Batch:
    def __init__(self, engine: Engine, settings: Decode, slots: int) -> None:
        self._engine, self._settings, self._size = engine, settings, slots
        self._tokenizer = engine.checkpoint.tokenizer
        self._rules = Rules(engine.xp, self._tokenizer, settings.timestamps)
        self._decoder = engine.decoder(slots)
        self._slots: dict[int, _Slot] = {}

    def run(self, waiting: queue.SimpleQueue[Request]) -> None:
        while True:
            with contextlib.suppress(queue.Empty):
                for free in sorted(set(range(self._size)) - set(self._slots)):
                    self._admit(free, waiting.get_nowait())
            if not self._slots:
                return
            self._step()
            self._settle()

    def _admit(self, number: int, request: Request) -> None:
        """Read the prompt, whose first token's logits say whether there is speech at all."""
        check_in()
        tokenizer, xp = self._tokenizer, self._engine.xp
        prompt = tokenizer.opening(request.language, "transcribe")
        prompt += [] if self._settings.timestamps else [tokenizer.no_timestamps]
        self._decoder.admit(number, request.features())
        zeros = np.zeros(self._size, np.intp)
        counts = np.where(np.arange(self._size) == number, len(prompt), 0)
        tokens = xp.array(np.tile(prompt, (self._size, 1)))
        logits = self._decoder.step(tokens, zeros, counts, read=zeros)[0, 0]
        (no_speech,) = self._engine.fetch(
            xp.exp(logits[tokenizer.no_speech] - log_sum_exp(xp, logits))
        )
        attempts = Attempts(self._settings, tokenizer, no_speech.item())
        self._slots[number] = _Slot(request, prompt, attempts)

    def _step(self) -> None:
        check_in()
        xp, rules = self._engine.xp, self._rules
        tokens = np.zeros((self._size, 1), np.intp)
        positions, counts = np.zeros((2, self._size), np.intp)
        for number, slot in self._slots.items():
            written = slot.prompt + slot.hypothesis.tokens
            tokens[number], positions[number], counts[number] = written[-1], len(written) - 1, 1
        slots = [slot for _, slot in sorted(self._slots.items())]
        logits = self._decoder.step(xp.array(tokens), positions, counts)[:, 0]
        logprobs = rules.apply(logits, rules.history([slot.hypothesis.tokens for slot in slots]))
        chosen = rules.choose(
            logprobs,
            [slot.attempts.temperature for slot in slots],
            [draw(s.request.key, s.attempts.number, 0, len(s.hypothesis.tokens)) for s in slots],
        )
        picks, scores = self._engine.fetch(chosen, logprobs[xp.arange(len(slots)), chosen])
        for slot, token, score in zip(slots, picks.tolist(), scores.tolist(), strict=True):
            hypothesis = slot.hypothesis
            hypothesis.logprobs.append(score)
            hypothesis.tokens += [] if token == self._tokenizer.end else [token]
            full = len(slot.prompt) + len(hypothesis.tokens) == POSITIONS
            hypothesis.live = token != self._tokenizer.end and not full
            slot.counts.tokens += 1
            slot.counts.target_passes += 1

    def _settle(self) -> None:
        """Deliver what is done. A fallback keeps its slot, and writes after the prompt again."""
        for number, slot in list(self._slots.items()):
            if slot.hypothesis.live:
                continue
            if (decoded := slot.attempts.conclude(slot.hypothesis)) is None:
                slot.hypothesis = Hypothesis()
                slot.counts.fallbacks += 1
            else:
                slot.request.deliver(decoded, slot.counts)
                del self._slots[number]
