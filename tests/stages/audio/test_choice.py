import av
import numpy as np
import pytest

from tapemill.configs.errors import RecordingError
from tapemill.stages.audio import AudioReader, AudioSelection
from tests.stages.audio.signals import hiss


@pytest.fixture(scope="module")
def film(tmp_path_factory):
    """An English and a German stereo track, each channel at a level of its own."""
    path = tmp_path_factory.mktemp("film") / "film.mkv"
    with av.open(path, "w") as container:
        streams = [container.add_stream("pcm_s16le", 16000, layout="stereo") for _ in range(2)]
        for stream, tag in zip(streams, ("eng", "deu"), strict=True):
            stream.metadata["language"] = tag
        for stream, levels in zip(streams, ([1000, 2000], [3000, 5000]), strict=True):
            frame = av.AudioFrame.from_ndarray(
                np.tile(np.int16(levels), (1, 1600)), "s16", "stereo"
            )
            frame.sample_rate, frame.pts = 16000, 0
            container.mux([*stream.encode(frame), *stream.encode(None)])
    return path


def test_a_track_is_chosen_by_number_or_language_and_a_channel_by_number(film):
    with AudioReader() as reader:
        for choice, level in (
            (AudioSelection(), 1500),
            (AudioSelection(1), 4000),
            (AudioSelection("de", 1), 5000),
            (AudioSelection("en", 0), 1000),
        ):
            blocks = []
            reader.read(film, blocks.append, choice)
            assert set(np.concatenate(blocks) * 32768) == {level}
        with pytest.raises(RecordingError, match=r"no audio track fr.*0 \(eng\), 1 \(deu\)"):
            reader.read(film, print, AudioSelection("fr"))
        with pytest.raises(RecordingError, match="no channel 2"):
            reader.read(film, print, AudioSelection(channel=2))


@pytest.mark.parametrize(
    ("gains", "default", "taken", "silent"),
    [
        pytest.param((0, 0.5), 0, 0.5, True, id="digital silence"),
        pytest.param((None, 0, 0.5), 0, 0.5, True, id="hiss"),
        pytest.param((0, 0.001), 0, 0.001, True, id="only a faint one"),
        pytest.param((0.1, 1), 0, 0.1, False, id="a soft first track"),
        pytest.param((1, 0.5), 1, 0.5, False, id="the default"),
    ],
)
def test_a_silent_track_gives_way(reader, read, speech, tmp_path, gains, default, taken, silent):
    voice, path = speech[:48_000], tmp_path / "a.mkv"
    tracks = [np.float32(hiss(voice, 0.002) if gain is None else gain * voice) for gain in gains]
    with av.open(path, "w") as container:
        streams = [container.add_stream("pcm_f32le", 16000, layout="mono") for _ in gains]
        streams[default].disposition = av.stream.Disposition.default
        for stream, track in zip(streams, tracks, strict=True):
            frame = av.AudioFrame.from_ndarray(track[None], "flt", "mono")
            frame.sample_rate, frame.pts = 16000, 0
            container.mux([*stream.encode(frame), *stream.encode(None)])
    samples, info = read(path)
    np.testing.assert_array_equal(samples, tracks[gains.index(taken)])
    assert ("several_tracks" in info.flags, "silent_track" in info.flags) == (True, silent)
    blocks = []
    assert "several_tracks" not in reader.read(path, blocks.append, AudioSelection(0)).flags
    np.testing.assert_array_equal(np.concatenate(blocks), tracks[0])
