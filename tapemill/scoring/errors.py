"""Aligns a transcript with its reference after Whisper's normalisers, and counts the errors."""

import functools
import itertools
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

import jiwer
import numpy as np
import regex
from numpy.typing import NDArray
from rapidfuzz.distance import Levenshtein
from whisper_normalizer.basic import BasicTextNormalizer
from whisper_normalizer.english import EnglishTextNormalizer

from tapemill.text.scripts import APOSTROPHES, UNSPACED

# A normaliser drops all that lies between brackets, so a stray one would take pages with it.
_NOTE_OR_BRACKET = re.compile(r"[<\[][^<>\[\]]{0,200}[>\]]|\([^()]{0,200}\)|[<>\[\]()]")
_APOSTROPHE = re.compile(f"[{APOSTROPHES}]")
_FORMATTING = regex.compile(r"[\p{Cf}--\u200b]", regex.V1)
_WORD = regex.compile(rf"[{UNSPACED}]\p{{M}}*|[^\s\u200b{UNSPACED}]+")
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

    def errors_by_stretch(self, words: int) -> NDArray[np.int64]:
        """Returns the errors in each stretch of so many words of the reference."""
        counts = np.zeros(max(-(-len(self.reference) // words), 1), np.int64)
        for each in self.differences:
            stretch = min(each.place // words, len(counts) - 1)
            counts[stretch] += max(len(each.said), len(each.written))
        return counts


def normalise(text: str, language: str | None) -> list[str]:
    """Returns the words that count. In a script without spaces, each character is a word."""
    plain = _FORMATTING.sub("", _APOSTROPHE.sub("'", unicodedata.normalize("NFC", text)))
    words: list[str] = _WORD.findall(
        _normaliser(language == "en")(_NOTE_OR_BRACKET.sub(" ", plain))
    )
    return words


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


@functools.cache
def _normaliser(english: bool) -> Callable[[str], str]:
    """Marks are preserved, as in many scripts they are the vowels."""
    normaliser: Callable[[str], str] = (
        EnglishTextNormalizer() if english else BasicTextNormalizer(preserve_marks=True)
    )
    return normaliser
