"""Scores a transcript against its reference, without knowing which tool made it."""

import math
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

import jiwer

from benchmarks.transcripts import TimedText, ToolTranscript
from tapemill.scoring.errors import character_error_rate, compare, word_error_rate

MAX_WER = 10  # percent of a case's words
MIN_ERROR_RUN = 3  # this many words in a row, lost or invented, fail a case
TIME_TOLERANCE = 0.5  # seconds from a matched word's start and end to the true ones
MIN_WELL_TIMED = 0.95  # the share of matched words that must be within that tolerance
MAX_STRAY = 1.0  # seconds from a word's start or end to any true word
LONG_PAUSE = 4.0  # seconds
MAX_IN_PAUSE = 2.0  # seconds of a long pause that a word or segment may cover

WITHOUT_SPACES = ("ja", "zh")


def error_rate(references: Sequence[str], texts: Sequence[str], language: str = "en") -> float:
    """Returns the CER for ja and zh, or else the WER, in percent, as `tapemill score` counts it."""
    rate = character_error_rate if language in WITHOUT_SPACES else word_error_rate
    return 100 * rate(compare(*pair, language) for pair in zip(references, texts, strict=True))


def differences(reference: str, text: str) -> Iterator[tuple[Sequence[str], Sequence[str]]]:
    """Yields each stretch where two English texts differ: the words said and the words written."""
    return ((each.said, each.written) for each in compare(reference, text).differences)


def matches(
    reference: Sequence[TimedText], words: Sequence[TimedText]
) -> list[tuple[TimedText, TimedText]]:
    """Pairs each reference word with its match, if any, ignoring case and punctuation."""
    terms = [
        " ".join(re.sub(r"\W", "", word.text.lower()) or "_" for word in side)
        for side in (reference, words)
    ]
    return [
        (reference[chunk.ref_start_idx + step], words[chunk.hyp_start_idx + step])
        for chunk in jiwer.process_words(*terms).alignments[0]
        if chunk.type == "equal"
        for step in range(chunk.ref_end_idx - chunk.ref_start_idx)
    ]


def boundary_errors(
    reference: Sequence[TimedText], words: Sequence[TimedText]
) -> list[tuple[float, float]]:
    """Returns the errors at the start and the end of each matched word, in seconds."""
    return [(abs(a.start - b.start), abs(a.end - b.end)) for a, b in matches(reference, words)]


def faults(case: dict, found: ToolTranscript) -> Iterator[str]:
    """Yields every way in which a transcript fails an entry of `cases.json`."""
    if "status" in case and found.status != case["status"]:
        yield f"status {found.status}, not {case['status']}"
    elif "status" not in case and found.error and not found.words:
        yield f"{found.status}: {found.error}"
        return
    if found.status == "failed" and not found.error:
        yield "failed without saying why"
    if "language" in case and found.language != case["language"]:
        yield f"language {found.language}, not {case['language']}"
    if case["words"] is None:  # something is said, but there is no transcript of it
        if not found.words:
            yield "no words"
        return
    reference = [TimedText(*word) for word in case["words"]]
    if "second_channel_from" not in case:
        yield from word_faults(reference, found)
        return
    for channel in (0, 1):
        own = [word for word in reference if (word.start >= case["second_channel_from"]) == channel]
        for fault in word_faults(own, found.channel(channel)):
            yield f"channel {channel}: {fault}"


def word_faults(reference: Sequence[TimedText], found: ToolTranscript) -> Iterator[str]:
    if not reference:
        if found.text or found.words:
            yield f"invented {found.text!r}"
    elif not found.words:
        yield "no words"
    else:
        yield from text_faults(" ".join(word.text for word in reference), found.text)
        yield from time_faults(reference, found)


def text_faults(reference: str, text: str) -> Iterator[str]:
    if (errors := error_rate([reference], [text])) > MAX_WER:
        yield f"WER {errors:.0f}%"
    for said, written in differences(reference, text):
        if len(said) - len(written) >= MIN_ERROR_RUN:
            yield f"lost {len(said) - len(written)} words at {' '.join(said[:4])!r}"
        if len(written) - len(said) >= MIN_ERROR_RUN:
            yield f"invented {len(written) - len(said)} words at {' '.join(written[:4])!r}"


def time_faults(reference: Sequence[TimedText], found: ToolTranscript) -> Iterator[str]:
    errors = [max(pair) for pair in boundary_errors(reference, found.words)]
    if (off := sum(error > TIME_TOLERANCE for error in errors)) > (1 - MIN_WELL_TIMED) * len(
        errors
    ):
        yield f"{off} of {len(errors)} words mistimed, by up to {max(errors):.1f} s"

    def far(time: float) -> bool:
        return not any(word.start - MAX_STRAY <= time <= word.end + MAX_STRAY for word in reference)

    if strays := [word for word in found.words if far(word.start) or far(word.end)]:
        first = strays[0]
        yield f"{len(strays)} words outside the speech, from {first.text!r} at {first.start:.1f} s"

    edges = [TimedText(0, 0), *reference, TimedText(math.inf, math.inf)]
    pauses = [(a.end, b.start) for a, b in pairwise(edges) if b.start - a.end >= LONG_PAUSE]
    for kind, spans in (("word", found.words), ("segment", found.segments)):
        for span in spans:
            if any(min(span.end, b) - max(span.start, a) > MAX_IN_PAUSE for a, b in pauses):
                yield f"a {kind} in or across a pause, {span.start:.1f} to {span.end:.1f} s"
                break
