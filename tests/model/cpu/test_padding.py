import numpy as np
import pytest

from tapemill.configs.settings import EngineSettings
from tapemill.model.cpu.padding import sample, sample_size, sounding_frames, without_repeats
from tapemill.model.loading import load_engine
from tapemill.model.mel import log_mel
from tests.support import decode_all, encode


def test_a_sample_stands_for_every_frame_and_keeps_all_the_sound():
    for sounding in range(1501):
        frames = sample(sample_size(sounding))
        owners = np.repeat(frames.kept, frames.counts)
        assert np.abs(owners - np.arange(1500)).max() <= 1
        assert np.array_equal(owners[: sounding + 50], np.arange(1500)[: sounding + 50])
    assert [sample_size(seconds * 50) for seconds in (0, 11, 19, 20)] == [576, 960, 1216, 1500]


@pytest.mark.parametrize(("seconds", "frames"), [(0, 0), (2, 101), (30, 1500)])
def test_the_sound_ends_where_the_mel_stops_changing(seconds, frames):
    samples = np.random.default_rng(0).standard_normal(seconds * 16000, np.float32)
    assert sounding_frames(log_mel(samples, 80)) == frames


def test_only_neighbouring_repeats_are_left_out():
    features = np.array([[1, 1, 1, n] for n in (5, 5, 6, 5, 7, 7, 7)], np.float16)
    distinct, places = without_repeats(features)
    assert len(distinct) == 4
    assert np.array_equal(distinct[places], features)


def test_tiny_keeps_all_its_padding(tiny, speech):
    assert len(without_repeats(encode(tiny, speech["apples"]))[0]) == 1500


@pytest.mark.full
@pytest.mark.parametrize("model", ["base", "small"])
def test_sampled_padding_gives_the_words_of_float32(model, speech):
    exact, whole, sampled = (
        load_engine(model, EngineSettings(name="cpu", **given))
        for given in ({"precision": "float32"}, {"sample_padding": False}, {})
    )
    samples = speech["apples"]
    wanted, found = encode(exact, samples), encode(sampled, samples)
    assert len(without_repeats(found)[0]) < len(without_repeats(encode(whole, samples))[0])
    assert sampled.identity != whole.identity
    heard = slice(len(samples) // 320)
    assert np.linalg.norm((found - wanted)[heard]) < 0.1 * np.linalg.norm(wanted[heard])
    ours, theirs = decode_all(sampled, {"": found}), decode_all(exact, {"": wanted})
    assert ours[""][0].tokens == theirs[""][0].tokens
