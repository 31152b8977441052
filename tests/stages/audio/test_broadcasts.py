"""What broadcasters, telephones and cameras write, and a first reading gets wrong."""

import av
import numpy as np
import pytest
import soundfile

from tapemill.configs.errors import RecordingError
from tapemill.stages.audio import AudioSelection
from tests.stages.audio.signals import RATE, converted, hiss, share


def write(path, tracks, codec, **options):
    with av.open(path, "w", options=options) as container:
        streams = [
            container.add_stream(codec, 48000 if codec == "ac3" else RATE, layout="mono")
            for _ in tracks
        ]
        for stream, track in zip(streams, tracks, strict=True):
            frame = av.AudioFrame.from_ndarray(np.float32(track)[None], "flt", "mono")
            frame.sample_rate, frame.pts = RATE, 0
            container.mux([*stream.encode(frame), *stream.encode(None)])
    return path


FRAGMENTED = "aac", {"movflags": "frag_keyframe+empty_moov"}


@pytest.mark.parametrize(
    ("suffix", "first", "second"),
    [
        ("ts", ("mp2", {}), ("mp2", {"mpegts_start_pid": "512"})),
        ("ts", ("mp2", {}), ("ac3", {})),
        ("m2ts", ("ac3", {}), ("aac", {})),
        ("mp4", FRAGMENTED, FRAGMENTED),
        ("mp4", ("aac", {}), ("aac", {})),
    ],
)
def test_audio_that_starts_anew_within_a_file_is_read_to_its_end(
    read, speech, tmp_path, suffix, first, second
):
    parts = [
        write(tmp_path / f"{number}.{suffix}", [speech], codec, **options)
        for number, (codec, options) in enumerate([first, second])
    ]
    (tmp_path / "both").write_bytes(b"".join(part.read_bytes() for part in parts))
    samples, info = read(tmp_path / "both")
    np.testing.assert_array_equal(samples, np.concatenate([read(part)[0] for part in parts]))
    assert (info.samples / RATE, info.damaged) == (pytest.approx(20, abs=0.3), ())


def test_a_joined_part_that_lacks_the_chosen_track_is_flagged(reader, speech, tmp_path):
    parts = [write(tmp_path / f"{count}.mp4", [speech] * count, "aac") for count in (2, 1)]
    (tmp_path / "both").write_bytes(b"".join(part.read_bytes() for part in parts))
    info = reader.read(tmp_path / "both", list, AudioSelection(track=1))
    assert (info.samples / RATE, info.flags) == (pytest.approx(10, abs=0.2), ("truncated",))


def test_pauses_that_a_telephone_coded_as_silence_are_no_damage(read, tmp_path):
    sound, pause = (b"\x3c" + bytes(31)) * 50, (b"\x44" + bytes(5) + b"\x7c" * 7) * 25
    (tmp_path / "a.amr").write_bytes(b"#!AMR\n" + sound + pause + sound)
    _, info = read(tmp_path / "a.amr")
    assert (info.samples, info.damaged) == (6 * RATE, ())


@pytest.mark.parametrize("interrupted", [False, True])
def test_a_line_up_tone_does_not_win_over_speech(read, speech, tmp_path, interrupted):
    time = np.arange(9 * RATE) / RATE
    tone = 0.125 * np.sin(2000 * np.pi * time) * (time % 3 > 0.25 * interrupted)
    tracks = [np.concatenate([tone, rest]) for rest in (hiss(speech, 1e-4), speech)]
    samples, info = read(write(tmp_path / "a.mka", tracks, "flac"))
    assert share(samples[len(tone) :], speech) == pytest.approx(1, abs=0.01)
    assert "silent_track" in info.flags


def test_every_track_can_be_read_as_a_channel(reader, speech, tmp_path):
    tracks = [speech[:RATE], speech[RATE : 3 * RATE]]
    file = write(tmp_path / "a.mka", tracks, "pcm_f32le")
    for number, track in enumerate(tracks):
        blocks = []
        assert reader.read(file, blocks.append, AudioSelection("all", number)).channels == 2
        np.testing.assert_array_equal(np.concatenate(blocks), track)


@pytest.mark.parametrize("scale", [1, 32768])
@pytest.mark.parametrize("wild", [[1e30], [-5e4], [np.inf], "garbage"])
def test_wild_samples_are_silenced_and_flagged(speech, scale, wild):
    clean, garbage = speech * np.float32(scale), np.random.default_rng(0).bytes(8000)
    wild = np.frombuffer(garbage, np.float32) if wild == "garbage" else np.float32(wild) * scale
    spoiled = np.concatenate([clean[:30_000], wild, clean[30_000 + len(wild) :]])
    samples, info = converted(spoiled)
    assert ("wild_samples" in info.flags, "wild_samples" in converted(clean)[1].flags) == (
        True,
        False,
    )
    assert np.abs(samples).max() <= np.abs(clean).max()
    assert np.count_nonzero(samples != clean) <= len(wild) + 32


def test_a_probe_tells_audio_from_other_files(reader, speech, tmp_path):
    soundfile.write(tmp_path / "sound", speech, RATE, format="OGG")
    (tmp_path / "notes").write_text("not audio\n" * 999)
    assert reader.probe(tmp_path / "sound")
    with pytest.raises(RecordingError, match="not audio or video"):
        reader.probe(tmp_path / "notes")
