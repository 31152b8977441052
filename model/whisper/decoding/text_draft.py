"""Proposes tokens from text that the window was given before, which costs no model."""

from collections import defaultdict
from collections.abc import Sequence

_LONGEST_MATCH = 6  # tokens; a longer one says no more about where the text has got to
_MOST_NEW_TOKENS = 4  # after so many that the earlier text lacks, proposals would be wasted


class TextDraft:
    def __init__(self, earlier: Sequence[int], eot: int) -> None:
        self._earlier, self._eot = [*earlier, eot], eot
        self._after: dict[int, list[int]] = defaultdict(list)  # the places that follow a token
        for place, token in enumerate(earlier):
            self._after[token].append(place + 1)

    def propose(self, tokens: Sequence[int], count: int) -> list[int]:
        """Returns up to `count` tokens that followed the like of `tokens` in the earlier text.

        Last tokens that it lacks are taken for replacements of as many of its own.
        """
        text = [token for token in tokens if token < self._eot]
        for new in range(_MOST_NEW_TOKENS + 1):
            known = text[: len(text) - new]
            if places := self._after.get(known[-1]) if known else [0]:
                place = max(places, key=lambda place: self._fit(known, place)) + new
                return self._earlier[place : place + count]
        return []

    def _fit(self, text: Sequence[int], place: int) -> tuple[int, int]:
        """Prefers the longest match that ends at `place`, and then the nearest."""
        length, most = 0, min(_LONGEST_MATCH, len(text), place)
        while length < most and text[-1 - length] == self._earlier[place - 1 - length]:
            length += 1
        return length, -abs(place - len(text))
