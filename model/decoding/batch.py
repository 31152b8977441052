"""The decode loop: many windows a round, each row at its own position and its own temperature.

In a round a draft, if there is one, proposes some tokens for every row. The target then chooses a
token after each of them in one pass, exactly as it would have one at a time. A row keeps the
target's choices up to the first that differs from the proposal. Nothing is erased to roll back:
the next round writes over what was wrong, in both models' caches.
"""

import contextlib
import itertools
import math
import queue
from collections.abc import Sequence

import numpy as np

from tapemill.configs.settings import DecodeSettings
from tapemill.model.decoding.fallback import TemperatureFallback
from tapemill.model.decoding.logit_filter import History, LogitFilter
from tapemill.model.decoding.searches import Beams
from tapemill.model.decoding.slots import DecodingRequest, Row, Slot, prompt_tokens
from tapemill.model.decoding.speech_scores import form
from tapemill.model.engine import Array, DecoderSlot, Engine, Integers
from tapemill.model.shapes import POSITIONS
from tapemill.model.threads import raise_if_cancelled


def batch_size(engine: Engine, settings: DecodeSettings, windows: int) -> int:
    """The slots in each lane, when so many windows wait."""
    return min(settings.batch_size, math.ceil(windows / engine.lanes))


def decode(
    engine: Engine,
    requests: Sequence[DecodingRequest],
    settings: DecodeSettings,
    draft: Engine | None = None,
) -> None:
    """Each lane of the engine runs a batch, and refills it from one queue. Beams use no draft."""
    waiting: queue.SimpleQueue[DecodingRequest] = queue.SimpleQueue()
    for request in requests:
        waiting.put(request)
    slots = batch_size(engine, settings, len(requests))
    draft = draft if settings.beam_size == 1 else None
    lanes = range(min(engine.lanes, len(requests)))
    engine.map(lambda _: _Batch(engine, draft, settings, slots).run(waiting), lanes)


class _Batch:
    def __init__(
        self, engine: Engine, draft: Engine | None, settings: DecodeSettings, slots: int
    ) -> None:
        self._engine, self._xp, self._settings, self._size = engine, engine.xp, settings, slots
        self._tokenizer = engine.checkpoint.tokenizer
        self._rules = LogitFilter(engine.xp, self._tokenizer, settings.timestamps)
        self._width = max(settings.beam_size, settings.best_of if any(settings.temperatures) else 1)
        self._target = engine.decoder(slots, self._width)
        self._draft = (draft, draft.decoder(slots, self._width)) if draft else None
        self._slots: dict[int, Slot] = {}

    def run(self, waiting: queue.SimpleQueue[DecodingRequest]) -> None:
        while True:
            with contextlib.suppress(queue.Empty):
                while free := set(range(self._size)) - set(self._slots):
                    self._admit(min(free), waiting.get_nowait())
            if not self._slots:
                return
            self._round()
            self._settle()

    def _admit(self, number: int, request: DecodingRequest) -> None:
        """Read the plain opening, for the model's impression, and then the prompt if it differs."""
        raise_if_cancelled()
        tokenizer, window = self._tokenizer, self._admitted(number)
        self._target.set_audio_features(number, request.features(self._engine))
        if (language := request.language(window)) is None:
            return
        if self._draft:
            self._draft[1].set_audio_features(number, request.features(self._draft[0]))
        plain = [*tokenizer.sot_sequence(language, self._settings.task), tokenizer.no_timestamps]
        prompt = prompt_tokens(tokenizer, self._settings, language, request.context)
        logits = window.read(self._xp, plain, 0, every=True)
        speech_scores = form(self._engine, logits[0], logits[-1])
        if prompt != plain[: len(prompt)]:
            window.read(self._xp, prompt, 0)
        attempts = TemperatureFallback(self._settings, tokenizer, speech_scores, request.seconds)
        self._slots[number] = Slot(request, prompt, attempts, self._settings, tokenizer.eot)
        self._reorder(number, [])

    def _admitted(self, number: int) -> DecoderSlot:
        return DecoderSlot(self._target, number, self._size, self._width)

    def _round(self) -> None:
        raise_if_cancelled()
        rows = [
            Row(
                number * self._width + index,
                slot,
                index,
                hypothesis,
                slot.prompt + hypothesis.tokens,
            )
            for number, slot in sorted(self._slots.items())
            for index, hypothesis in enumerate(slot.search.hypotheses)
            if hypothesis.live
        ]
        tokens, histories = self._propose(rows)
        logprobs, chosen = self._verify(rows, tokens, histories)
        candidates = chosen[:, None]
        if self._settings.beam_size > 1:  # one more than the beams, as one of them may be the end
            count = self._settings.beam_size + 1
            likeliest = self._xp.argpartition(-logprobs, count, axis=-1)[:, :count]
            candidates = self._xp.concatenate([candidates, likeliest.astype(chosen.dtype)], axis=-1)
        scores = self._xp.take_along_axis(logprobs, candidates, axis=-1)
        fed, candidates, scores = self._engine.fetch(tokens, candidates, scores)

        shape = len(rows), len(histories), -1  # row, position, the choice and then the likeliest
        results = zip(
            rows, fed[:, 1:].tolist(), candidates.reshape(shape), scores.reshape(shape), strict=True
        )
        for slot, group in itertools.groupby(results, lambda result: result[0].slot):
            own = list(group)
            slot.counts.target_passes += 1
            if isinstance(slot.search, Beams):
                parents = slot.search.advance(
                    [each[2][0, 1:].tolist() for each in own],
                    [each[3][0, 1:].tolist() for each in own],
                )
                self._reorder(own[0][0].number // self._width, parents)
                slot.counts.tokens += 1
            else:
                slot.counts.tokens += max(
                    self._accept(row, proposed, picks[:, 0].tolist(), marks[:, 0].tolist())
                    for row, proposed, picks, marks in own
                )

    def _propose(self, rows: Sequence[Row]) -> tuple[Array, list[History]]:
        """Each row's last token and the draft's tokens after it, and the history at each."""
        xp = self._xp
        columns = [xp.array(np.array([row.written[-1] for row in rows], np.int32))]
        histories = [self._rules.history([row.hypothesis.tokens for row in rows])]
        if self._draft:
            numbers = [row.number for row in rows]
            unseen = [row.written[row.hypothesis.shown :] for row in rows]
            longest = max(map(len, unseen))
            tokens = xp.array(np.array([[*each, *[0] * (longest - len(each))] for each in unseen]))
            positions = self._spread(numbers, [row.hypothesis.shown for row in rows])
            counts = self._spread(numbers, [len(each) for each in unseen])
            for ahead in range(self._settings.draft_tokens):
                logits = self._draft[1].step(
                    self._scatter(rows, tokens), positions, counts, counts - 1
                )
                logprobs = self._rules.apply(logits[:, 0], histories[-1])
                columns.append(self._choose(rows, logprobs, [ahead]))
                histories.append(self._rules.after(histories[-1], columns[-1]))
                # Proposals past the last position are never checked, so they may land anywhere.
                positions, counts = np.minimum(positions + counts, POSITIONS - 1), np.sign(counts)
                tokens = columns[-1][:, None]
        return xp.stack(columns, axis=1), histories

    def _verify(
        self, rows: Sequence[Row], tokens: Array, histories: list[History]
    ) -> tuple[Array, Array]:
        """The target's log-probabilities and choice after each token, by row and then column."""
        numbers, columns = [row.number for row in rows], len(histories)
        logits = self._target.step(
            self._scatter(rows, tokens),
            positions=self._spread(numbers, [len(row.written) - 1 for row in rows]),
            counts=self._spread(
                numbers, [min(columns, POSITIONS - len(row.written)) for row in rows]
            ),
        )
        history = History(
            *(self._xp.stack(part, axis=1).reshape(-1) for part in zip(*histories, strict=True))
        )
        logprobs = self._rules.apply(logits.reshape(len(rows) * columns, -1), history)
        return logprobs, self._choose(rows, logprobs, range(columns))

    def _choose(self, rows: Sequence[Row], logprobs: Array, aheads: Sequence[int]) -> Array:
        """The draft uses the target's draws, so it is often right at a temperature too."""
        heat = [row.slot.attempts.temperature for row in rows for _ in aheads]
        draws = [row.draw(ahead) for row in rows for ahead in aheads] if any(heat) else []
        return self._rules.choose(logprobs, heat, draws)

    def _accept(
        self, row: Row, proposed: list[int], chosen: list[int], logprobs: list[float]
    ) -> int:
        """Gives the number of tokens that the row gains."""
        hypothesis, end, accepted, gained = row.hypothesis, self._tokenizer.eot, 0, 0
        while hypothesis.live and gained == accepted:
            row.slot.search.extend(hypothesis, chosen[gained], logprobs[gained])
            accepted += chosen[gained : gained + 1] == proposed[gained : gained + 1]
            gained += 1
        # The draft has read all its proposals but the last.
        hypothesis.shown = len(row.written) + min(accepted, len(proposed) - 1)
        meant = proposed.index(end) + 1 if end in proposed else len(proposed)
        row.slot.counts.drafted_tokens += min(meant, POSITIONS - len(row.written))
        row.slot.counts.accepted_tokens += accepted
        return gained

    def _settle(self) -> None:
        """Deliver what is done. A fallback keeps its slot, and writes after the prompt again."""
        for number, slot in list(self._slots.items()):
            if slot.search.live:
                continue
            if (decoded := slot.attempts.conclude(slot.search.best())) is None:
                slot.counts.fallbacks += 1
                slot.begin()
            else:
                slot.request.on_decoded(decoded, slot.counts, self._admitted(number))
                del self._slots[number]

    def _reorder(self, slot: int, parents: list[int]) -> None:
        """Rows without a parent get the first one's tokens, and so the prompt."""
        if self._width > 1:
            self._target.reorder(slot, parents + [0] * (self._width - len(parents)))

    def _spread(
        self, numbers: Sequence[int], values: Sequence[int] | Sequence[list[int]]
    ) -> Integers:
        """A value for each of the decoder's rows: these for the numbered ones, else zero."""
        spread = np.zeros((self._size * self._width, *np.shape(values)[1:]), np.intp)
        spread[list(numbers)] = values
        return spread

    def _scatter(self, rows: Sequence[Row], values: Array) -> Array:
        """The same for values on the device. The other rows are idle, and may get any."""
        return values[self._xp.array(self._spread([row.number for row in rows], range(len(rows))))]
