import av
import numpy as np
import pytest
import soundfile
import soxr

from tapemill.stages.audio import AudioSelection
from tests.stages.audio.signals import RATE, chord, converted, hiss, purity, share


@pytest.mark.parametrize("rate", [16000, 44100])
@pytest.mark.parametrize("delay", [0, 8, 20])
def test_ordinary_stereo_is_its_exact_mean_however_it_is_packed(speech, rate, delay):
    left = np.tile(speech, 2)
    right = (0.6 * np.roll(left, delay) + hiss(left)).astype(np.float32)
    samples, info = converted(left, right, rate=rate, packet=1152)
    mean = np.stack([left, right], axis=1).mean(axis=1)
    wanted = mean if rate == RATE else soxr.ResampleStream(rate, RATE, 1).resample_chunk(mean, True)
    np.testing.assert_array_equal(samples, wanted)
    assert (info.flags, info.offset, info.gain) == ((), 0, 1)


@pytest.mark.parametrize(
    ("right", "least"),
    [
        pytest.param(lambda x: -x, 40, id="inverted"),
        pytest.param(lambda x: -x / 2, 40, id="weaker"),
        pytest.param(lambda x: -np.roll(x, 3), 30, id="azimuth"),
        pytest.param(lambda x: -x + hiss(x, x.std()), 4, id="noisy"),
        pytest.param(lambda x: np.concatenate([x[:70_000], -x[70_000:]]), 15, id="second half"),
        pytest.param(lambda x: np.concatenate([-x[:70_000], x[70_000:]]), 15, id="first half"),
    ],
)
def test_opposite_polarity_does_not_cancel(speech, right, least):
    samples, info = converted(speech, right(speech))
    assert info.flags == ("opposite_polarity",)
    assert share(samples, speech) > 0.7
    assert purity(samples, speech) > least


@pytest.mark.parametrize("noise", [0, 1e-4, 0.1])
def test_a_dead_channel_does_not_bury_the_other(speech, noise):
    samples, info = converted(hiss(speech, noise), speech)
    assert info.flags == ("dead_channel",)
    assert purity(samples, speech) > 40


def test_a_side_that_speaks_late_is_not_dead(speech):
    wait = np.zeros(20 * RATE)
    first, second = np.concatenate([speech, wait]), np.concatenate([wait, speech])
    samples, info = converted(first, second + hiss(second, 0.03))
    assert info.flags == ()
    assert share(samples, second) == pytest.approx(0.5, abs=0.02)


@pytest.mark.parametrize(
    "layout", ["FL FR FC", "FL FR FC BC", "FL FC FR BL BR LFE", "FL FR FC LFE BL BR SL SR"]
)
def test_the_centre_leads_and_the_lfe_is_dropped(speech, layout):
    rumble = 0.5 * np.sin(np.arange(len(speech)) / 50) * (np.arange(len(speech)) % RATE < 8000)
    parts = {"FC": speech / 3, "LFE": rumble}
    channels = [parts.get(name, chord(speech)) for name in layout.split()]
    samples, info = converted(*channels, layout=layout)
    assert info.flags == ("multichannel",)
    assert purity(samples, speech) > 40


@pytest.mark.parametrize(
    ("name", "codec", "layout"),
    [
        ("a.wav", "pcm_s16le", "FC+BL+BR"),
        ("a.flac", "flac", "5.1"),
        ("a.ac3", "ac3", "5.1(side)"),
        ("a.m4a", "aac", "5.1"),
        ("a.ogg", "libopus", "5.1"),
    ],
)
def test_the_centre_is_found_by_the_files_own_layout(read, speech, tmp_path, name, codec, layout):
    voice = speech[: 2 * RATE]
    names = [channel.name for channel in av.AudioLayout(layout).channels]
    planes = np.float32([voice / 3 if each == "FC" else chord(voice) for each in names])
    with av.open(tmp_path / name, "w") as container:
        stream = container.add_stream(codec, 48000, layout=layout)
        frame = av.AudioFrame.from_ndarray(planes, "fltp", layout)
        frame.sample_rate, frame.pts = RATE, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    samples, info = read(tmp_path / name)
    assert info.flags == ("multichannel",)
    assert samples.std() == pytest.approx(voice.std() / 3, rel=0.15)


@pytest.mark.parametrize("channels", [4, 6])
@pytest.mark.parametrize("speaker", [0, 3])
@pytest.mark.parametrize("centre", ["empty", "noise", "another voice"])
def test_a_field_recorder_loses_no_microphone(speech, channels, speaker, centre):
    tracks = [hiss(speech, seed=number) for number in range(channels)]
    tracks[speaker] += speech
    tracks[2] += {"empty": 0, "noise": hiss(speech, 0.03, 9), "another voice": speech[::-1]}[centre]
    samples, _ = converted(*tracks)
    assert share(samples, speech) > 0.7
    assert share(samples, speech[::-1]) > 0.7 or centre != "another voice"


def test_surround_channels_of_opposite_polarity_do_not_cancel(speech):
    samples, _ = converted(speech, -speech, 0 * speech, 0 * speech, layout="FL FR BL BR")
    assert share(samples, speech) == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize("channels", [2, 6])
@pytest.mark.parametrize("length", [1, 700, 5000])
def test_the_shortest_files_keep_their_length(reader, speech, tmp_path, channels, length):
    frames = np.outer(speech[20_000:][:length], np.linspace(1, -0.2, channels))
    soundfile.write(tmp_path / "a.wav", frames, RATE)
    for choice in AudioSelection(), AudioSelection(channel=1, isolated=True):
        blocks = []
        assert reader.read(tmp_path / "a.wav", blocks.append, choice).samples == length
        assert np.isfinite(np.concatenate(blocks)).all()
