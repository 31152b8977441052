"""Finds the terms of a glossary that sound like a phrase."""

import functools
import re
from collections.abc import Iterator, Sequence

import numpy as np
from anyascii import anyascii
from rapidfuzz import distance, process

from tapemill.text.words import split_text

# Spellings that stand for about the same sound in the languages that are written in Latin letters.
_ALIKE = [
    (re.compile(spellings), sound)
    for spellings, sound in (
        (r"[^a-z0-9]", ""),
        ("ph", "f"),
        ("s?c(?=[eiy])|z", "s"),
        ("ch?|q", "k"),
        ("x", "ks"),
        ("(?<=.)h", ""),
        ("y|ee|ea|ie", "i"),
        ("oo|ou|w", "u"),
        (r"([a-z])\1+", r"\1"),
    )
]
# Vowels are misheard most, and then consonants that differ only in voicing or in place.
_ROUGHLY = str.maketrans("eioubdgvm", "aaaaptkfn")
_MOST_WORDS = 12


class Glossary:
    def __init__(self, terms: Sequence[str]) -> None:
        self._terms = sorted(term for term in set(terms) if sound_of(term))
        self._sounds = [sound_of(term) for term in self._terms]
        self._rough = [sound.translate(_ROUGHLY) for sound in self._sounds]
        self.size = len(self._terms)
        self._listed = {term.casefold() for term in terms}
        longest = max((len(split_text(term)) for term in terms), default=0)
        self.most_words = min(longest + 2, _MOST_WORDS)  # that one term may be misheard as

    def __contains__(self, phrase: str) -> bool:
        return phrase.casefold() in self._listed

    def similar(self, phrases: Sequence[str], least: float) -> Iterator[tuple[int, str, float]]:
        """Yields a phrase's index, a term, and their likeness, which is from `least` to 1."""
        sounds, likeness = list(map(sound_of, phrases)), distance.Indel.normalized_similarity
        rough = [sound.translate(_ROUGHLY) for sound in sounds]
        scores = process.cdist(rough, self._rough, scorer=likeness, score_cutoff=least)
        for row, column in np.argwhere(scores).tolist():
            mean = (float(scores[row, column]) + likeness(sounds[row], self._sounds[column])) / 2
            if mean >= least:
                yield row, self._terms[column], mean


load_glossary = functools.lru_cache(maxsize=16)(Glossary)


def sound_of(text: str) -> str:
    """Returns a spelling in Latin letters that is the same for most words that sound the same."""
    sound = anyascii(text).lower()
    for spellings, common in _ALIKE:
        sound = spellings.sub(common, sound)
    return sound
