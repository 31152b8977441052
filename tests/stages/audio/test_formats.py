import shutil
import socket
from pathlib import Path

import numpy as np
import pytest
import soundfile

from tapemill.configs.errors import RecordingError
from tapemill.stages.audio import AudioReader, MediaInfo
from tests.stages.audio.signals import hiss

RATE = 16000


def locate(samples, excerpt):
    """Where `excerpt` fits best, in seconds."""
    size = len(samples) + len(excerpt)
    spectrum = np.fft.rfft(samples, size) * np.fft.rfft(excerpt, size).conj()
    return np.fft.irfft(spectrum, size).argmax() / RATE


def test_16_khz_mono_is_exact(read, encode, speech, tmp_path):
    soundfile.write(tmp_path / "a.wav", (speech * 32768).astype(np.int16), RATE)
    paths = tmp_path / "a.wav", encode("a.flac", speech, "flac"), encode("a.mka", speech, "flac")
    for path, codec in zip(paths, ["pcm_16", "flac", "flac"], strict=True):
        samples, info = read(path)
        assert info == MediaInfo(codec, RATE, 1, len(speech), ())
        np.testing.assert_array_equal(samples, speech)


@pytest.mark.parametrize(
    ("name", "codec", "rate", "layout", "channels"),
    [
        ("a.wav", "pcm_s24le", 44100, "stereo", 2),
        ("a.aiff", "pcm_s16be", 22050, "mono", 1),
        ("a.mka", "pcm_u8", 32000, "stereo", 2),
        ("a.mka", "pcm_s32le", 48000, "5.1", 6),
        ("a.wv", "wavpack", 16000, "7.1", 8),
        ("a.mp3", "libmp3lame", 44100, "stereo", 2),
        ("a.wav", "libmp3lame", 16000, "mono", 1),
        ("a.opus", "libopus", 48000, "mono", 1),
        ("a.m4a", "aac", 16000, "mono", 1),
    ],
)
def test_formats_keep_level_and_length(read, encode, speech, name, codec, rate, layout, channels):
    speech = speech[: 3 * RATE]
    samples, info = read(encode(name, speech, codec, rate, layout))
    assert (info.sample_rate, info.channels, info.damaged) == (rate, channels, ())
    assert info.samples / RATE == pytest.approx(3, abs=0.11)
    start = round(locate(samples, speech) * RATE)
    assert np.std(samples[start : start + len(speech)] - speech) < 0.3 * np.std(speech)


def test_channels_are_averaged_and_bad_samples_become_zero(read, tmp_path):
    frames = np.array([[0.5, 0.25], [np.nan, 0.5], [np.inf, -np.inf]], np.float32)
    soundfile.write(tmp_path / "a.wav", frames, RATE, "FLOAT")
    assert read(tmp_path / "a.wav")[0].tolist() == [0.375, 0.25, 0]


def test_content_decides_not_the_extension(read, examples, tmp_path):
    mp3 = examples / "harbour" / "evening.mp3"
    samples, info = read(shutil.copy(mp3, tmp_path / "a.wav"))
    assert info.codec == "mp3"
    np.testing.assert_array_equal(samples, read(mp3)[0])


def test_a_wav_whose_header_was_never_finished_is_read(read, speech, tmp_path):
    path = tmp_path / "a.wav"
    soundfile.write(path, (speech * 32768).astype(np.int16), RATE)
    content = path.read_bytes()
    path.write_bytes(content[:4] + bytes(4) + content[8:40] + bytes(4) + content[44:])
    np.testing.assert_array_equal(read(path)[0], speech)


@pytest.mark.parametrize(
    ("size", "after", "flags"),
    [
        pytest.param(64_000, b"", ("unfinished_header",), id="last updated after 2 s"),
        pytest.param(2**32 - 1, b"", (), id="written to a pipe"),
        pytest.param(320_000, b"LIST" + (5000).to_bytes(4, "little") + b"x" * 5000, (), id="notes"),
        pytest.param(320_000, bytes(50_000), (), id="space set aside"),
    ],
)
def test_a_wav_ends_where_its_samples_do(read, speech, tmp_path, size, after, flags):
    path = tmp_path / "a.wav"
    soundfile.write(path, (speech * 32768).astype(np.int16), RATE)
    content = path.read_bytes()
    path.write_bytes(content[:40] + size.to_bytes(4, "little") + content[44:] + after)
    samples, info = read(path)
    np.testing.assert_array_equal(samples, speech)
    assert info.flags == flags


def test_time_holds_after_damage_that_the_aac_demuxer_hides(read, encode, speech):
    # Only the bytes tell how long the damage lasted, so noise keeps the bit rate even.
    path = encode("a.aac", np.float32(speech + hiss(speech, 0.05)), "aac")
    whole, content = read(path)[0], path.read_bytes()
    tenth = len(content) // 10
    path.write_bytes(content[: 5 * tenth] + bytes(tenth) + content[6 * tenth :])
    samples, info = read(path)
    assert np.ravel(info.damaged) / RATE == pytest.approx([5, 6], abs=0.2)
    assert locate(samples, whole[8 * RATE :]) == pytest.approx(8, abs=0.1)


def test_a_wav_behind_an_id3_tag_is_read(read, encode, speech):
    path = encode("a.wav", speech, "pcm_s16le")
    path.write_bytes(b"ID3\3\0\0\0\0\0\x10" + bytes(16) + path.read_bytes())
    np.testing.assert_array_equal(read(path)[0], speech)


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("a.wav", "pcm_s16le"),
        ("a.aiff", "pcm_s16be"),
        ("a.flac", "flac"),
        ("a.mp3", "libmp3lame"),
        ("a.mka", "mp2"),
    ],
)
def test_a_file_shorter_than_its_header_promises_is_flagged(read, encode, speech, name, codec):
    path = encode(name, speech, codec)
    assert read(path)[1].flags == ()
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    _, info = read(path)
    assert (info.flags, info.samples / RATE) == (("truncated",), pytest.approx(5, abs=1))


@pytest.mark.parametrize(
    ("name", "first", "second"),
    [
        ("a.mp3", ("libmp3lame", 44100, "stereo"), ("libmp3lame", 48000, "mono")),
        ("a.ogg", ("libopus", 48000, "mono"), ("libopus", 48000, "stereo")),
        ("a.ogg", ("libopus", 48000, "mono"), ("flac", 22050, "mono")),
        ("a.flac", ("flac", 16000, "mono"), ("flac", 16000, "mono")),
        ("a.aac", ("aac", 44100, "mono"), ("aac", 48000, "stereo")),
        ("a.ts", ("mp2", 32000, "mono"), ("mp2", 48000, "stereo")),
    ],
)
def test_joined_files_read_to_the_end(read, encode, speech, name, first, second):
    head = encode(name, speech[: 4 * RATE], *first).read_bytes()
    path = encode(name, speech[4 * RATE :], *second)
    path.write_bytes(head + path.read_bytes())
    samples, info = read(path)
    assert (info.sample_rate, info.damaged) == (first[1], ())
    assert info.samples / RATE == pytest.approx(10, abs=0.1)
    assert locate(samples, speech[8 * RATE :]) == pytest.approx(8, abs=0.1)


@pytest.mark.parametrize(
    ("name", "codec"),
    [("a.flac", "flac"), ("a.mp3", "libmp3lame"), ("a.opus", "libopus"), ("a.ts", "mp2")],
)
def test_damage_is_reported_and_what_follows_keeps_its_time(read, encode, speech, name, codec):
    path = encode(name, np.concatenate([speech, speech, speech, -speech[::-1]]), codec)
    whole, _ = read(path)
    content = bytearray(path.read_bytes())
    tenth = len(content) // 10
    content[5 * tenth : 6 * tenth] = bytes(tenth)
    path.write_bytes(content)
    for _ in range(2):  # the same message from FFmpeg must count again
        samples, info = read(path)
        (start, _), (_, end) = info.damaged[0], info.damaged[-1]
        assert (start / RATE, end / RATE) == pytest.approx((20, 24), abs=1.5)
    assert not any(samples[a:b].any() for a, b in info.damaged)
    np.testing.assert_array_equal(samples[: 18 * RATE], whole[: 18 * RATE])
    assert locate(samples, whole[32 * RATE :]) == pytest.approx(32, abs=0.1)


@pytest.mark.parametrize(
    ("clock", "video", "at", "seconds"),
    [
        pytest.param(lambda t: t + 5 * (t > 3.99), False, 4, 5, id="hole"),
        pytest.param(lambda t: t + 4, True, 0, 4, id="after the picture"),
        pytest.param(lambda t: t + 3600, False, 0, 0, id="clock starts at one hour"),
        pytest.param(lambda t: t + 300_000 * (t > 3.99), False, 0, 0, id="wild jump"),
    ],
)
def test_samples_lie_on_the_players_timeline(read, encode, speech, clock, video, at, seconds):
    samples, info = read(encode("a.mkv", speech, "pcm_s16le", clock=clock, video=video))
    assert info.damaged == ()
    np.testing.assert_array_equal(samples, np.insert(speech, at * RATE, np.zeros(seconds * RATE)))


def test_content_without_sound_is_refused_with_the_cause(read, encode, tmp_path):
    (tmp_path / "empty.wav").touch()
    (tmp_path / "notes.mp3").write_text("These are not samples.\n" * 100)
    soundfile.write(tmp_path / "header.wav", np.zeros(0), RATE)
    soundfile.write(tmp_path / "slow.wav", np.zeros(100), 1)
    encode("silent_film.mp4", None, None, video=True)
    for name, cause in {
        "empty.wav": "is empty",
        "notes.mp3": "not audio or video",
        "header.wav": "no samples",
        "slow.wav": "sample rate of 1 Hz",
        "silent_film.mp4": "no audio stream",
    }.items():
        with pytest.raises(RecordingError, match=cause) as caught:
            read(tmp_path / name)
        assert caught.type is RecordingError
        assert name not in str(caught.value)


@pytest.mark.parametrize(
    "script",
    [
        "ffconcat version 1.0\nfile a.ts\n",
        "#EXTM3U\n#EXT-X-TARGETDURATION:10\n#EXTINF:10,\nfile:{path}\n#EXT-X-ENDLIST\n",
    ],
)
def test_a_playlist_opens_no_other_file(encode, speech, tmp_path, monkeypatch, script):
    playlist = tmp_path / "list.m3u8"
    playlist.write_text(script.format(path=encode("a.ts", speech, "mp2")))
    monkeypatch.chdir(tmp_path)  # where a relative name would be looked for
    with AudioReader() as reader, pytest.raises(RecordingError, match="not audio or video"):
        reader.read(playlist, print)


def test_a_playlist_opens_no_url(read, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"
        playlist = tmp_path / "list.m3u8"
        playlist.write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:10\n#EXTINF:10,\n{url}\n")
        with pytest.raises(RecordingError, match="not audio or video"):
            read(playlist)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_public_formats_have_the_length_that_ffmpeg_gives(read, data):
    # Counted with ffmpeg 5.1: ffmpeg -i FILE -ac 1 -ar 16000 -f u8 - | wc -c
    table = Path(__file__).with_name("format_lengths.tsv").read_text()
    for name, length in map(str.split, table.splitlines()):
        _, info = read(data / "formats" / name)
        assert (info.samples, info.damaged) == (pytest.approx(int(length), abs=1), ()), name
