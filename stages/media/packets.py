"""Decodes with PyAV, one packet at a time, going on after damage."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

import av
import av.logging
import numpy as np
from av.container import InputContainer
from av.stream import Discard
from numpy.typing import NDArray

from tapemill.configs.errors import RecordingError
from tapemill.configs.languages import language_code
from tapemill.stages.media.source import Source
from tapemill.stages.media.timeline import JITTER, Sound

# With no protocol allowed, a playlist or a script cannot make FFmpeg open another file or a URL.
NO_PROTOCOLS = {"protocol_whitelist": "none"}
# Bare frames without timestamps: only the number of bytes tells how long damage lasted.
UNTIMED = {"mp3", "aac", "ac3", "eac3"}
LARGEST_FRAME = 8192  # bytes, in those formats
TAGS = (b"ID3", b"TAG", b"APETAGEX", b"LYRICSBEGIN")  # found between joined files; not damage
RETRIES = 1000  # of a demuxer that fails again and again


def decode_packets(links: Iterable[Source], track: int | str | None = None) -> Iterator[Sound]:
    """A link that cannot be opened is skipped, unless none can."""
    refusal, opened = None, False
    for link in links:
        try:
            container = _open(link)
        except RecordingError as error:
            refusal = error
            continue
        opened = True
        with container:
            yield from _sounds(container, choose_track(container, track))
    if refusal and not opened:
        raise refusal


def choose_track(container: InputContainer, track: int | str | None) -> av.AudioStream:
    if not container.streams.audio:
        raise RecordingError("The file has no audio stream. Leave it out of the inputs.")
    streams = container.streams.audio
    tags = [stream.language or "und" for stream in streams]
    chosen = [
        stream
        for number, (stream, tag) in enumerate(zip(streams, tags, strict=True))
        if track in (None, number)
        or (isinstance(track, str) and (tags == ["und"] or _language(tag) == track))
    ]
    if not chosen:
        listed = ", ".join(f"{number} ({tag})" for number, tag in enumerate(tags))
        raise RecordingError(f"The file has no audio track {track}. Give --track one of {listed}.")
    for stream in chosen:
        if stream.codec_context is not None:
            return stream
    raise RecordingError("The audio's codec is not supported. Convert the file to FLAC.")


def _language(tag: str) -> str | None:
    try:
        return language_code(tag)
    except ValueError:
        return None


def claimed_seconds(file: Any) -> float | None:
    """What the header of an open file says. It may lie, so this serves only for estimates."""
    try:
        with _open(file) as container:
            return container.duration / av.time_base if container.duration else None
    except RecordingError:
        return None


def _open(source: Source) -> InputContainer:
    try:
        return av.open(source, "r", container_options=NO_PROTOCOLS, metadata_errors="replace")
    except av.FFmpegError as error:
        raise RecordingError(
            "The file is not audio or video in a known format, or its header is damaged. "
            "Check that it plays, or leave it out of the inputs."
        ) from error


def _sounds(container: InputContainer, stream: av.AudioStream) -> Iterator[Sound]:
    codec = stream.codec_context.codec.canonical_name
    stream.codec_context.thread_count = 1  # or errors surface some packets late
    timed = container.format.name not in UNTIMED
    origin = (container.start_time or 0) / av.time_base
    sound, lost, damaged = None, 0.0, False
    for packet, complained in _packets(container, stream):
        damaged |= complained
        try:
            frames = stream.codec_context.decode(packet)
            failed = False
        except av.FFmpegError:
            frames, failed = [], True
        if packet is not None and (failed or (not timed and packet.size > LARGEST_FRAME)):
            lost += _seconds(packet, timed, stream.bit_rate or container.bit_rate)
            damaged = True
        for frame in frames:
            time = frame.time - origin if timed and frame.time is not None else None
            after_damage = damaged and sound is not None  # a late start is no damage
            sound = Sound(_floats(frame), frame.sample_rate, codec, time, lost, after_damage)
            lost = 0.0
            yield sound
    if sound and lost > JITTER:  # less is a cut-off last frame, or padding
        yield replace(sound, samples=sound.samples[:0], time=None, lost=lost)


def _packets(
    container: InputContainer, stream: av.AudioStream
) -> Iterator[tuple["av.Packet[Any] | None", bool]]:
    """Each packet, and whether FFmpeg met damage on the way to it. None ends the stream."""
    for other in container.streams:
        if other is not stream:
            other.discard = Discard.all
    av.logging.set_level(av.logging.ERROR)  # most demuxers skip damage and only log it
    av.logging.set_skip_repeated(False)  # or one file's message would hide the next file's
    with av.logging.Capture() as log:
        failures = 0
        while failures < RETRIES:
            try:
                for packet in container.demux(stream):
                    if packet.size:
                        complained = bool(log or failures or packet.is_corrupt)
                        log.clear()
                        failures = 0
                        yield packet, complained
                break
            except av.FFmpegError:
                failures += 1
    yield None, False


def _seconds(packet: "av.Packet[Any]", timed: bool, bit_rate: int | None) -> float:
    if not timed and bytes(packet).startswith(TAGS):
        return 0.0
    if timed and packet.duration and packet.time_base:
        return float(packet.duration * packet.time_base)
    return 8 * packet.size / bit_rate if bit_rate else JITTER


def _floats(frame: av.AudioFrame) -> NDArray[np.float32]:  # [frames, channels]
    raw = frame.to_ndarray()
    raw = raw.T if frame.format.is_planar else raw.reshape(-1, frame.layout.nb_channels)
    samples: NDArray[np.float32] = raw.astype(np.float32)
    if raw.dtype.kind == "u":
        samples -= 128
    if raw.dtype.kind != "f":
        samples /= np.float32(2 ** (8 * raw.itemsize - 1))
    return samples
