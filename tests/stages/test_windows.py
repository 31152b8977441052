import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tapemill.stages.windows import choose_cuts, split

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
