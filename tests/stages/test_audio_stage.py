"""What the audio stage hands to the later ones."""

import numpy as np
import pytest
import soundfile

from tapemill.stages.audio.stage import AUDIO, all_channels, blocks
from tapemill.types import Recording
from tests.support import context_for


@pytest.fixture
def heard(tmp_path):
    """Each channel's samples and flags. All calls share one cache."""

    def through_the_stage(frames, *changes):
        path = tmp_path / "a.wav"
        soundfile.write(path, frames, 16000, "FLOAT")
        stat = path.stat()
        recording = Recording(path.name, str(path), stat.st_size, stat.st_mtime_ns, "0" * 32)
        with context_for(tmp_path, settings=dict(changes)) as context:
            return [
                (np.concatenate(list(blocks(context, each))), context.get(AUDIO, each).flags)
                for each in all_channels(context, recording)
            ]

    return through_the_stage


def test_a_level_is_corrected_unless_the_vad_is_off(heard, speech):
    faint = speech["apples"] / 1000 + np.float32(0.01)
    faint[5] = 1
    ((samples, flags),) = heard(faint)
    assert flags == ("dc_offset", "very_quiet")
    assert (abs(samples.mean()) < 0.001, 0.02 < samples.std() < 0.2, samples.max()) == (1, 1, 1)
    np.testing.assert_array_equal(heard(faint, ("vad.method", "none"))[0][0], faint)


def test_a_copy_is_silent_when_split_but_not_when_asked_for(heard, speech):
    voice = speech["apples"]
    frames = np.stack([voice, voice], axis=1)
    (first, _), (second, flags) = heard(frames, ("audio.channels", "split"))
    np.testing.assert_array_equal(first, voice)
    assert (second.any(), flags) == (False, ("duplicate_channel",))
    np.testing.assert_array_equal(heard(frames, ("audio.channels", 1))[0][0], voice)
