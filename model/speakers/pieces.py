"""Cuts speech into pieces that each hold one voice, and embeds them."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from tapemill.model.loudness import runs
from tapemill.model.speakers.embedding import EmbeddingModel
from tapemill.model.speakers.segmentation import (
    CHUNK_FRAMES,
    FIRST_FRAME,
    FRAME,
    STEP_FRAMES,
    TRACKS,
    Floats,
    Segmentation,
)
from tapemill.threads import ThreadPool
from tapemill.types import SAMPLE_RATE

Frames = NDArray[np.intp]

_FRAMES_A_SECOND = SAMPLE_RATE / FRAME
_LONGEST = round(3 * _FRAMES_A_SECOND)  # of a piece
_BRIDGED = round(0.3 * _FRAMES_A_SECOND)  # a pause within a piece
# Embedding takes most of the time, so a long piece gives only its middle. A short one is topped up.
_MOST_HEARD, _LEAST_HEARD = round(2 * _FRAMES_A_SECOND), round(1.5 * _FRAMES_A_SECOND)
# A piece helps to define a speaker only if it has this much alone, and this much was embedded.
_RELIABLE_ALONE, _RELIABLE_HEARD = round(0.2 * _FRAMES_A_SECOND), round(0.8 * _FRAMES_A_SECOND)
# Segmentation often takes a lone "No." for the voice before it, which then tops it up. So a short
# piece is also embedded by itself, with a margin, and that counts more when it is given a speaker.
_LONGEST_SHORT, _MARGIN = round(_FRAMES_A_SECOND), round(0.1 * _FRAMES_A_SECOND)
_TOPPED_UP_WEIGHT = 0.3


@dataclass(frozen=True)
class Pieces:
    """Each array has a row for each piece, in order of start."""

    spans: NDArray[np.int64]  # [2], in the recording's samples
    seconds: NDArray[np.float32]  # of the voice alone; 0 where the embedding is unreliable
    embeddings: NDArray[np.float16]  # for finding the speakers
    own_embeddings: NDArray[np.float16]  # for giving each piece to one of them
    # [2]: the voice that an even and an odd chunk took it for, or -1. Divided by TRACKS, that is
    # a number for the chunk.
    voices: NDArray[np.int64]

    def columns(self) -> dict[str, NDArray[Any]]:
        return {column.name: getattr(self, column.name) for column in fields(self)}

    @classmethod
    def none(cls, width: int) -> Self:
        pairs, vectors = np.zeros((0, 2), np.int64), np.zeros((0, width), np.float16)
        return cls(pairs, np.zeros(0, np.float32), vectors, vectors, pairs)

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*(p.columns().values() for p in parts), strict=True)))


def find_pieces(
    samples: NDArray[np.float32],
    offset: int,
    found: Segmentation,
    embedder: EmbeddingModel,
    pool: ThreadPool,
) -> Pieces:
    """Returns the pieces of a few minutes of samples, which begin at `offset` in the recording."""
    alone = found.active.sum(axis=1) == 1
    framed = np.pad(samples, (0, FIRST_FRAME))[FIRST_FRAME:][: len(alone) * FRAME].reshape(
        -1, FRAME
    )
    pieces = sorted(_cut(found.active), key=lambda frames: frames[0])
    heard = [_frames_to_embed(found, alone, frames) for frames in pieces]
    seconds = [
        own / _FRAMES_A_SECOND * (own >= _RELIABLE_ALONE and len(embedded) >= _RELIABLE_HEARD)
        for own, embedded in zip((alone[frames].sum() for frames in pieces), heard, strict=True)
    ]

    def embed(number: int) -> tuple[Floats, Floats]:
        whole = embedder(framed[heard[number]].ravel())
        if not len(own := _frames_of_short(found, pieces[number])):
            return whole, whole
        return whole, embedder(framed[own].ravel()) + _TOPPED_UP_WEIGHT * whole

    vectors = np.array(pool.map(embed, range(len(pieces))), np.float16)
    embeddings, own_embeddings = vectors.reshape(-1, 2, embedder.width).swapaxes(0, 1)
    edges = np.array([(frames[0], frames[-1] + 1) for frames in pieces], np.int64).reshape(-1, 2)
    voices = np.array([_voices(found, frames) for frames in pieces], np.int64).reshape(-1, 2)
    return Pieces(
        spans=offset + np.minimum(FIRST_FRAME + edges * FRAME, len(samples)),
        seconds=np.array(seconds, np.float32),
        embeddings=embeddings,
        own_embeddings=own_embeddings,
        voices=np.where(voices < 0, -1, voices + offset * TRACKS),
    )


def _cut(active: NDArray[np.bool_]) -> Iterator[Frames]:
    """Yields the frames of each piece."""
    for track in active.T:
        joined: list[tuple[int, int]] = []
        for first, last in runs(track):
            if joined and first - joined[-1][1] < _BRIDGED and last - joined[-1][0] <= _LONGEST:
                silent = not active[joined[-1][1] : first].any()
                first = joined.pop()[0] if silent else first
            joined.append((first, last))
        for first, last in joined:
            edges = np.linspace(first, last, -((first - last) // _LONGEST) + 1, dtype=int)
            yield from (a + np.flatnonzero(track[a:b]) for a, b in itertools.pairwise(edges))


def _frames_to_embed(found: Segmentation, alone: NDArray[np.bool_], frames: Frames) -> Frames:
    """Returns the piece's frames without overlap, with the nearest of the same voice if need be."""
    own, middle = frames[alone[frames]], (frames[0] + frames[-1]) / 2
    if len(own) >= _LEAST_HEARD:
        return own[max(len(own) - _MOST_HEARD, 0) // 2 :][:_MOST_HEARD]
    chunk = int(np.clip(round(middle / STEP_FRAMES) - 1, 0, len(found.chunks) - 1))
    if (voice := _voice_in(found, chunk, frames)) is not None:
        first = chunk * STEP_FRAMES
        same = first + np.flatnonzero(found.chunks[chunk, : len(alone) - first, voice] > 0.5)
        others = np.setdiff1d(same[alone[same]], own)
        nearest = others[np.argsort(abs(others - middle), kind="stable")]
        own = np.union1d(own, nearest[: _LEAST_HEARD - len(own)])
    return own if len(own) >= _RELIABLE_ALONE else frames


def _frames_of_short(found: Segmentation, frames: Frames) -> Frames:
    """Returns a short piece's frames without overlap, and the silent ones beside it, or none."""
    near = np.arange(max(frames[0] - _MARGIN, 0), min(frames[-1] + _MARGIN + 1, len(found.active)))
    is_own = np.isin(near, frames)
    kept = found.active[near].sum(axis=1) == is_own
    is_short = len(frames) < _LONGEST_SHORT and 2 * (kept & is_own).sum() > len(frames)
    return np.compress(kept & is_short, near)


def _voices(found: Segmentation, frames: Frames) -> list[int]:
    voices, latest = [-1, -1], int(frames[len(frames) // 2]) // STEP_FRAMES
    for chunk in range(max(latest - 1, 0), min(latest + 1, len(found.chunks))):
        if (voice := _voice_in(found, chunk, frames)) is not None:
            voices[chunk % 2] = chunk * TRACKS + voice
    return voices


def _voice_in(found: Segmentation, chunk: int, frames: Frames) -> int | None:
    """Returns which of its voices a chunk hears in these frames, if any."""
    within = frames - chunk * STEP_FRAMES
    within = within[(within >= 0) & (within < CHUNK_FRAMES)]
    totals = found.chunks[chunk, within].sum(axis=0)
    return int(totals.argmax()) if totals.max() > len(within) / 2 else None
