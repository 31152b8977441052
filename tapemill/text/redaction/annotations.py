"""Redacts the text in an edited TextGrid, EAF or CTM file, and leaves its times and structure."""

import html
import re
from collections.abc import Callable
from dataclasses import dataclass

from tapemill.text.readers.patterns import Redaction
from tapemill.text.redaction.markers import redact_texts


@dataclass(frozen=True)
class _Syntax:
    start: re.Pattern[str]  # tells the format from the file's first characters
    fields: tuple[str, ...]  # a pattern for each kind of text, which its group holds
    unescape: Callable[[str], str]
    escape: Callable[[str], str]


_NUMBERED = re.compile(r"(SPEAKER_|channel )\d+( - words)?")  # a tier's name that hides nothing
_NEW_RUN = re.compile(r'</TIER>|(TIER_ID|PARENT_REF|PARTICIPANT)=|Tier"|: size =')
_CTM_TIMES = r"[^\s;]\S*[ \t]+\w+[ \t]+\d+\.\d+[ \t]+\d+\.\d+[ \t]+"
_SYNTAXES = (
    _Syntax(
        re.compile(r'\s*File type = "ooTextFile'),
        (r'"(?:ooTextFile[^"]*|TextGrid|IntervalTier|TextTier)"(?!")|"((?:[^"]|"")*)"',),
        lambda text: text.replace('""', '"'),
        lambda text: text.replace('"', '""'),
    ),
    _Syntax(
        re.compile(r"\s*(<\?xml[^>]*>\s*)?<ANNOTATION_DOCUMENT"),
        (r"<ANNOTATION_VALUE>([^<]*)", r'\b(?:TIER_ID|PARENT_REF|PARTICIPANT)="([^"]*)'),
        html.unescape,
        html.escape,
    ),
    _Syntax(
        re.compile(rf"(\s*;;.*\n)*\s*{_CTM_TIMES}\S+([ \t]+[\d.]+)?[ \t]*$", re.MULTILINE),
        (rf"(?m)^{_CTM_TIMES}(\S+)", r"(?m)^;;(.*)"),
        lambda text: text.replace("_", " "),
        lambda text: text.replace(" ", "_"),
    ),
)


def redact_annotations(text: str, language: str, redaction: Redaction) -> str | None:
    """Returns None for a file in none of these formats."""
    syntax = next((each for each in _SYNTAXES if each.start.match(text)), None)
    if syntax is None:
        return None
    for pattern in syntax.fields:
        pieces, reached = [], 0
        for fields in _runs(text, pattern):
            before = [syntax.unescape(match[1]) for match in fields]
            after = redact_texts(before, language, redaction)
            for match, old, new in zip(fields, before, after, strict=True):
                if new != old:
                    pieces += [text[reached : match.start(1)], syntax.escape(new)]
                    reached = match.end(1)
        text = "".join([*pieces, text[reached:]])
    return text


def _runs(text: str, pattern: str) -> list[list[re.Match[str]]]:
    """Returns the fields that hold text, in runs that a secret may continue through."""
    runs: list[list[re.Match[str]]] = []
    for match in re.finditer(pattern, text):
        if (match[1] or "").strip() and not _NUMBERED.fullmatch(match[1]):
            if not runs or _NEW_RUN.search(text, runs[-1][-1].end(1), match.start(1)):
                runs.append([])
            runs[-1].append(match)
    return runs
