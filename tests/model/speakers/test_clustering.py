"""Clusters made-up embeddings, which scatter around a voice about as much as real ones do."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tapemill.configs.values import SpeakerCount
from tapemill.model.speakers.clustering import cluster
from tapemill.model.speakers.pieces import Pieces


def unit(vectors):
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def pieces_of(speakers, alike=0.1, seed=0):
    """Pieces of 2 s in a row. `alike` is the similarity of two speakers' mean embeddings."""
    random, count = np.random.default_rng(seed), len(speakers)
    shared, *own = np.eye(192)
    voices = np.sqrt(alike) * shared + np.sqrt(1 - alike) * np.array(own)
    noisy = voices[np.array(speakers, int)] + 0.75 * unit(random.normal(size=(count, 192)))
    spans = 32_000 * (np.arange(count)[:, None] + [0, 1])
    vectors = np.float16(unit(noisy))
    return Pieces(spans, np.full(count, 2, np.float32), vectors, vectors, np.full((count, 2), -1))


def in_order(labels):
    order = list(dict.fromkeys(labels))
    return [order.index(label) for label in labels]


@given(st.lists(st.integers(0, 9), max_size=40), st.integers(0, 99))
def test_distinct_voices_are_recovered(speakers, seed):
    (labels,) = cluster([pieces_of(speakers, seed=seed)], 0.7, None)
    assert in_order(labels) == in_order(speakers)


def test_a_guest_who_speaks_for_twenty_seconds_of_three_hours_is_found():
    speakers = [0, 1] * 2000 + [2] * 10 + [0, 1] * 700
    assert in_order(cluster([pieces_of(speakers)], 0.7, None)[0]) == speakers


def test_one_odd_sound_in_a_lecture_is_no_speaker():
    assert set(cluster([pieces_of([0] * 300 + [1])], 0.7, None)[0]) == {0}


def test_similar_voices_stay_apart_where_segmentation_tells_them_apart():
    speakers = [0, 0, 1, 1] * 15
    pieces, chunks = pieces_of(speakers, alike=0.75), np.arange(60) // 4
    assert set(cluster([pieces], 0.7, None)[0]) == {0}
    assert in_order(cluster([pieces], 0.9, None)[0]) == speakers
    assert in_order(cluster([pieces], 0.7, SpeakerCount(2, 2))[0]) == speakers
    voices = np.stack([3 * chunks + speakers, np.full(60, -1)], axis=1)
    assert in_order(cluster([replace(pieces, voices=voices)], 0.7, None)[0]) == speakers


@pytest.mark.parametrize(
    ("count", "found"), [((1, 9), [3, 1]), ((3, 3), [2, 1]), ((1, 1), [1, 1]), ((5, 6), [4, 1])]
)
def test_a_count_is_for_all_channels_together(count, found):
    channels = [pieces_of([0, 1, 2] * 9), pieces_of([3]), pieces_of([])]
    labels = cluster(channels, 0.7, SpeakerCount(*count))
    assert [len(set(each)) for each in labels] == [*found, 0]


def test_two_pieces_at_one_time_get_two_speakers():
    pieces = pieces_of([0, 1] * 5 + [0, 0])
    pieces.spans[-1], pieces.seconds[-1] = pieces.spans[-2], 0
    assert in_order(cluster([pieces], 0.7, None)[0]) == [0, 1] * 6


def test_a_reader_who_does_a_voice_stays_one_speaker_where_segmentation_hears_one():
    pieces, chunks = pieces_of([0, 0, 0, 1] * 15, alike=0.6), np.arange(60) // 4
    assert set(cluster([pieces], 0.7, None)[0]) == {0, 1}
    voices = np.stack([3 * chunks, np.full(60, -1)], axis=1)
    assert set(cluster([replace(pieces, voices=voices)], 0.7, None)[0]) == {0}
