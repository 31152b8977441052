"""Writes Chinese text in the other scripts, as Whisper may have chosen any of them."""

import functools
import re
from typing import Any

CHINESE = ("zh", "yue")


def other_scripts(text: str) -> list[str]:
    """Returns the text's simplified, Taiwanese and Hong Kong forms, where they differ from it."""
    if not re.search("[\u3400-\u9fff]", text):
        return []
    simple = simplified(text)
    forms = dict.fromkeys([simple, *(_convert(simple, name) for name in ("s2tw", "s2hk"))])
    return [form for form in forms if form != text]


def simplified(text: str) -> str:
    return _convert(text, "t2s")


def _convert(text: str, conversion: str) -> str:
    return str(_converter(conversion).convert(text))


@functools.cache
def _converter(conversion: str) -> Any:
    from opencc import OpenCC  # slow to load, and seldom needed

    return OpenCC(conversion)
