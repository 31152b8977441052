import numpy as np
import pytest
import soundfile

from tapemill.stages.audio import AudioSelection
from tests.stages.audio.signals import RATE, converted, hiss, level, purity, share

ALONE, LEAK_ONLY, OVERLAP = slice(0, 3 * RATE), slice(4 * RATE, 7 * RATE), slice(8 * RATE, None)


def isolated_channel(number, *channels):
    return converted(*channels, choice=AudioSelection(channel=number, isolated=True))


def filtered(samples, response):
    size = 1 << 18
    return np.fft.irfft(np.fft.rfft(samples, size) * np.fft.rfft(response, size))[: len(samples)]


def line_echo(samples):
    return filtered(samples, np.concatenate([np.zeros(3000), [0.08, 0.12, 0.06, -0.04, -0.02]]))


def room(samples):
    tail = hiss(range(4000), 0.02) * 10 ** (-3 * np.arange(4000) / 4000)
    return filtered(samples, np.concatenate([np.zeros(60), [1], np.zeros(90), tail])) / 5


@pytest.fixture(scope="module")
def voices(speech):
    """Returns two voices: one talks for three seconds, then the other, and then both."""
    first, second = speech.copy(), np.roll(speech, 5 * RATE)
    first[3 * RATE : 8 * RATE] = second[: 7 * RATE // 2] = 0
    return first, second


@pytest.mark.parametrize("path", [lambda x: x / 4, line_echo, room], ids=["wire", "echo", "room"])
@pytest.mark.parametrize("loudness", [1, 0.1])
def test_a_leak_sinks_to_the_noise_and_own_speech_stays(voices, path, loudness):
    own, other = loudness * voices[0], voices[1]
    samples, info = isolated_channel(
        0, own + path(other) + hiss(own), other + path(own) + hiss(own, seed=1)
    )
    assert info.flags == ("leakage",)
    assert level(samples[LEAK_ONLY]) == pytest.approx(level(hiss(own)), abs=3)
    assert purity(samples[ALONE], own[ALONE]) > 20
    assert share(samples[OVERLAP], own[OVERLAP]) > 0.85


def test_without_a_leak_or_by_number_a_channel_is_as_the_file_has_it(voices):
    first, second = (np.float32(each + hiss(each, seed=n)) for n, each in enumerate(voices))
    leaky = first + second / 4
    for (samples, info), wanted in (
        (isolated_channel(0, first, second), first),
        (converted(leaky, second, choice=AudioSelection(channel=0)), leaky),
    ):
        np.testing.assert_array_equal(samples, wanted)
        assert info.flags == ()


@pytest.mark.parametrize(
    "copy",
    [lambda x: x, lambda x: 2 * x, lambda x: -x / 2, lambda x: np.roll(x, 9) + hiss(x, 0.003)],
    ids=["identical", "louder", "inverted", "late and noisy"],
)
def test_of_two_copies_the_first_keeps_the_sound(speech, copy):
    np.testing.assert_array_equal(isolated_channel(0, speech, copy(speech))[0], speech)
    samples, info = isolated_channel(1, speech, copy(speech))
    assert (info.flags, samples.any()) == (("duplicate_channel",), False)


def test_a_copy_is_known_through_a_lossy_codec(reader, encode, speech):
    blocks, path = [], encode("a.mp3", speech, "libmp3lame", 44100, "stereo")
    info = reader.read(path, blocks.append, AudioSelection(channel=1, isolated=True))
    assert (info.flags, np.concatenate(blocks).any()) == (("duplicate_channel",), False)


def test_what_a_copy_alone_holds_is_kept(speech):
    aside = np.zeros_like(speech)
    aside[5 * RATE : 6 * RATE] = speech[RATE : 2 * RATE] / 4
    assert share(isolated_channel(1, speech, speech + aside)[0], aside) > 0.9


def test_public_dialogues_keep_every_sample(reader, data):
    clips = [
        data / "clips" / f"{name}.wav" for name in ("michaelandsickmichael", "stereo_diarization")
    ]
    for path in [*sorted(data.glob("calls/*.wav"))[:1], *clips]:
        for number in range(soundfile.info(path).channels):
            plain, isolated = [], []
            reader.read(path, plain.append, AudioSelection(channel=number))
            reader.read(path, isolated.append, AudioSelection(channel=number, isolated=True))
            np.testing.assert_array_equal(np.concatenate(isolated), np.concatenate(plain))
