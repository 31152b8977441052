"""Tells at once which of many words have all the letters of a text, in any case and accent."""

import sys
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from tapemill.text.search.accents import without_accents
from tapemill.text.words import term

_KNOWN = 1 << 31
_MASKS = np.zeros(sys.maxunicode + 1, np.uint32)  # by code point, filled as they are met


class LetterSets:
    """Holds each word's letters as bits. Letters share bits, so a word may pass that lacks some."""

    def __init__(self, words: pa.StringArray) -> None:
        listed = pa.ListArray.from_arrays([0, len(words)], words)
        text = f"{pc.binary_join(listed, ' ')[0].as_py()} "
        codes = np.frombuffer(text.encode("utf-32-le"), np.uint32)
        if not (masks := _MASKS.take(codes)).all():
            for code in set(codes[masks == 0].tolist()):
                _MASKS[code] = _mask(chr(code)) | _KNOWN
            masks = _MASKS.take(codes)
        lengths = pc.utf8_length(words).to_numpy() + 1
        self._masks = np.bitwise_or.reduceat(masks, lengths.cumsum() - lengths)

    def may_contain(self, text: str) -> NDArray[np.bool_]:
        wanted = np.uint32(_mask(text))
        passing: NDArray[np.bool_] = self._masks & wanted == wanted
        return passing


def _mask(text: str) -> int:
    """Decomposes the text and leaves out its marks, so that it does not matter how it was typed."""
    letters = unicodedata.normalize("NFD", without_accents(term(text)))
    return sum({1 << ord(each) % 31 for each in letters if unicodedata.category(each)[0] != "M"})
