"""Mends a sentence that was cut between two windows, each of which the model wrote by itself.

The model tends to end a window with a full stop and to begin one with a capital. Either is stray if
the other is missing, and both are if the model doubted the full stop.
"""

import bisect
import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from tapemill.stages.recogniser import WindowText
from tapemill.text.words import Segment, ends_sentence, term
from tapemill.types import SAMPLE_RATE

_LONGEST_PAUSE = 3 * SAMPLE_RATE // 2  # within a sentence
_DOUBTED_STOP = math.log(0.6)
_STOPS = ".?!…"


def join_windows(texts: Sequence[WindowText], changes: Sequence[int]) -> list[Segment]:
    """Returns a channel's segments. `changes` are the samples at which the speaker changes."""
    within = (pair for text in texts for s in text.segments for pair in itertools.pairwise(s.words))
    names = {term(word.text) for _, word in within if word.text.lstrip()[:1].isupper()}
    segments: list[Segment] = []
    for text in texts:
        own = list(text.segments)
        if segments and own:
            before, (first, *rest) = segments[-1], own[0].words
            *earlier, last = before.words
            if _may_go_on(before, own[0], changes):
                is_name = text.opens_with_name or term(first.text) in names
                end, start = _mended(last.text, first.text, before.logprobs, is_name)
            else:
                end, start = last.text, first.text
                start = _recased(start, str.upper) if ends_sentence(end, "") else start
            segments[-1] = replace(before, words=(*earlier, replace(last, text=end)))
            own[0] = replace(own[0], words=(replace(first, text=start), *rest))
        segments += own
    return segments


def is_usually_capitalised(word: str, encode: Callable[[str], Sequence[int]]) -> bool:
    """Goes by a BPE vocabulary, in which the commoner spelling has fewer or earlier tokens."""
    letters = "".join(itertools.takewhile(str.isalpha, word.lstrip()))
    as_written, lower = encode(f" {letters}"), encode(f" {letters.lower()}")
    is_rarer = (len(as_written), max(as_written)) > (len(lower), max(lower))
    return not (letters.istitle() and is_rarer)


def _may_go_on(before: Segment, after: Segment, changes: Sequence[int]) -> bool:
    last, first = before.words[-1], after.words[0]
    same_voice = bisect.bisect(changes, last.start) == bisect.bisect(changes, first.end)
    is_near = first.start - last.end <= _LONGEST_PAUSE
    return same_voice and is_near and before.language == after.language


def _mended(last: str, first: str, logprobs: Sequence[float], is_name: bool) -> tuple[str, str]:
    """Returns the two words at a join. `logprobs` are those of the tokens before it."""
    bare, initial = last.rstrip(_STOPS), first.lstrip()[:1]
    if ends_sentence(last, ""):
        if initial.isupper() and logprobs and logprobs[-1] < _DOUBTED_STOP:
            last = bare + "," * (last == f"{bare}.")
        elif initial.islower():
            last = bare
    # After "Mr." or "John", a capital is no stray.
    goes_on = last[-1] in ",;" or (last[-1].isalpha() and last.islower())
    return last, _recased(first, str.lower) if goes_on and not is_name else first


def _recased(word: str, case: Callable[[str], str]) -> str:
    initial = word.lstrip()[:1]
    return word.replace(initial, case(initial), 1)
