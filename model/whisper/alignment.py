"""Finds when each token is spoken, from the cross-attention of the alignment heads."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tapemill.model.cpu.jit import kernel
from tapemill.model.whisper.engine import Array, DecoderSlot, Engine
from tapemill.model.whisper.shapes import POSITIONS
from tapemill.model.whisper.softmax import log_sum_exp
from tapemill.model.whisper.timing_weights import TIMING

_PEAK_FILTER = np.ones(2 * TIMING.peak_radius + 1)


@dataclass(frozen=True)
class Alignment:
    starts: tuple[int, ...]  # the frame where each text token starts, then where the last one ends
    probabilities: tuple[float, ...]  # of each text token, given those before it
    centres: tuple[float, ...]  # the frame at the centre of each token's attention, and of EOT's
    focus: tuple[float, ...]  # its attention's share within a 0.3 s peak, in the sharpest heads


def align(
    engine: Engine,
    decoder_slot: DecoderSlot,
    sot_sequence: Sequence[int],
    text: Sequence[int],
    frames: int,
    median_width: int,
) -> Alignment:
    """Aligns the tokens of `text` to the audio in a slot, by teacher forcing and then DTW.

    `frames` is the number of feature frames that hold audio rather than padding.
    """
    tokenizer, xp = engine.checkpoint.tokenizer, engine.xp
    tokens = [*sot_sequence, tokenizer.no_timestamps, *text, tokenizer.eot][:POSITIONS]
    scores, logits = decoder_slot.attend(tokens, engine.checkpoint.alignment_heads)

    log_audio_total = log_sum_exp(xp, scores[:, :, :frames])
    probs = xp.exp(scores[:, :, :frames] - log_audio_total)
    weights = probs - probs.mean(axis=1, keepdims=True)
    weights /= xp.sqrt((weights * weights).mean(axis=1, keepdims=True) + 1e-36)
    first = len(sot_sequence)  # a position attends to the audio of the token that it predicts
    rows = slice(first, first + len(text) + 1)
    # Filtering one head at a time keeps the filter's copies in the CPU's cache.
    weights = xp.stack([median_filter(xp, head[rows], median_width) for head in weights])
    # For the focus, attention to the padding after the audio counts too.
    attention = probs[:, rows] * xp.exp(log_audio_total - log_sum_exp(xp, scores))[:, rows]

    logits = logits[first : first + len(text), : tokenizer.eot]
    text_logits = logits[xp.arange(len(text)), xp.array(np.array(text))]
    logprobs = text_logits - log_sum_exp(xp, logits)[:, 0]
    matrix, probabilities, attention = engine.fetch(
        weights.mean(axis=0), xp.exp(logprobs), attention
    )
    starts = dtw(-matrix).tolist()
    spans = list(itertools.pairwise([*starts, frames]))
    peaks = [_centre_and_focus(attention[:, token], *span) for token, span in enumerate(spans)]
    # After music or noise, the first token also attends to the window's start, where a caption
    # would go. The token is really spoken at the other end of its span.
    (centre, focus), end, zone = peaks[0], spans[0][1], TIMING.caption_zone
    if centre < zone < end - 2 * zone and focus < TIMING.trusted_focus:
        peaks[0] = _centre_and_focus(attention[:, 0], end - zone, end)
    return Alignment(tuple(starts), tuple(probabilities.tolist()), *zip(*peaks, strict=True))


def _centre_and_focus(attention: NDArray[np.float32], start: int, end: int) -> tuple[float, float]:
    """Returns a token's centre and focus, given its attention[head, frame] and its DTW span."""
    radius = TIMING.peak_radius
    first = max(start - TIMING.span_margin, 0)
    near = attention[:, first : end + TIMING.span_margin].mean(axis=0, dtype=np.float64)
    peak = int(np.convolve(near, _PEAK_FILTER)[radius:-radius].argmax())
    # Only frames near the peak count, as repeated words can draw a second peak.
    low = max(peak - TIMING.centre_radius, 0)
    weights = near[low : peak + TIMING.centre_radius + 1] ** 2 + 1e-30
    centre = first + low + (weights * np.arange(len(weights))).sum() / weights.sum()
    around_peak = slice(max(first + peak - radius, 0), first + peak + radius + 1)
    mass_at_peak = attention[:, around_peak].sum(axis=1)
    return float(centre), float(np.sort(mass_at_peak)[-TIMING.focus_heads :].mean())


def median_filter(xp: Any, values: Array, width: int) -> Array:
    """Returns the running median along the last axis, with the ends mirrored.

    It uses only comparisons, so it is exact and can run on the engine's device.
    """
    half, length = width // 2, values.shape[-1]
    if half == 0 or length <= half:
        return values
    padded = xp.take(values, xp.array(np.pad(np.arange(length), half, mode="reflect")), axis=-1)
    shifted = [padded[..., offset : offset + length] for offset in range(width)]
    for _ in range(half + 1):  # each round removes the largest remaining value
        largest = shifted.pop()
        for index, other in enumerate(shifted):
            shifted[index], largest = xp.minimum(other, largest), xp.maximum(other, largest)
    return largest


def dtw(cost: NDArray[np.floating]) -> NDArray[np.intp]:
    """Returns each row's first column on the cheapest path from corner to corner of `cost`."""
    totals = np.full((cost.shape[0] + 1, cost.shape[1] + 1), np.inf)
    totals[0, 0] = 0
    starts = np.zeros(len(cost), np.intp)
    _dtw_kernel(np.nan_to_num(np.ascontiguousarray(cost, np.float32)), totals, starts)
    return starts


@kernel
def _dtw_kernel(
    cost: NDArray[np.float32], totals: NDArray[np.float64], starts: NDArray[np.intp]
) -> None:
    rows, columns = cost.shape
    for row in range(rows):
        for column in range(columns):
            before = min(totals[row, column], totals[row, column + 1], totals[row + 1, column])
            totals[row + 1, column + 1] = cost[row, column] + before
    row, column = rows - 1, columns - 1
    while row >= 0:
        starts[row] = column
        diagonal, up, left = totals[row, column], totals[row, column + 1], totals[row + 1, column]
        if diagonal <= up and diagonal <= left:
            row, column = row - 1, column - 1
        elif up <= left:
            row -= 1
        else:
            column -= 1
