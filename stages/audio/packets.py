"""Decodes with PyAV, one packet at a time, going on after damage."""

import functools
import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import av
import av.logging
import numpy as np
from av.container import InputContainer
from av.stream import Discard
from numpy.typing import NDArray

from tapemill.configs.errors import RecordingError
from tapemill.stages.audio.source import Source
from tapemill.stages.audio.timeline import JITTER, Sound
from tapemill.stages.audio.tracks import candidates, first_live
from tapemill.stages.audio.wav import check_sizes

# With no protocol allowed, a playlist or a script cannot make FFmpeg open another file or a URL.
NO_PROTOCOLS = {"protocol_whitelist": "none"}
# Bare frames without timestamps: only the number of bytes tells how long damage lasted.
UNTIMED = {"mp3", "aac", "ac3", "eac3"}
LARGEST_FRAME = 8192  # bytes, in those formats
TAGS = (b"ID3", b"TAG", b"APETAGEX", b"LYRICSBEGIN")  # found between joined files; not damage
RETRIES = 1000  # of a demuxer that fails again and again
STATE_LENGTH = {"flac", "avi", "mov,mp4,m4a,3gp,3g2,mj2", "wv", "ape", "tta"}  # in their headers
SHORTFALL = 1.0  # seconds; less is a codec's padding


def decode_packets(
    links: Iterable[Source], track: int | str | None, flags: set[str], alive: Callable[[], None]
) -> Iterator[Sound]:
    """A link that cannot be opened is skipped, unless none can."""
    refusal, opened = None, False
    for link in links:
        try:
            container = _open(link, check_sizes(link).unfinished)
        except RecordingError as error:
            refusal = error
            continue
        opened = True
        with container:
            number, *others = numbers = candidates(container, track)
            if others:
                number = first_live(numbers, functools.partial(_listen, link, alive))
                flags |= {"several_tracks"} | ({"silent_track"} if number != numbers[0] else set())
            stream, end = container.streams.audio[number], 0.0
            promised = _promised_seconds(link, container, stream)
            for sound in _sounds(link, container, stream):
                end = max(end + sound.lost, sound.time or 0) + sound.seconds
                yield sound
            if end < promised - SHORTFALL:
                flags.add("truncated")
    if refusal and not opened:
        raise refusal


def _listen(link: Source, alive: Callable[[], None], number: int) -> Iterator[Sound]:
    with _open(link.part(0, link.size)) as container:
        for count, sound in enumerate(_sounds(link, container, container.streams.audio[number])):
            if count % 64 == 0:
                alive()
            yield sound


def _promised_seconds(link: Source, container: InputContainer, stream: av.AudioStream) -> float:
    """The length that was written into the header, or 0 where FFmpeg would only guess it."""
    name = container.format.name
    if name == "mp3":
        frame = link.read_at(tag_size(link), 64)
        stated = any(mark in frame for mark in (b"Xing", b"Info", b"VBRI"))
    else:
        stated = name in STATE_LENGTH
    if stated and stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    found = re.fullmatch(r"(\d+):(\d+):(\d+\.?\d*)", stream.metadata.get("DURATION", ""))
    if found and name.startswith("matroska"):  # the container's own length may be the picture's
        end = sum(float(part) * 60**place for place, part in enumerate(found.groups()[::-1]))
        return float(end - (container.start_time or 0) / av.time_base)
    return 0.0


def tag_size(source: Source) -> int:
    """The bytes of an ID3 tag at the start."""
    tag = source.read_at(0, 10)
    size = sum(byte << 7 * place for place, byte in enumerate(reversed(tag[6:])))
    return len(tag) + size if tag.startswith(b"ID3") else 0


def header_layout(source: Source) -> tuple[str, ...]:
    """For the formats that soundfile decodes, as it does not tell."""
    try:
        with _open(source.part(0, source.size)) as container:
            streams = container.streams.audio
            return _names(streams[0].layout) if streams and streams[0].codec_context else ()
    except RecordingError:
        return ()


def _names(layout: av.AudioLayout) -> tuple[str, ...]:
    return tuple(each.name for each in layout.channels) if layout.nb_channels > 2 else ()


def claimed_seconds(file: Any) -> float | None:
    """What the header of an open file says. It may lie, so this serves only for estimates."""
    try:
        with _open(file) as container:
            return container.duration / av.time_base if container.duration else None
    except RecordingError:
        return None


def _open(source: Source, unfinished: bool = False) -> InputContainer:
    options = NO_PROTOCOLS | ({"ignore_length": "1"} if unfinished else {})
    try:
        return av.open(source, "r", container_options=options, metadata_errors="replace")
    except av.FFmpegError as error:
        raise RecordingError(
            "The file is not audio or video in a known format, or its header is damaged. "
            "Check that it plays, or leave it out of the inputs."
        ) from error


def _sounds(link: Source, container: InputContainer, stream: av.AudioStream) -> Iterator[Sound]:
    codec = stream.codec_context.codec.canonical_name
    stream.codec_context.thread_count = 1  # or errors surface some packets late
    timed = container.format.name not in UNTIMED
    origin = (container.start_time or 0) / av.time_base
    sound, lost, damaged = None, 0.0, False
    size, seconds = 0, 0.0  # of what was decoded
    # The AAC demuxer skips damage without a word, and its positions leave out what it skipped.
    due = tag_size(link) if container.format.name == "aac" else None
    for packet, complained in _packets(container, stream):
        damaged |= complained
        # FFmpeg judges the bit rate of bare frames by the first few.
        bit_rate = 8 * size / seconds if seconds > 1 else stream.bit_rate or container.bit_rate
        if due is not None and packet is not None:
            skipped, due = _skipped(link, due, packet)
            if skipped and sound and bit_rate:
                lost, damaged = lost + 8 * skipped / bit_rate, True
        try:
            frames = stream.codec_context.decode(packet)
            failed = False
        except av.FFmpegError:
            frames, failed = [], True
        if packet is not None and (failed or (not timed and packet.size > LARGEST_FRAME)):
            lost += _seconds(packet, timed, bit_rate)
            damaged = True
        elif packet is not None and not timed:
            size += packet.size
            seconds += sum(frame.samples / frame.sample_rate for frame in frames)
        for frame in frames:
            time = frame.time - origin if timed and frame.time is not None else None
            after_damage = damaged and sound is not None  # a late start is no damage
            samples, layout = _floats(frame), _names(frame.layout)
            sound = Sound(samples, frame.sample_rate, codec, time, lost, after_damage, layout)
            lost = 0.0
            yield sound
    if sound and lost > JITTER:  # less is a cut-off last frame, or padding
        yield replace(sound, samples=sound.samples[:0], time=None, lost=lost)


def _skipped(link: Source, due: int, packet: "av.Packet[Any]") -> tuple[int, int | None]:
    """The bytes of damage between `due` and the packet, and where the packet ends."""
    if (at := link.find(bytes(packet)[:12], due)) is None:
        return 0, None
    return 0 if at == due or link.read_at(due, 16).startswith(TAGS) else at - due, at + packet.size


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


def _seconds(packet: "av.Packet[Any]", timed: bool, bit_rate: float | None) -> float:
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
