"""Lets Parakeet choose between its own spellings and a glossary's, by forced alignment."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from tapemill.model.cpu.simd import Floats
from tapemill.model.parakeet.checkpoint import Tokenizer
from tapemill.model.parakeet.emissions import Emission, Prediction
from tapemill.model.respelling import REPEATED, choose, propose
from tapemill.text.glossary import Glossary

if TYPE_CHECKING:
    from tapemill.model.parakeet.transducer import Transducer

_BEAM = 4  # frames at which the next token may be written
_DURATION_COST = 1  # in nats, more than a token's duration usually costs

_Paths = dict[int, tuple[float, tuple[Emission, ...]]]  # the best one to each frame, and its score


@dataclass(frozen=True)
class Scorer:
    """Holds a decoded window."""

    network: "Transducer"
    frames: Floats
    emitted: Sequence[Emission]
    predictions: Sequence[Prediction]  # the one before each token

    def respell(self, glossary: Glossary, language: str, tokenizer: Tokenizer) -> list[Emission]:
        """Returns the emissions with the terms that were said."""
        emitted, tokens = list(self.emitted), [each.token for each in self.emitted]
        logprobs = [each.logprob for each in emitted]
        proposals = propose(glossary, language, tokenizer, tokens, logprobs)
        changes, aligned, losses = Counter((p.replaced, p.tokens) for p in proposals), [], []
        for each in proposals:
            # Most proposals are hopeless, which shows before the model's own text is aligned.
            own = sum(e.logprob - _DURATION_COST for e in emitted[each.start : each.stop + 1])
            times = REPEATED if changes[each.replaced, each.tokens] > 1 else 1
            score, path = self._align(
                each.start, each.stop, each.tokens, own - times * each.allowance
            )
            if path:
                own, _ = self._align(each.start, each.stop, each.replaced, -math.inf)
            aligned.append(path)
            losses.append(own - score)
        for index in choose(proposals, losses):
            each = proposals[index]
            emitted[each.start : each.stop] = aligned[index][: len(each.tokens)]
        return emitted

    def _align(
        self, start: int, stop: int, text: Sequence[int], least: float
    ) -> tuple[float, Sequence[Emission]]:
        """Returns the log-probability and the emissions of the best path through some tokens.

        The path starts at the emission `start`, and goes on through the token of the one at `stop`.
        It is given up once its log-probability is under `least`.
        """
        following = self.emitted[stop : stop + 1]
        end = min(following[0].frame + 2, len(self.frames)) if following else len(self.frames)
        prediction, tokens = (
            self.predictions[start],
            [*text, *(e.token for e in following)],
        )
        paths: _Paths = {self.emitted[start].frame: (0.0, ())}
        for number, token in enumerate(tokens):
            if number:
                (prediction,) = self.network.predict([prediction.state], [tokens[number - 1]])
            paths = self._write(paths, prediction, token, end, least)
            if not paths or max(score for score, _ in paths.values()) < least:
                return -math.inf, ()
        return max(paths.values(), key=lambda path: path[0])

    def _write(
        self, paths: _Paths, prediction: Prediction, token: int, end: int, least: float
    ) -> _Paths:
        """Extends paths by any number of blanks, and then by the token, before the frame `end`."""
        shapes, written = self.network.shapes, _Paths()
        while live := sorted(
            (frame for frame, (score, _) in paths.items() if frame < end and score > least),
            key=lambda frame: -paths[frame][0],
        )[:_BEAM]:
            logits, totals, durations = self.network.join(self.frames[live] + prediction.output)
            durations = durations - np.logaddexp.reduce(durations, axis=1, keepdims=True)
            chances = (logits[:, [token, shapes.blank]] - totals[:, None]).tolist()
            after_blank = _Paths()
            for frame, (own, blank), steps in zip(live, chances, durations.tolist(), strict=True):
                score, path = paths[frame]
                for duration, step in zip(shapes.durations, steps, strict=True):
                    longer = (*path, Emission(token, own, frame, duration))
                    _keep(written, frame + duration, score + own + step, longer)
                    _keep(after_blank, frame + max(duration, 1), score + blank + step, path)
            # A blank is worth following only if it could still beat the best way to the token.
            paths, least = after_blank, max(least, *(score for score, _ in written.values()))
        return written


def _keep(paths: _Paths, frame: int, score: float, path: tuple[Emission, ...]) -> None:
    if frame not in paths or score > paths[frame][0]:
        paths[frame] = score, path
