import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tapemill.stages.audio.stage import hashed
from tapemill.stages.cuts import choose_cuts, split
from tapemill.stages.windows import WINDOWS
from tapemill.types import Recording
from tests.support import context_for

RATE = 16000


@given(st.lists(st.tuples(st.integers(1, 3000), st.integers(3, 9000)), min_size=1, max_size=8))
def test_windows_hold_every_sample_of_the_regions_once_and_at_most_30_s(frames):
    edges = (np.cumsum(np.ravel(frames)) * 160).tolist()
    regions = list(zip(edges[::2], edges[1::2], strict=True))
    energies = np.random.default_rng(0).uniform(0, 1, edges[-1] // 160 - 1).astype(np.float32)
    windows = split(regions, choose_cuts(regions, energies))
    assert all(0 < sum(end - start for start, end in spans) <= 30 * RATE for spans in windows)
    bounds = [edge for spans in windows for span in spans for edge in span]
    assert bounds == sorted(bounds)
    assert [edge for edge, same in itertools.groupby(bounds) if len(list(same)) == 1] == edges


def test_cuts_fall_in_pauses_and_make_as_few_windows_as_those_allow():
    energies = np.ones(8000, np.float32)
    for second in (10, 20, 28, 40, 55, 65):
        energies[second * 100 - 30 : second * 100 + 30] = 1e-6
    cuts = choose_cuts([(0, 80 * RATE)], energies)
    assert [round(cut / RATE) for cut in cuts] == [0, 28, 55, 80]


@pytest.mark.parametrize(("changes", "cut"), [([], 20), ([round(28.2 * RATE)], 26)])
def test_a_cut_falls_at_a_change_of_speaker_or_else_in_the_longest_pause(changes, cut):
    seconds = [(0, 15), (15.4, 20.4), (22, 28), (28.4, 45)]
    regions = [(round(start * RATE), round(end * RATE)) for start, end in seconds]
    assert choose_cuts(regions, np.ones(4500, np.float32), changes=changes)[1] == cut * RATE


@pytest.mark.parametrize(
    ("settings", "longest"),
    [
        ({}, 30),
        ({"windows.max_seconds": 8}, 8),
        ({"decode.language": "hi"}, 15),
        ({"decode.language": "en,bn"}, 10),
        ({"decode.language": "hi", "vad.method": "none"}, 30),
        ({"model.name": "distil-large-v2"}, 15),
        ({"model.name": "distil-small.en"}, 15),
        ({"model.name": "distil-large-v3"}, 30),
        ({"model.name": "distil-large-v2", "windows.max_seconds": 30}, 30),
    ],
)
def test_the_longest_window_suits_the_model_and_the_language(examples, tmp_path, settings, longest):
    (file,) = examples.rglob("morning.*")
    given = {"model": None, "settings": {"model.name": "tiny"} | settings}
    with context_for(tmp_path, until_stage="windows", **given) as context:
        stat = file.stat()
        recording = hashed(context, Recording("a", str(file), stat.st_size, stat.st_mtime_ns))
        seconds = [window.seconds for window in WINDOWS.windows(context, recording)]
    assert longest / 2 < max(seconds) <= longest
