"""What the model heard, which tells speech from a name or a time that is only printed."""

import itertools
from collections import Counter
from collections.abc import Iterable, Sequence

from tapemill.text.chinese import simplified
from tapemill.text.words import split_text, term


def terms_of(text: str) -> list[str]:
    """Returns its words' terms, in one Chinese script."""
    return list(map(term, split_text(text if text.isascii() else simplified(text))))


class Heard:
    def __init__(self, texts: Sequence[str]) -> None:
        self.terms = terms_of(" ".join(texts)) if texts else []
        self._words, self._pairs = set(self.terms), set(itertools.pairwise(self.terms))

    def __contains__(self, word: str) -> bool:
        return term(word) in self._words

    def as_speech(self, uses: Iterable[tuple[str, str]]) -> set[str]:
        """Takes names, each with the text below it. Returns those mostly heard before that text."""
        votes = Counter[str]()
        for name, text in uses:
            votes[name] += 1 if (terms_of(name)[-1], terms_of(text[:100])[0]) in self._pairs else -1
        return {name for name, count in votes.items() if count >= 0}
