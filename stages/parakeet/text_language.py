"""Tells from a sentence's text whether it is in another language than it should be."""

import functools
import threading
from collections.abc import Sequence
from typing import Any

_FEWEST_LETTERS = 15  # fewer say too little
_TIMES_LIKELIER = 10

_LOADING = threading.Lock()


def is_in_another_language(text: str, expected: str, known: Sequence[str]) -> bool:
    """Says whether one of the `known` languages is far likelier than the `expected` one."""
    if sum(map(str.isalpha, text)) < _FEWEST_LETTERS or len(known) < 2:
        return False
    with _LOADING:
        ranked = dict(_identifier(tuple(known)).rank(text))
    return bool(max(ranked.values()) > _TIMES_LIKELIER * ranked[expected])


@functools.cache
def _identifier(languages: tuple[str, ...]) -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    identifier = LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
    identifier.set_languages(languages)
    return identifier
