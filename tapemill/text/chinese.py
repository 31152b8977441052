"""Converts Chinese text between its scripts, as Whisper may have chosen any of them."""

import functools
import re
from typing import Any

CHINESE = ("zh", "yue")


def other_scripts(text: str) -> list[str]:
    """Returns the text's simplified, Taiwanese and Hong Kong forms, where they differ from it."""
    if not re.search("[\u3400-\u9fff]", text):
        return []
    simple = simplified(text)
    forms = dict.fromkeys([simple, *(convert(simple, name) for name in ("s2tw", "s2hk"))])
    return [form for form in forms if form != text]


def simplified(text: str) -> str:
    return convert(text, "t2s")


def convert(text: str, conversion: str) -> str:
    """Applies an OpenCC conversion without changing the number of characters."""
    apply = _converter(conversion).convert
    converted: str = apply(text)
    if len(converted) == len(text):
        return converted
    return "".join(new if len(new := apply(char)) == 1 else char for char in text)


@functools.cache
def _converter(conversion: str) -> Any:
    from opencc import OpenCC  # slow to load, and seldom needed

    # The dictionaries left out give rare characters that most fonts lack.
    return OpenCC(conversion, include_tofu_risk_dictionaries=False)
