"""Groups the pieces of a recording into speakers.

SciPy's average linkage makes tight groups. Those are then merged by their mean embeddings, which
are far less noisy than any one piece's. Pieces are taken a batch at a time, so the memory that this
needs does not grow with the recording.
"""

import itertools
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from tapemill.configs.values import SpeakerCount
from tapemill.model.speakers.pieces import Pieces
from tapemill.model.speakers.segmentation import TRACKS
from tapemill.types import SAMPLE_RATE

Indices = NDArray[np.intp]  # of the pieces in one group
Matrix = NDArray[np.float64]

_BATCH = 1500  # pieces, or about an hour
_CARRIED = 300  # the longest groups go on to the next batch
_TIGHT = 0.45  # the cosine distance within a group before merging
_NOISY_SECONDS = 2  # a group this short needs only half of the threshold's similarity
# Segmentation hears two people as two voices for at least a third of the time, and one person
# almost never. So the threshold moves between these offsets as that share goes from 0 to a third.
_OFFSETS, _USUALLY_APART = (-0.15, 0.2), 1 / 3
_PRIOR_SECONDS = 5  # of evidence that leaves the threshold where it is
_SURE_OVERLAP = SAMPLE_RATE  # a shorter one is often a single voice that was heard as two
# A speaker needs this share of the speech, within these seconds. Less is a cough or a laugh.
_LEAST_SHARE, _LEAST_SECONDS = 0.01, (1, 10)


def cluster(
    channels: Sequence[Pieces], threshold: float, count: SpeakerCount | None
) -> list[NDArray[np.intp]]:
    """Returns each piece's speaker, counted from 0 on each channel. `count` is for all channels."""
    groups = [_speakers(pieces, threshold) for pieces in channels]
    if count:
        while sum(map(len, groups)) > count.most and _merge_cheapest(channels, groups):
            pass
        while sum(map(len, groups)) < count.fewest and _split_best(channels, groups):
            pass
    return [_assign(*each) for each in zip(channels, groups, strict=True)]


def _speakers(pieces: Pieces, threshold: float) -> list[Indices]:
    reliable = np.flatnonzero((pieces.seconds > 0) & pieces.embeddings.any(axis=1))
    groups: list[Indices] = []
    for batch in np.array_split(reliable, len(reliable) // _BATCH + 1) if len(reliable) else ():
        groups = sorted(groups, key=lambda group: -pieces.seconds[group].sum())[:_CARRIED]
        tight = _linkage(pieces, batch, "average", "cosine", _TIGHT, "distance")
        groups = _merge_alike(pieces, groups + tight, threshold)
    return _without_noises(pieces, groups) or [reliable] * bool(len(pieces.spans))


def _without_noises(pieces: Pieces, groups: Sequence[Indices]) -> list[Indices]:
    """Drops groups that are too short, and short ones that were also heard as another's voice."""
    if len(groups) < 2:
        return list(groups)
    seconds, as_one = _totals(pieces, groups)[1], _heard_together(pieces, groups)[0]
    np.fill_diagonal(as_one, 0)
    kept = seconds >= np.clip(_LEAST_SHARE * seconds.sum(), *_LEAST_SECONDS)
    kept &= (seconds >= _NOISY_SECONDS) | ~as_one.any(axis=1)
    return list(itertools.compress(groups, kept))


def _linkage(
    pieces: Pieces, members: Indices, method: str, metric: str, limit: float, criterion: str
) -> list[Indices]:
    from scipy.cluster.hierarchy import fclusterdata

    if len(members) < 2:
        return [members]
    labels = fclusterdata(pieces.embeddings[members], limit, criterion, metric, method=method)
    return [members[labels == label] for label in np.unique(labels)]


def _merge_alike(pieces: Pieces, groups: list[Indices], threshold: float) -> list[Indices]:
    """Merges the two most similar groups, until no two are similar enough for their length."""
    sums, seconds = _totals(pieces, groups)
    products, heard = sums @ sums.T, _heard_together(pieces, groups)
    while len(groups) > 1:
        lengths, shorter = np.sqrt(products.diagonal()), np.minimum.outer(seconds, seconds)
        evidence = heard.sum(axis=0)
        offsets = np.interp(heard[1] / (evidence + 1e-9), (0, _USUALLY_APART), _OFFSETS)
        needed = threshold + offsets * evidence / (evidence + _PRIOR_SECONDS)
        needed *= shorter / (shorter + _NOISY_SECONDS)
        margins = products / np.outer(lengths, lengths) - needed
        margins[np.tri(len(groups), dtype=bool)] = -np.inf
        kept, gone = divmod(int(margins.argmax()), len(groups))
        if margins[kept, gone] < 0:
            break
        groups[kept] = np.concatenate([groups[kept], groups.pop(gone)])
        seconds = _added(seconds, kept, gone)
        products, heard = (
            _added(_added(each, kept, gone).swapaxes(-1, -2), kept, gone)
            for each in (products, heard)
        )
    return groups


def _added(values: Matrix, kept: int, gone: int) -> Matrix:
    """Adds one column to an earlier one, and removes it."""
    values[..., kept] += values[..., gone]
    return np.delete(values, gone, axis=-1)


def _heard_together(pieces: Pieces, groups: Sequence[Indices]) -> Matrix:
    """Returns the seconds for which chunks heard each two groups as one voice, and as two."""
    members = np.concatenate(groups)
    labels = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    heard = np.zeros((2, len(groups), len(groups)))
    for voices in pieces.voices[members].T:
        order = np.argsort(voices, kind="stable")[(voices < 0).sum() :]
        for step in itertools.count(1):  # pairs each piece with the later ones of its chunk
            paired = voices[order[:-step]] // TRACKS == voices[order[step:]] // TRACKS
            if not paired.any():
                break
            first, second = order[:-step][paired], order[step:][paired]
            differ = (voices[first] != voices[second]).astype(int)
            shared = np.minimum(pieces.seconds[members[first]], pieces.seconds[members[second]])
            np.add.at(heard, (differ, labels[first], labels[second]), shared)
    return heard + heard.swapaxes(1, 2)


def _totals(pieces: Pieces, groups: Sequence[Indices]) -> tuple[Matrix, Matrix]:
    """Returns each group's sum of embeddings, weighted by their seconds, and those seconds."""
    sums = [pieces.seconds[group] @ pieces.embeddings[group] for group in groups]
    return np.array(sums, float), np.array([pieces.seconds[group].sum() for group in groups], float)


def _ward_cost(pieces: Pieces, pair: Sequence[Indices]) -> float:
    """Returns how much two groups' scatter grows when they are merged."""
    sums, seconds = _totals(pieces, pair)
    first, second = sums / seconds[:, None]
    return float(seconds.prod() / seconds.sum() * np.square(first - second).sum())


def _merge_cheapest(channels: Sequence[Pieces], groups: Sequence[list[Indices]]) -> bool:
    options = [
        (_ward_cost(pieces, [own[kept], own[gone]]), channel, kept, gone)
        for channel, (pieces, own) in enumerate(zip(channels, groups, strict=True))
        for kept, gone in itertools.combinations(range(len(own)), 2)
    ]
    if options:
        _, channel, kept, gone = min(options)
        groups[channel][kept] = np.concatenate([groups[channel][kept], groups[channel].pop(gone)])
    return bool(options)


def _split_best(channels: Sequence[Pieces], groups: Sequence[list[Indices]]) -> bool:
    options = []
    for channel, (pieces, own) in enumerate(zip(channels, groups, strict=True)):
        for number, group in enumerate(own):
            sample = np.sort(group)[:: len(group) // _BATCH + 1]
            if len(halves := _linkage(pieces, sample, "ward", "euclidean", 2, "maxclust")) == 2:
                options.append(
                    (_ward_cost(pieces, halves) * len(group) / len(sample), channel, number, halves)
                )
    if options:
        _, channel, number, halves = max(options, key=lambda option: option[0])
        groups[channel][number : number + 1] = halves
    return bool(options)


def _similarities(pieces: Pieces, groups: Sequence[Indices]) -> NDArray[np.float32]:
    sums = _totals(pieces, groups)[0].astype(np.float32)
    centres = sums / np.linalg.norm(sums, axis=1, keepdims=True)
    return np.asarray(pieces.own_embeddings @ centres.T)


def _assign(pieces: Pieces, groups: Sequence[Indices]) -> NDArray[np.intp]:
    """Gives each piece the nearest speaker who is not talking in a longer piece at that time."""
    labels = np.zeros(len(pieces.spans), np.intp)
    if len(groups) < 2:
        return labels
    scores, (starts, ends) = _similarities(pieces, groups), pieces.spans.T
    reach = np.searchsorted(starts, [starts - (ends - starts).max(), ends]).T
    labels -= 1
    for piece in np.argsort(-pieces.seconds, kind="stable"):
        near = slice(*reach[piece])
        shared = np.minimum(ends[near], ends[piece]) - np.maximum(starts[near], starts[piece])
        talking = labels[near][shared > max((ends[piece] - starts[piece]) / 2, _SURE_OVERLAP)]
        scores[piece, talking[talking >= 0]] -= 3
        labels[piece] = scores[piece].argmax()
    return labels
