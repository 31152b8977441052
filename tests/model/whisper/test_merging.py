import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tapemill.configs.errors import UsageError
from tapemill.configs.loading import load_settings
from tapemill.configs.settings import EngineSettings
from tapemill.model.whisper.cpu.merging import new_merge_scratch
from tapemill.model.whisper.cpu.padding import content_frames
from tapemill.model.whisper.features import distinct_rows
from tapemill.model.whisper.loading import load_engine
from tapemill.model.whisper.mel import log_mel
from tapemill.model.whisper.merge_plan import Merging, merge_frames
from tests.support import decode_all, encode, run_directly, word_errors

SCRATCH = new_merge_scratch(64)


def noise(frames, seed=0):
    return np.random.default_rng(seed).standard_normal((frames, 64), np.float32)


def merged(x, merging, sound=None):
    x, sound = x.copy(), len(x) if sound is None else sound
    counts = merge_frames(x, np.ones(len(x), np.intp), sound, merging, SCRATCH)
    return x[: len(counts)], counts


@given(st.integers(0, 1500), st.floats(0.25, 1), st.sampled_from([0.5, 1.0, np.inf]))
def test_groups_are_means_of_neighbours_in_whole_blocks_and_spare_the_padding(sound, share, cost):
    x = noise(1500, sound)
    rows, counts = merged(x, Merging(0, share, cost), sound)
    ends = np.cumsum(counts)
    assert (ends[-1], len(counts) % 64) in [(1500, 0), (len(counts), 28)]
    assert (counts[ends > sound] == 1).all()
    assert (ends <= sound).sum() >= share * sound
    np.testing.assert_allclose(rows * counts[:, None], np.add.reduceat(x, ends - counts), atol=1e-4)


def test_like_frames_merge_and_unlike_ones_stay_apart():
    lengths = np.random.default_rng(1).permutation([1, 2, 3, 6] * 32)
    x = np.repeat(noise(128), lengths, axis=0) + noise(384, seed=2) / 20
    assert merged(x, Merging(0, 1 / 3))[1].tolist() == lengths.tolist()
    assert len(merged(x, Merging(0, 0.1, max_cost=0.3))[1]) == 128
    assert len(merged(noise(384), Merging(0, 0.1, max_cost=0.3))[1]) == 384


def test_merged_features_are_the_same_on_any_threads_and_keep_the_words(speech, said):
    one, three, exact = (
        load_engine("tiny", EngineSettings(name="cpu", merge_frames=0.7, **settings))
        for settings in ({"threads": 1}, {"threads": 3}, {"precision": "float32"})
    )
    features = encode(one, speech["apples"])
    assert np.array_equal(features, encode(three, speech["apples"]))
    saved = 1500 - len(distinct_rows(features)[0])
    assert 0 <= 0.3 * content_frames(log_mel(speech["apples"], 80)) - saved < 64
    assert len(distinct_rows(encode(exact, speech["apples"]))[0]) == 1500
    text = one.checkpoint.tokenizer.decode(decode_all(one, {"": features})[""][0].tokens)
    assert word_errors(said["apples"], text) < 0.15


def test_cached_features_shrink_with_the_frames(examples, tmp_path):
    sizes = []
    for share in ("none", 0.5):
        folder, settings = tmp_path / str(share), {"engine.merge_frames": share}
        run_directly(next(examples.rglob("morning.*")), folder, None, "encode", settings=settings)
        sizes.append(sum(file.stat().st_size for file in folder.glob("cache/encode/*/*")))
    assert 0.5 < sizes[1] / sizes[0] < 0.7


@pytest.mark.parametrize(
    ("typed", "value"),
    [("60%", 0.6), ("0,6", 0.6), (".6", 0.6), (1, "none"), ("Off", "none"), ("AUTO", "auto")],
)
def test_the_share_as_people_type_it(typed, value):
    assert load_settings(settings={"engine.merge_frames": typed}).engine.merge_frames == value


@pytest.mark.parametrize("typed", [0, 60, "half", True, "nan"])
def test_a_wrong_share_says_what_is_allowed(typed):
    with pytest.raises(UsageError, match=r"share of frames to keep, from 0\.25 to 1"):
        load_settings(settings={"engine.merge_frames": typed})
