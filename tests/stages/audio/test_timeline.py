import numpy as np
import pytest

from tapemill.stages.audio.timeline import MAX_TOTAL_SILENCE, DecodedAudio, Silence, fill_gaps


def silences(times):
    """Returns the silences inserted among one-second blocks with these timestamps."""
    decoded = [DecodedAudio(np.zeros((10, 1), np.float32), 10, "test", time) for time in times]
    blocks = list(fill_gaps(decoded))
    assert sum(isinstance(block, DecodedAudio) for block in blocks) == len(decoded)
    return [block.seconds for block in blocks if isinstance(block, Silence)]


@pytest.mark.parametrize(
    ("times", "expected"),
    [
        pytest.param([0, 1.05, 1.95, 3], [], id="jitter"),
        pytest.param([0, 1, 500, 3, 4], [], id="one timestamp too late"),
        pytest.param([0, 1, -500, 3, 4], [], id="one timestamp too early"),
        pytest.param([0, 1, 2, 0, 1, 7], [5], id="a gap after the clock restarts"),
        pytest.param([0, 1.06, 2.12, 3.18], [0.12], id="small gaps add up"),
        pytest.param([0, None, 5], [3], id="a missing timestamp"),
    ],
)
def test_only_real_gaps_are_filled(times, expected):
    assert silences(times) == pytest.approx(expected)


def test_many_jumps_do_not_add_up_to_days():
    assert MAX_TOTAL_SILENCE - 3000 < sum(silences(range(0, 3_000_000, 3000))) <= MAX_TOTAL_SILENCE
