"""Lets Whisper choose between its own spellings and those of a glossary too long for its prompt."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tapemill.configs.settings import DecodeSettings
from tapemill.model.respelling import choose, propose
from tapemill.model.whisper.decoding.fallback import DecodingResult
from tapemill.model.whisper.decoding.logit_filter import LogitFilter
from tapemill.model.whisper.decoding.slots import MAX_PROMPT_TOKENS, context_tokens
from tapemill.model.whisper.engine import DecoderSlot, Engine
from tapemill.model.whisper.shapes import POSITIONS
from tapemill.model.whisper.tokenizer import Tokenizer
from tapemill.text.glossary import Glossary, load_glossary

_FOLLOWING = 2  # tokens after a term that are scored with it, as they show where it ends


def prompt_and_glossary(
    tokenizer: Tokenizer, settings: DecodeSettings
) -> tuple[str, Glossary | None]:
    """Returns the text to read before every window, and the glossary if that could not hold it."""
    if (
        len(settings.glossary) <= MAX_PROMPT_TOKENS
        and len(context_tokens(tokenizer, settings.context)) <= MAX_PROMPT_TOKENS
    ):
        return settings.context, None
    return settings.prompt, load_glossary(settings.glossary)


def respell(
    engine: Engine,
    slot: DecoderSlot,
    logit_filter: LogitFilter,
    glossary: Glossary,
    language: str,
    prompt: Sequence[int],
    result: DecodingResult,
    is_fed: bool,
) -> DecodingResult:
    """Returns the result with the terms that were said. `is_fed` says that the slot holds its text.

    Each proposal overwrites the slot's text from its start on, so the last is scored first.
    """
    xp, tokenizer, old = engine.xp, engine.checkpoint.tokenizer, result.tokens
    spare = POSITIONS - len(prompt) - len(old) - 1
    proposals = propose(glossary, language, tokenizer, old, result.logprobs)
    proposals = [each for each in proposals if each.growth <= spare]
    sequence, losses, scores = [*prompt, *old], [], []
    if proposals and not is_fed:
        slot.feed(xp, sequence[: len(prompt) + proposals[0].start], 0)
    for each in proposals:
        end, position = each.stop + _FOLLOWING, len(prompt) + each.start - 1
        new = [*each.tokens, *old[each.stop : end]]
        with slot.decoder.trial(slot.slot, position, position + len(new)):
            logits = slot.feed(xp, [sequence[position], *new[:-1]], position, all_positions=True)
        state = logit_filter.state_of([(*old[: each.start], *new[:n]) for n in range(len(new))])
        logprobs = logit_filter.apply(logits, state)[xp.arange(len(new)), xp.array(np.array(new))]
        scores.append(engine.fetch(logprobs)[0].tolist())
        losses.append(math.fsum(result.logprobs[each.start : end]) - math.fsum(scores[-1]))
    tokens, kept = list(old), list(result.logprobs)
    for index in choose(proposals, losses):
        each = proposals[index]
        if each.growth <= spare:
            tokens[each.start : each.stop], spare = each.tokens, spare - each.growth
            kept[each.start : each.stop] = scores[index][: len(each.tokens)]
    return replace(result, tokens=tuple(tokens), logprobs=tuple(kept))
