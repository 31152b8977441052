"""The decode loop, which batches windows and gives each row its own position and temperature.

In each round a draft model may propose some tokens for a row. In one pass, the target then chooses
a token after each of them, exactly as it would have one at a time. A row keeps the target's choices
up to the first that differs from the proposal. Rolling back erases nothing: the next round
overwrites the rejected positions in both models' caches.
"""

import contextlib
import itertools
import math
import queue
from collections.abc import Sequence

import numpy as np

from tapemill.configs.settings import DecodeSettings
from tapemill.model.whisper.decoding.fallback import DecodingResult, TemperatureFallback
from tapemill.model.whisper.decoding.glossary import respell
from tapemill.model.whisper.decoding.logit_filter import FilterState, LogitFilter
from tapemill.model.whisper.decoding.searches import BeamSearch
from tapemill.model.whisper.decoding.slots import (
    DecodingRequest,
    HypothesisRow,
    WindowState,
    prompt_tokens,
)
from tapemill.model.whisper.decoding.speech_scores import compute_speech_scores
from tapemill.model.whisper.engine import Array, DecoderSlot, Engine, Integers
from tapemill.model.whisper.shapes import POSITIONS
from tapemill.threads import raise_if_cancelled


def batch_size(engine: Engine, settings: DecodeSettings, windows: int) -> int:
    """Returns the number of slots in each of the engine's parallel batches, for so many windows."""
    return min(engine.decoder_batch(settings), math.ceil(windows / engine.lanes))


def decode(
    engine: Engine,
    requests: Sequence[DecodingRequest],
    settings: DecodeSettings,
    draft: Engine | None = None,
) -> None:
    """Decodes every request, and passes each result to the request's `on_decoded`.

    The engine runs `engine.lanes` batches in parallel, which refill from one queue. Beam search
    ignores the draft.
    """
    waiting: queue.SimpleQueue[DecodingRequest] = queue.SimpleQueue()
    for request in requests:
        waiting.put(request)
    slots = batch_size(engine, settings, len(requests))
    draft = draft if settings.beam_size == 1 else None
    lanes = range(min(engine.lanes, len(requests)))
    engine.map(lambda _: _BatchDecoder(engine, draft, settings, slots).run(waiting), lanes)


class _BatchDecoder:
    def __init__(
        self, engine: Engine, draft: Engine | None, settings: DecodeSettings, slots: int
    ) -> None:
        self._engine, self._xp = engine, engine.xp
        self._settings, self._batch_size = settings, slots
        self._tokenizer = engine.checkpoint.tokenizer
        self._logit_filter = LogitFilter(engine.xp, self._tokenizer, settings.timestamps)
        self._n_group = settings.hypotheses
        self._target = engine.decoder(slots, self._n_group)
        self._draft = (draft, draft.decoder(slots, self._n_group)) if draft else None
        self._runs_ahead = engine.steps_at_once > 1 and settings.beam_size == 1 and not draft
        self._slots: dict[int, WindowState] = {}

    def run(self, waiting: queue.SimpleQueue[DecodingRequest]) -> None:
        while True:
            with contextlib.suppress(queue.Empty):
                while free := set(range(self._batch_size)) - set(self._slots):
                    self._fill_slot(min(free), waiting.get_nowait())
            if not self._slots:
                return
            raise_if_cancelled()
            (self._run_ahead if self._runs_ahead else self._round)(self._live_rows())
            self._finish_attempts()

    def _fill_slot(self, number: int, request: DecodingRequest) -> None:
        """Loads a request's window into a slot, takes its speech scores and feeds its prompt.

        The scores come from the SOT sequence alone, so that a user's prompt cannot sway them.
        """
        raise_if_cancelled()
        tokenizer, decoder_slot = self._tokenizer, self._decoder_slot(number)
        self._target.set_audio_features(number, request.features(self._engine))
        if (language := request.language(decoder_slot)) is None:
            return
        if self._draft:
            self._draft[1].set_audio_features(number, request.features(self._draft[0]))
        unprompted = [
            *tokenizer.sot_sequence(language, self._settings.task),
            tokenizer.no_timestamps,
        ]
        prompt = prompt_tokens(tokenizer, self._settings, language, request.context)
        logits = decoder_slot.feed(self._xp, unprompted, 0, all_positions=True)
        speech_scores = compute_speech_scores(self._engine, logits[0], logits[-1])
        if prompt != unprompted[: len(prompt)]:
            decoder_slot.feed(self._xp, prompt, 0)
        fallback = TemperatureFallback(
            self._settings, tokenizer, speech_scores, request.seconds, request.stop_at_loop
        )
        self._slots[number] = WindowState(
            request, language, prompt, fallback, self._settings, tokenizer
        )
        self._reorder(number, [])

    def _decoder_slot(self, number: int) -> DecoderSlot:
        return DecoderSlot(self._target, number, self._batch_size, self._n_group)

    def _live_rows(self) -> list[HypothesisRow]:
        return [
            HypothesisRow(
                number * self._n_group + index,
                slot,
                index,
                hypothesis,
                slot.prompt + hypothesis.tokens,
            )
            for number, slot in sorted(self._slots.items())
            for index, hypothesis in enumerate(slot.search.hypotheses)
            if hypothesis.live
        ]

    def _run_ahead(self, rows: Sequence[HypothesisRow]) -> None:
        """Takes several steps, and builds each while the device runs the one before.

        No token is read until the last step, so a row's steps after its end are thrown away.
        """
        xp, numbers = self._xp, [row.number for row in rows]
        tokens = xp.array(np.array([row.sequence[-1] for row in rows], np.int32))
        state = self._logit_filter.state_of([row.hypothesis.tokens for row in rows])
        positions = self._scatter(numbers, [len(row.sequence) - 1 for row in rows])
        counts, steps = self._scatter(numbers, [1] * len(rows)), []
        for offset in range(self._engine.steps_at_once):
            places = np.minimum(positions + offset, POSITIONS - 1)
            fed = self._scatter_on_device(rows, tokens[:, None])
            logprobs = self._logit_filter.apply(self._target.step(fed, places, counts)[:, 0], state)
            tokens = self._select_tokens(rows, logprobs, [offset])
            scores = xp.take_along_axis(logprobs, tokens[:, None], axis=-1)[:, 0]
            self._engine.start(scores)
            state = self._logit_filter.advance(state, tokens)
            steps += [tokens, scores]
        fetched = [each.tolist() for each in self._engine.fetch(*steps)]
        for step in zip(fetched[::2], fetched[1::2], strict=True):
            live = [each for each in zip(rows, *step, strict=True) if each[0].hypothesis.live]
            for row, token, logprob in live:
                row.slot.search.extend(row.hypothesis, token, logprob)
            for slot in {row.slot for row, *_ in live}:
                slot.counts.target_passes += 1
                slot.counts.tokens += 1

    def _round(self, rows: Sequence[HypothesisRow]) -> None:
        tokens, states = self._propose(rows)
        logprobs, chosen = self._verify(rows, tokens, states)
        candidates = chosen[:, None]
        if self._settings.beam_size > 1:  # take one more than the beams, as one may be EOT
            count = self._settings.beam_size + 1
            top_k = self._xp.argpartition(-logprobs, count, axis=-1)[:, :count]
            candidates = self._xp.concatenate([candidates, top_k.astype(chosen.dtype)], axis=-1)
        scores = self._xp.take_along_axis(logprobs, candidates, axis=-1)
        fed, candidates, scores = self._engine.fetch(tokens, candidates, scores)

        shape = len(rows), len(states), -1  # [row, position, the chosen token and then the top k]
        proposals = fed[:, 1:].tolist()
        results = zip(
            rows, proposals, candidates.reshape(shape), scores.reshape(shape), strict=True
        )
        for slot, group in itertools.groupby(results, lambda result: result[0].slot):
            slot_results = list(group)
            slot.counts.target_passes += 1
            if isinstance(slot.search, BeamSearch):
                parents = slot.search.advance(
                    [each[2][0, 1:].tolist() for each in slot_results],
                    [each[3][0, 1:].tolist() for each in slot_results],
                )
                self._reorder(slot_results[0][0].number // self._n_group, parents)
                slot.counts.tokens += 1
            else:
                slot.counts.tokens += max(
                    self._accept(row, proposed, choices[:, 0].tolist(), row_scores[:, 0].tolist())
                    for row, proposed, choices, row_scores in slot_results
                )

    def _propose(self, rows: Sequence[HypothesisRow]) -> tuple[Array, list[FilterState]]:
        """Returns each row's last token and proposals, and the filter's state at each."""
        xp = self._xp
        columns = [xp.array(np.array([row.sequence[-1] for row in rows], np.int32))]
        states = [self._logit_filter.state_of([row.hypothesis.tokens for row in rows])]
        if self._draft:
            numbers = [row.number for row in rows]
            unseen = [row.sequence[row.hypothesis.draft_cached :] for row in rows]
            longest = max(map(len, unseen))
            tokens = xp.array(np.array([[*each, *[0] * (longest - len(each))] for each in unseen]))
            positions = self._scatter(numbers, [row.hypothesis.draft_cached for row in rows])
            counts = self._scatter(numbers, [len(each) for each in unseen])
            for offset in range(self._settings.draft_tokens):
                logits = self._draft[1].step(
                    self._scatter_on_device(rows, tokens), positions, counts, counts - 1
                )
                logprobs = self._logit_filter.apply(logits[:, 0], states[-1])
                columns.append(self._select_tokens(rows, logprobs, [offset]))
                states.append(self._logit_filter.advance(states[-1], columns[-1]))
                # Proposals past the last position are never checked, so they may land anywhere.
                positions, counts = np.minimum(positions + counts, POSITIONS - 1), np.sign(counts)
                tokens = columns[-1][:, None]
        return xp.stack(columns, axis=1), states

    def _verify(
        self, rows: Sequence[HypothesisRow], tokens: Array, states: list[FilterState]
    ) -> tuple[Array, Array]:
        """Returns the target's log-probabilities and chosen token after each of `tokens`.

        Both are flattened, by row and then by column.
        """
        numbers, columns = [row.number for row in rows], len(states)
        room = [POSITIONS - len(row.sequence) for row in rows]
        logits = self._target.step(
            self._scatter_on_device(rows, tokens),
            positions=self._scatter(numbers, [len(row.sequence) - 1 for row in rows]),
            counts=self._scatter(numbers, [min(columns, each) for each in room]),
        )
        state = FilterState(
            *(self._xp.stack(part, axis=1).reshape(-1) for part in zip(*states, strict=True))
        )
        logprobs = self._logit_filter.apply(logits.reshape(len(rows) * columns, -1), state)
        return logprobs, self._select_tokens(rows, logprobs, range(columns))

    def _select_tokens(
        self, rows: Sequence[HypothesisRow], logprobs: Array, offsets: Sequence[int]
    ) -> Array:
        """Selects a token for each row and each offset past the row's last token.

        The draft gets the same random draws as the target, so it is often right when sampling too.
        """
        temperatures = [row.slot.fallback.temperature for row in rows for _ in offsets]
        sampling = any(temperatures)
        draws = [row.uniform_draw(offset) for row in rows for offset in offsets] if sampling else []
        return self._logit_filter.select_tokens(logprobs, temperatures, draws)

    def _accept(
        self, row: HypothesisRow, proposed: list[int], chosen: list[int], logprobs: list[float]
    ) -> int:
        """Extends a row up to the first choice that differs from its proposal; returns the gain."""
        hypothesis, eot, accepted, gained = row.hypothesis, self._tokenizer.eot, 0, 0
        while hypothesis.live and gained == accepted:
            row.slot.search.extend(hypothesis, chosen[gained], logprobs[gained])
            accepted += chosen[gained : gained + 1] == proposed[gained : gained + 1]
            gained += 1
        # The draft's cache holds all its proposals but the last.
        hypothesis.draft_cached = len(row.sequence) + min(accepted, len(proposed) - 1)
        until_eot = proposed.index(eot) + 1 if eot in proposed else len(proposed)
        row.slot.counts.drafted_tokens += min(until_eot, POSITIONS - len(row.sequence))
        row.slot.counts.accepted_tokens += accepted
        return gained

    def _finish_attempts(self) -> None:
        """Delivers finished windows. One that falls back restarts after its prompt, in its slot."""
        for number, slot in list(self._slots.items()):
            if slot.search.live:
                continue
            if (decoded := slot.fallback.finish_attempt(slot.search.best())) is None:
                slot.counts.fallbacks += 1
                slot.start_attempt()
            else:
                decoded = self._respelled(number, decoded)
                slot.request.on_decoded(decoded, slot.counts, self._decoder_slot(number))
                del self._slots[number]

    def _respelled(self, number: int, decoded: DecodingResult) -> DecodingResult:
        slot, held = self._slots[number], self._decoder_slot(number)
        if (glossary := slot.request.glossary) is None or decoded.is_silence(self._settings):
            return decoded
        is_fed = self._n_group == 1 and not slot.counts.fallbacks
        written = "en" if self._settings.task == "translate" else slot.language
        return respell(
            self._engine, held, self._logit_filter, glossary, written, slot.prompt, decoded, is_fed
        )

    def _reorder(self, slot: int, parents: list[int]) -> None:
        """Reorders a slot's rows. Those without a parent copy the first row, and so its prompt."""
        if self._n_group > 1:
            self._target.reorder(slot, parents + [0] * (self._n_group - len(parents)))

    def _scatter(
        self, numbers: Sequence[int], values: Sequence[int] | Sequence[list[int]]
    ) -> Integers:
        """Returns an array over all the decoder's rows: `values` at `numbers`, and 0 elsewhere."""
        full = np.zeros((self._batch_size * self._n_group, *np.shape(values)[1:]), np.intp)
        full[list(numbers)] = values
        return full

    def _scatter_on_device(self, rows: Sequence[HypothesisRow], values: Array) -> Array:
        """Does what `_scatter` does for values on the device. Idle rows get arbitrary values."""
        return values[self._xp.array(self._scatter([row.number for row in rows], range(len(rows))))]
