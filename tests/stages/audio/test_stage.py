"""What the audio stage hands to the later ones."""

import numpy as np
import pytest
import soundfile

from tapemill.configs.loading import load_settings
from tapemill.runtime.context import RunContext
from tapemill.stages.audio import stage as audio
from tapemill.types import Recording


@pytest.fixture
def heard(tmp_path):
    """Each channel's samples and flags. All calls share one cache."""

    def through_the_stage(frames, *changes):
        path = tmp_path / "a.wav"
        soundfile.write(path, frames, 16000, "FLOAT")
        stat = path.stat()
        recording = Recording(path.name, str(path), stat.st_size, stat.st_mtime_ns, "0" * 32)
        with RunContext(load_settings(cache=tmp_path / "cache").overridden(changes)) as context:
            return [
                (np.concatenate(list(audio.blocks(context, each))), audio.info(context, each).flags)
                for each in audio.channels(context, recording)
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
