"""Tells a speaker's label, as in `Ann: Hello`, from speech that has a colon in it."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import replace

from tapemill.text.readers.transcripts import TextLine, is_name, join_lines
from tapemill.text.readers.transcripts.heard import terms_of

_LABEL = re.compile(
    r"(?:\[(?P<boxed>SPEAKER_\d+)\]:?|[\[*]*(?P<name>[\w+][^:\uff1a\[\]?!\"“”]{0,79}?)[\]*]*\s*"
    r"(?:[\[(][\d:.]+[\])])?\s*(?::\**(?=\s|$|[^\W\d])|\uff1a))\s*"
)
_USUAL_SHARE = 0.8
_MOST_WORDS = 4  # of a label that is not written as a name


def split_labels(
    lines: Sequence[TextLine], known: Collection[str], heard: Sequence[str]
) -> list[TextLine]:
    """Moves labels out of the text. A label holds until the next one.

    `known` are the recording's speakers, and `heard` the terms of its stored words.
    """
    found = [label_of(line, known) for line in lines]
    said = f" {' '.join(heard)} "
    uses = Counter(each[0] for each in found if each)
    names = [
        None
        if not each or (each[0] not in known and _was_said(*each, said, uses[each[0]]))
        else each[0]
        for each in found
    ]
    counts = Counter(filter(None, names))
    labelled = bool(names[0] or set(counts) & set(known) or max(counts.values(), default=0) > 1)
    # Where nearly every line has a label, a name need not look like one.
    is_usual = len(lines) > 2 and counts.total() >= _USUAL_SHARE * len(lines)
    result: list[TextLine] = []
    speaker = None
    for line, name, parts in zip(lines, names, found, strict=True):
        is_sure = name and (is_usual or name in known or counts[name] > 1 or _is_proper(name))
        if parts and name and labelled and (is_sure or (line is lines[0] and " " not in name)):
            line = replace(line, speaker=name, text=parts[1])
        elif (
            parts and not line.speaker and line.times and result and result[-1].times == line.times
        ):
            line = replace(result[-1], text=join_lines(result.pop().text, line.text))
        speaker = line.speaker or speaker
        result += [replace(line, speaker=speaker)] if line.text else []
    return result


def label_of(line: TextLine, known: Collection[str] = ()) -> tuple[str, str] | None:
    """Returns what may be a name, and the text after it."""
    if line.speaker:
        return None
    for name in known:
        if line.text.startswith(f"{name}: "):
            return name, line.text.removeprefix(f"{name}: ")
    if match := _LABEL.match(line.text):
        name = (match["boxed"] or match["name"]).strip()
        if len(name.split()) <= _MOST_WORDS or is_name(name):
            return name, line.text[match.end() :]
    return None


def _was_said(name: str, rest: str, said: str, uses: int) -> bool:
    """Says whether the model heard the name before the text. One used once needs less proof."""
    own, following = (terms_of(each) for each in (name, rest[:200]))
    phrases = [own + following[:2]]
    if uses == 1:
        phrases += [own[-1:] + following[:1], own[:2] * (own[1:2] != [] and not name.istitle())]
    return bool(rest) and any(f" {' '.join(words)} " in said for words in phrases if words)


def _is_proper(name: str) -> bool:
    """Says whether its first and last words start as names do, as in Anna van Dijk or Speaker 2."""
    return (
        "," not in name
        and name[0].isalpha()
        and not name[0].islower()
        and not name.split()[-1][0].islower()
    )
