"""Says how common a word is in a language, by wordfreq's lists."""

import functools

_NEED_A_TOKENIZER = ("ja", "ko", "zh")  # which wordfreq does not bring
_WITHOUT_A_LIST = 3.0  # as for a rare word that most people know


def zipf(text: str, language: str) -> float:
    """Returns the base-10 logarithm of a word's count in a billion, or about its rarest word's."""
    import wordfreq

    if (unlisted := _unlisted().get(language)) is None:
        return _WITHOUT_A_LIST
    return wordfreq.zipf_frequency(text, language, minimum=unlisted)


@functools.cache
def _unlisted() -> dict[str, float]:
    """Returns what a word counts as in each language if its list ends before it: one less."""
    from wordfreq import available_languages

    found = dict.fromkeys(available_languages("small"), 2.0)
    found |= dict.fromkeys(available_languages("large"), 0.0)
    return {code: value for code, value in found.items() if code not in _NEED_A_TOKENIZER}
