import numpy as np
import pytest

from tapemill.configs.settings import EngineSettings
from tapemill.model.whisper.cpu.padding import content_frames, select_frames, selection_size
from tapemill.model.whisper.features import distinct_rows
from tapemill.model.whisper.loading import load_engine
from tapemill.model.whisper.mel import log_mel
from tests.support import decode_all, encode


def test_a_selection_stands_for_every_frame_and_keeps_all_the_audio():
    for content in range(1501):
        frames = select_frames(selection_size(content))
        stand_ins = np.repeat(frames.kept, frames.counts)
        assert np.abs(stand_ins - np.arange(1500)).max() <= 1
        assert np.array_equal(stand_ins[: content + 50], np.arange(1500)[: content + 50])
    assert [selection_size(seconds * 50) for seconds in (0, 11, 19, 20)] == [576, 960, 1216, 1500]


@pytest.mark.parametrize(("seconds", "frames"), [(0, 0), (2, 101), (30, 1500)])
def test_the_sound_ends_where_the_mel_stops_changing(seconds, frames):
    samples = np.random.default_rng(0).standard_normal(seconds * 16000, np.float32)
    assert content_frames(log_mel(samples, 80)) == frames


def test_only_neighbouring_repeats_are_left_out():
    features = np.array([[1, 1, 1, n] for n in (5, 5, 6, 5, 7, 7, 7)], np.float16)
    distinct, counts = distinct_rows(features)
    assert (distinct[:, -1].tolist(), counts.tolist()) == ([5, 6, 5, 7], [2, 1, 1, 3])


def test_tiny_keeps_all_its_padding(tiny, speech):
    assert len(distinct_rows(encode(tiny, speech["apples"]))[0]) == 1500


@pytest.mark.full
@pytest.mark.parametrize("model", ["base", "small"])
def test_sampled_padding_gives_the_words_of_float32(model, speech):
    float32, whole, sampled = (
        load_engine(model, EngineSettings(name="cpu", merge_frames="none", **settings))
        for settings in ({"precision": "float32"}, {"sample_padding": False}, {})
    )
    samples = speech["apples"]
    wanted, found = encode(float32, samples), encode(sampled, samples)
    assert len(distinct_rows(found)[0]) < len(distinct_rows(encode(whole, samples))[0])
    assert sampled.identity != whole.identity
    audio = slice(len(samples) // 320)
    assert np.linalg.norm((found - wanted)[audio]) < 0.1 * np.linalg.norm(wanted[audio])
    ours, theirs = decode_all(sampled, {"": found}), decode_all(float32, {"": wanted})
    assert ours[""][0].tokens == theirs[""][0].tokens
