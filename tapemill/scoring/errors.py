"""Aligns a transcript with its reference and counts the errors."""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import jiwer
import numpy as np
from numpy.typing import NDArray
from rapidfuzz.distance import Levenshtein

from tapemill.scoring.normalising import normalise
from tapemill.text.scripts import UNSPACED

_SPACE_IN_UNSPACED = re.compile(f"(?<=[{UNSPACED}]) | (?=[{UNSPACED}])")


@dataclass(frozen=True)
class Difference:
    """A stretch in which the two texts differ. Either side may be empty."""

    place: int  # in the reference's words
    said: tuple[str, ...]
    written: tuple[str, ...]


@dataclass(frozen=True)
class Comparison:
    reference: Sequence[str]  # normalised words
    substitutions: int
    deletions: int
    insertions: int
    characters: int  # of the reference
    character_errors: int
    differences: Sequence[Difference]

    @property
    def errors(self) -> int:
        return self.substitutions + self.deletions + self.insertions

    def __add__(self, later: "Comparison") -> "Comparison":
        moved = (replace(e, place=e.place + len(self.reference)) for e in later.differences)
        return Comparison(
            [*self.reference, *later.reference],
            self.substitutions + later.substitutions,
            self.deletions + later.deletions,
            self.insertions + later.insertions,
            self.characters + later.characters,
            self.character_errors + later.character_errors,
            [*self.differences, *moved],
        )

    def errors_by_stretch(self, words: int) -> NDArray[np.int64]:
        """Returns the errors in each stretch of so many words of the reference."""
        counts = np.zeros(max(-(-len(self.reference) // words), 1), np.int64)
        for each in self.differences:
            stretch = min(each.place // words, len(counts) - 1)
            counts[stretch] += max(len(each.said), len(each.written))
        return counts


def compare(reference: str, text: str, language: str | None = "en") -> Comparison:
    said, written = normalise(reference, language), normalise(text, language)
    aligned = jiwer.process_words(" ".join(said), " ".join(written))
    lines = [_SPACE_IN_UNSPACED.sub("", " ".join(words)) for words in (said, written)]
    return Comparison(
        said,
        aligned.substitutions,
        aligned.deletions,
        aligned.insertions,
        len(lines[0]),
        # This is what jiwer's CER counts. Without its alignment, hours of text take a moment.
        Levenshtein.distance(*lines, score_hint=len(lines[0]) // 20),
        list(_differences(aligned.alignments[0], said, written)),
    )


def word_error_rate(comparisons: Iterable[Comparison]) -> float | None:
    """Returns all errors over all words, as a fraction, or None if the references have no words."""
    return _rate([(each.errors, len(each.reference)) for each in comparisons])


def character_error_rate(comparisons: Iterable[Comparison]) -> float | None:
    return _rate([(each.character_errors, each.characters) for each in comparisons])


def _rate(counts: Sequence[tuple[int, int]]) -> float | None:
    total = sum(count for _, count in counts)
    return sum(errors for errors, _ in counts) / total if total else None


def _differences(
    chunks: Sequence[jiwer.AlignmentChunk], said: Sequence[str], written: Sequence[str]
) -> Iterator[Difference]:
    for equal, group in itertools.groupby(chunks, lambda chunk: chunk.type == "equal"):
        if not equal:
            run = list(group)
            yield Difference(
                run[0].ref_start_idx,
                tuple(said[run[0].ref_start_idx : run[-1].ref_end_idx]),
                tuple(written[run[0].hyp_start_idx : run[-1].hyp_end_idx]),
            )
