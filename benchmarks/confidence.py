"""Compares the errors in segments that are flagged `low_confidence` with those in the rest."""

from collections import Counter
from collections.abc import Iterable, Sequence

import jiwer

from benchmarks.transcripts import TimedText
from tapemill.scoring.normalising import normalise


def errors_by_segment(reference: str, segments: Sequence[TimedText]) -> list[tuple[int, int]]:
    """Returns each segment's errors and words. A lost word counts against the segment after it."""
    words = [normalise(segment.text, "en") for segment in segments]
    owners = [number for number, own in enumerate(words) for _ in own]
    errors: Counter[int] = Counter()
    said = " ".join(normalise(reference, "en"))
    aligned = jiwer.process_words(said, " ".join(w for own in words for w in own))
    for chunk in aligned.alignments[0] if owners else ():
        if chunk.type == "delete":
            owner = owners[min(chunk.hyp_start_idx, len(owners) - 1)]
            errors[owner] += chunk.ref_end_idx - chunk.ref_start_idx
        elif chunk.type != "equal":
            errors.update(owners[chunk.hyp_start_idx : chunk.hyp_end_idx])
    return [(errors[number], len(own)) for number, own in enumerate(words)]


def totals(pairs: Iterable[tuple[str, Sequence[TimedText]]]) -> dict[bool, tuple[int, int]]:
    """Returns the errors and the words of flagged segments (True) and of the others (False)."""
    errors, words = Counter[bool](), Counter[bool]()
    for reference, segments in pairs:
        for segment, own in zip(segments, errors_by_segment(reference, segments), strict=True):
            flagged = "low_confidence" in segment.flags
            errors[flagged] += own[0]
            words[flagged] += own[1]
    return {flagged: (errors[flagged], words[flagged]) for flagged in (True, False)}
