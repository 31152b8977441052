"""Renders the formats of research tools: Praat's TextGrid, ELAN's EAF, and NIST's CTM and RTTM."""

import bisect
import itertools
import mimetypes
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from tapemill.formats.result import as_result
from tapemill.formats.tiers import Interval, apart, make_tiers
from tapemill.inputs.paths import S3
from tapemill.store.tables.rows import RecordingRow, Transcript
from tapemill.text.readers.rttm import rttm_name
from tapemill.text.words import without_controls

_WORDS = "{} - words"  # the Montreal Forced Aligner names its tiers so too
_EAF_ROOT = {
    "AUTHOR": "tapemill",
    "FORMAT": "3.0",
    "VERSION": "3.0",
    "xmlns:xsi": "http://www.w3.org/2001/XMLSchema-instance",
    "xsi:noNamespaceSchemaLocation": "http://www.mpi.nl/tools/elan/EAFv3.0.xsd",
}


def rttm(transcript: Transcript) -> Iterator[str]:
    name = _file_id(transcript.recording)
    for turn in transcript.turns:
        start, end = round(turn.start_time, 3), round(turn.end_time, 3)
        speaker = rttm_name(turn.speaker or f"channel_{turn.channel}")
        times = f"{start:.3f} {end - start:.3f}"
        yield f"SPEAKER {name} {turn.channel + 1} {times} <NA> <NA> {speaker} <NA> <NA>\n"


def ctm(transcript: Transcript) -> Iterator[str]:
    """Its channels are the audio's, from 1. sclite refuses any that its reference lacks."""
    name, tiers = _file_id(transcript.recording), make_tiers(as_result(transcript))
    words = [((tier.speaker.channel or 0) + 1, word) for tier in tiers for word in tier.words]
    for channel, word in sorted(words, key=lambda each: (each[0], each[1].start)):
        times = f"{word.start / 1000:.3f} {(word.end - word.start) / 1000:.3f}"
        confidence = "" if word.probability is None else f" {word.probability:.3f}"
        yield f"{name} {channel} {times} {'_'.join(word.text.split())}{confidence}\n"


def textgrid(transcript: Transcript) -> Iterator[str]:
    named = []
    for tier in make_tiers(as_result(transcript)):
        named += [(tier.name, tier.segments)]
        named += [(_WORDS.format(tier.name), tier.words)] if tier.has_word_times else []
    ends = (intervals[-1].end for _, intervals in named if intervals)
    end = max([1, round(1000 * (transcript.recording.duration or 0)), *ends])
    yield 'File type = "ooTextFile"\nObject class = "TextGrid"\n\n'
    yield f"{_extent(0, end, 0)}tiers? <exists>\nsize = {len(named)}\nitem []:\n"
    for number, (name, intervals) in enumerate(named, 1):
        whole = list(_with_pauses(intervals, end))
        yield f'    item [{number}]:\n        class = "IntervalTier"\n'
        yield f"        name = {_quoted(name)}\n{_extent(0, end, 8)}"
        yield f"        intervals: size = {len(whole)}\n"
        for place, each in enumerate(whole, 1):
            yield f"        intervals [{place}]:\n{_extent(each.start, each.end, 12)}"
            yield f"            text = {_quoted(each.text)}\n"


def eaf(transcript: Transcript) -> Iterator[str]:
    """A speaker's words are a tier of their own, which depends on the tier of their segments."""
    row = transcript.recording
    root = Element(
        "ANNOTATION_DOCUMENT", _EAF_ROOT, DATE=row.processed_at.isoformat("T", "seconds")
    )
    header = SubElement(root, "HEADER", MEDIA_FILE="", TIME_UNITS="milliseconds")
    # ELAN takes the address as it stands, so percent signs for spaces or accents would lose it.
    media = row.source if row.source.startswith(S3) else f"file://{Path(row.source).absolute()}"
    media = without_controls(media)
    kind = mimetypes.guess_type(f"x{Path(media).suffix}")[0] or "audio/*"
    SubElement(header, "MEDIA_DESCRIPTOR", MEDIA_URL=media, MIME_TYPE=kind)
    order, numbers = SubElement(root, "TIME_ORDER"), itertools.count(1)

    def add_tier(intervals: Sequence[Interval], **attributes: str) -> None:
        tier = SubElement(root, "TIER", attributes)
        for each in intervals:
            number = next(numbers)
            slots = {f"TIME_SLOT_REF{side}": f"ts{2 * number - 2 + side}" for side in (1, 2)}
            for slot, time in zip(slots.values(), (each.start, each.end), strict=True):
                SubElement(order, "TIME_SLOT", TIME_SLOT_ID=slot, TIME_VALUE=str(time))
            outer = SubElement(tier, "ANNOTATION")
            inner = SubElement(outer, "ALIGNABLE_ANNOTATION", slots, ANNOTATION_ID=f"a{number}")
            SubElement(inner, "ANNOTATION_VALUE").text = each.text

    for tier in make_tiers(as_result(transcript)):
        own = {"PARTICIPANT": tier.name} if tier.speaker.name else {}
        add_tier(tier.segments, TIER_ID=tier.name, LINGUISTIC_TYPE_REF="segment", **own)
        if tier.has_word_times:
            own |= {"TIER_ID": _WORDS.format(tier.name), "PARENT_REF": tier.name}
            add_tier(_within(tier.words, tier.segments), LINGUISTIC_TYPE_REF="word", **own)
    order[:] = sorted(order, key=lambda slot: int(slot.attrib["TIME_VALUE"]))
    SubElement(header, "PROPERTY", NAME="lastUsedAnnotationId").text = str(next(numbers) - 1)
    timed = {"TIME_ALIGNABLE": "true", "GRAPHIC_REFERENCES": "false"}
    SubElement(root, "LINGUISTIC_TYPE", timed, LINGUISTIC_TYPE_ID="segment")
    SubElement(root, "LINGUISTIC_TYPE", timed, LINGUISTIC_TYPE_ID="word", CONSTRAINTS="Included_In")
    SubElement(root, "CONSTRAINT", STEREOTYPE="Included_In", DESCRIPTION="Words of a segment")
    ElementTree.indent(root)
    yield f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _file_id(row: RecordingRow) -> str:
    return rttm_name(PurePosixPath(row.path).stem)


def _with_pauses(intervals: Sequence[Interval], end: int) -> Iterator[Interval]:
    """Fills the gaps with empty intervals, as a Praat tier has to cover the whole time."""
    reached = 0
    for each in intervals:
        if reached < each.start:
            yield Interval(reached, each.start, "")
        yield each
        reached = each.end
    if reached < end:
        yield Interval(reached, end, "")


def _within(words: Sequence[Interval], segments: Sequence[Interval]) -> list[Interval]:
    """Trims each word to its segment, as ELAN refuses a child that leaves its parent."""
    ends, trimmed = [segment.end for segment in segments], []
    for word in words:
        parent = segments[min(bisect.bisect_right(ends, word.start), len(ends) - 1)]
        start = min(max(word.start, parent.start), parent.end - 1)
        trimmed.append(word._replace(start=start, end=min(word.end, parent.end)))
    return apart(trimmed)


def _extent(start: int, end: int, indent: int) -> str:
    return f"{'':{indent}}xmin = {start / 1000}\n{'':{indent}}xmax = {end / 1000}\n"


def _quoted(text: str) -> str:
    return '"{}"'.format(text.replace('"', '""'))
