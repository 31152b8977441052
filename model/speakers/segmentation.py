"""Finds who is active in each frame, with pyannote's segmentation network.

The network hears a chunk of 10 s, and tells up to three voices apart within it. Its numbers for
them mean nothing in the next chunk, so overlapping chunks are matched up into three tracks. A track
keeps one voice until a pause, and may hold another after it.

The even chunks lie end to end, which is enough to find speech. Only diarization adds the odd ones.
"""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tapemill.model.loudness import runs
from tapemill.threads import ThreadPool

Floats = NDArray[np.float32]

FRAME = 270  # samples from one frame to the next
FIRST_FRAME = 360  # the sample at which frame 0 begins
CHUNK_FRAMES, STEP_FRAMES = 589, 296
TRACKS = 3

_CHUNK_SAMPLES = 160_000
_BATCH = 4  # chunks; more are no faster
# The voices in each of the network's classes: nobody, one of three, or two of them.
CLASSES = np.array(
    [[0, 0, 0], [1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 0], [1, 0, 1], [0, 1, 1]], np.float32
)
_ORDERS = [list(order) for order in itertools.permutations(range(TRACKS))]
_WEIGHTS = np.hanning(CHUNK_FRAMES + 2)[1:-1, None]  # a chunk is surest in its middle
_ONSET, _OFFSET = 0.8, 0.6  # speech must reach the first probability, and lasts down to the second
_OVERLAP = 0.5


class SegmentationModel:
    def __init__(self, session: Any) -> None:
        self._session, self._input = session, session.get_inputs()[0].name
        shape = self(np.zeros((1, _CHUNK_SAMPLES), np.float32)).shape
        if shape != (1, CHUNK_FRAMES, len(CLASSES)):
            raise ValueError(f"for 10 s it gives {shape}, not 589 frames of 7 classes")

    def __call__(self, chunks: Floats) -> Floats:
        """Returns the probability of each class in each frame of each chunk."""
        logprobs: Floats = self._session.run(None, {self._input: chunks[:, None]})[0]
        return np.exp(logprobs)


@dataclass(frozen=True)
class Segmentation:
    active: NDArray[np.bool_]  # [frame, track]
    chunks: Floats  # [chunk, frame within it, track]: each chunk's own probabilities


def even_chunks(model: SegmentationModel, samples: Floats, pool: ThreadPool) -> Floats:
    """Returns the class probabilities of the chunks that cover the samples once."""
    firsts = range(0, max(len(samples) // FRAME, 1), 2 * STEP_FRAMES)
    return np.concatenate(_classify(model, samples, firsts, pool))


def segment(
    model: SegmentationModel, samples: Floats, even: Floats, pool: ThreadPool
) -> Segmentation:
    """Runs the odd chunks, and stitches them together with the `even` ones."""
    frames = len(samples) // FRAME
    firsts = range(0, max(frames - CHUNK_FRAMES, 0) + STEP_FRAMES, STEP_FRAMES)
    classes = np.repeat(even, 2, axis=0)[: len(firsts)]
    classes[1::2] = np.concatenate([even[:0], *_classify(model, samples, firsts[1::2], pool)])
    return stitch(classes, frames)


def speech_probabilities(even: Floats) -> Floats:
    """Returns the probability of speech in each frame, from the even chunks."""
    between = (0, 0), (0, 2 * STEP_FRAMES - CHUNK_FRAMES)
    return 1 - np.pad(even[..., 0], between, mode="edge").ravel()


def speaker_changes(even: Floats) -> list[int]:
    """Returns the frames midway between two voices' speech. It finds none between two chunks."""
    changes = []
    for number, chunk in enumerate(even):
        voices = chunk @ CLASSES > 0.5
        alone = np.flatnonzero(voices.sum(axis=1) == 1)
        for at in np.flatnonzero(np.diff(voices[alone].argmax(axis=1))):
            changes.append(2 * STEP_FRAMES * number + int(alone[at] + alone[at + 1]) // 2)
    return changes


def _classify(
    model: SegmentationModel, samples: Floats, firsts: range, pool: ThreadPool
) -> list[Floats]:
    def run(batch: range) -> Floats:
        chunks = (samples[first * FRAME :][:_CHUNK_SAMPLES] for first in batch)
        return model(np.stack([np.pad(each, (0, _CHUNK_SAMPLES - len(each))) for each in chunks]))

    return pool.map(run, [firsts[at : at + _BATCH] for at in range(0, len(firsts), _BATCH)])


def stitch(classes: Floats, frames: int) -> Segmentation:
    """Averages the class probabilities of overlapping chunks, after matching their voices."""
    length = len(classes) * STEP_FRAMES + CHUNK_FRAMES
    tracks, at_least, weights = np.zeros((length, TRACKS)), np.zeros((length, 2)), np.zeros(length)
    chunks = []
    for number, chunk in enumerate(classes):
        here = slice(number * STEP_FRAMES, number * STEP_FRAMES + CHUNK_FRAMES)
        voices = chunk @ CLASSES
        agreement = tracks[here].T @ (voices * _WEIGHTS)
        chunks.append(voices[:, max(_ORDERS, key=lambda order: agreement[:, order].trace())])
        tracks[here] += chunks[-1] * _WEIGHTS
        at_least[here] += np.stack([1 - chunk[:, 0], chunk[:, 4:].sum(axis=1)], 1) * _WEIGHTS
        weights[here] += _WEIGHTS[:, 0]
    # Chunks may disagree on who speaks and agree on how many do, so the count is averaged apart.
    one, two = at_least[:frames].T / weights[:frames]
    count = np.zeros(frames, int)
    for first, last in runs(one > _OFFSET):
        if one[first:last].max() >= _ONSET:
            count[first:last] = 1 + (two[first:last] > _OVERLAP)
    ranks = np.argsort(np.argsort(-tracks[:frames], kind="stable"))
    return Segmentation(ranks < count[:, None], np.stack(chunks))
