"""Turns what users type for a setting into its value. A ValueError says what is allowed."""

import re
from typing import Any, Literal, NamedTuple, get_args

from tapemill.configs.languages import language_code

Format = Literal["srt", "vtt", "txt", "tsv", "json", "rttm", "textgrid", "eaf", "ctm", "docx"]
FORMATS: tuple[Format, ...] = get_args(Format)
WHISPER_FORMATS: tuple[Format, ...] = ("srt", "vtt", "txt", "tsv", "json")
READABLE: tuple[Format, ...] = (*WHISPER_FORMATS, "docx")  # by `correct`
WITH_SPEAKERS: tuple[Format, ...] = (*WHISPER_FORMATS, "rttm")  # `all`, where they are asked for
MOST_SPEAKERS = 1000
LEAST_SHARE = 0.25

_UNITS = {"": 1, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400}


class SpeakerCount(NamedTuple):
    fewest: int
    most: int


class Tolerance(NamedTuple):
    """How many failed recordings are tolerated: a number, or a share of all."""

    amount: float
    is_percent: bool

    @classmethod
    def parse(cls, text: str) -> "Tolerance":
        match = re.fullmatch(r"([0-9]{1,9})|([0-9]{0,3}[.,]?[0-9]+) ?%", text.strip())
        if not match or float((match[2] or "0").replace(",", ".")) > 100:
            raise ValueError("it takes a whole number, or a share such as 2%")
        return cls(float((match[1] or match[2]).replace(",", ".")), not match[1])

    def allows(self, failed: int, total: int) -> bool:
        return 100 * failed <= self.amount * total if self.is_percent else failed <= self.amount


def as_list(value: Any) -> Any:
    """Splits text at commas, semicolons and bars. Any other single value becomes a list of one."""
    if isinstance(value, str):
        return [part.strip() for part in re.split("[,;|]", value) if part.strip()]
    return one_or_more(value)


def one_or_more(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def languages(value: Any) -> Any:
    names = [] if value is None or str(value).lower() == "auto" else as_list(value)
    return sorted({language_code(str(name)) for name in names})


def formats(value: Any, everything: tuple[Format, ...] = WHISPER_FORMATS) -> Any:
    """Parses a list of formats, in which `all` stands for `everything`."""
    names = [] if off(value) is None else [str(each).lower().lstrip(".") for each in as_list(value)]
    expanded = (each for name in names for each in (everything if name == "all" else [name]))
    return [name for name in dict.fromkeys(expanded) if name != "parquet"]


def speaker_count(value: Any) -> Any:
    """Parses 2, 2-5, `2 to 5`, or a range with an open end such as 2- or -5."""
    if auto(off(value)) is None:
        return None
    ends = value if isinstance(value, list | tuple) else [value, value]
    text = value if isinstance(value, str) else "-".join(map(str, ends))
    ends = [end.strip() for end in re.split(r"[-\u2010-\u2015\u2212]|to|\.\.", text.lower())]
    fewest, most = _integer(ends[0] or 1), _integer(ends[-1] or MOST_SPEAKERS)
    if not (any(ends) and len(ends) <= 2 and fewest and most and fewest <= most <= MOST_SPEAKERS):
        raise ValueError(
            f"it takes a number from 1 to {MOST_SPEAKERS}, or a range such as 2-5. In a "
            "spreadsheet, which makes a date of that, write `2 to 5`"
        )
    return SpeakerCount(fewest, most)


def share(value: Any) -> Any:
    """Parses `auto`, `none`, or the share of frames to keep, as 0.6 or 60%. All is `none`."""
    if off(value) is None or auto(value) is None:
        return "none" if off(value) is None else "auto"
    if number := re.fullmatch(r"(\d*[.,]?\d+)\s*(%?)", str(value).strip()):
        kept = float(number[1].replace(",", ".")) / (100 if number[2] else 1)
        if LEAST_SHARE <= kept <= 1:
            return "none" if kept == 1 else kept
    raise ValueError(
        f"it takes auto, none, or the share of frames to keep, from {LEAST_SHARE} to 1"
    )


def template(value: str) -> str:
    """Checks a template for `export.name`: it must give each file its own relative path."""
    rest = re.sub(r"\{(path|stem|language|format)\}", "x", value)
    unique = "{format}" in value and ("{path}" in value or "{stem}" in value)
    if not unique or re.search(r"[{}\x00]", rest) or {"", ".", ".."} & set(rest.split("/")):
        raise ValueError(
            "it must stay inside `transcripts`, and contain {format} and either {path} or {stem}. "
            "{language} is optional, as in {stem}.{language}.{format}"
        )
    return value


def clips(value: Any) -> Any:
    """Parses start,end,start,end in seconds. A last start without an end runs to the end."""
    try:
        times = [float(each) for each in as_list(value)]
    except (TypeError, ValueError):
        times = [-1]
    if times != sorted(times) or min(times, default=0) < 0:
        raise ValueError("it takes increasing times in seconds, as start,end,start,end")
    return [] if times == [0] else times


def odd(value: int) -> int:
    if value % 2 == 0:
        raise ValueError(f"it must be odd; the nearest is {value + 1}")
    return value


def auto(value: Any) -> Any:
    """Returns None for `auto`, which leaves the choice to tapemill."""
    return None if str(value).lower() == "auto" else value


def off(value: Any) -> Any:
    """Turns false, "none" and "off" into None, as TOML has no null."""
    return None if value is False or str(value).lower() in ("none", "off") else value


def _integer(value: Any) -> int | None:
    """Parses a small whole number, which a spreadsheet may have written as 1.0, or returns None."""
    match = re.fullmatch(r"([0-9]{1,4})([.,]0+)?", str(value).strip())
    return int(match[1]) if match else None


def track(value: Any) -> Any:
    if value is None or _integer(value) is not None:
        return _integer(value)
    if str(value).lower() == "all":
        return "all"
    try:
        return language_code(str(value))
    except ValueError:
        raise ValueError("it takes a number from 0, a language such as en, or all") from None


def channels(value: Any) -> Any:
    if _integer(value) is None and str(value).lower() not in ("mix", "split"):
        raise ValueError("it takes mix, split, or a channel's number from 0")
    return str(value).lower() if _integer(value) is None else _integer(value)


def seconds(value: Any) -> Any:
    if off(value) is None:
        return None
    text, part = str(value).lower().replace(" ", ""), r"([0-9]{1,9}(?:\.[0-9]+)?)(sec|min|[smhd]|$)"
    if clock := re.fullmatch(r"([0-9]+):([0-5][0-9]):([0-5][0-9])", text):
        text = "{}h{}m{}s".format(*clock.groups())
    if not re.fullmatch(f"(?:{part})+", text) or re.search("[a-z][0-9.]+$", text):
        raise ValueError("it takes a duration such as 90s, 45m, 6h or 1h30m")
    return sum(float(number) * _UNITS[unit] for number, unit in re.findall(part, text))


def destination(value: Any) -> Any:
    if re.match(r"s3:(?!//)", str(value), re.IGNORECASE):
        raise ValueError("an address in S3 starts with s3://")
    return off(value)


def cluster(value: Any) -> Any:
    pattern = r"local:[1-9][0-9]{0,2}|(?!local:)(\w+://)?[^/\s]+:[0-9]{1,5}/?"
    if off(value) is not None and not re.fullmatch(pattern, str(value)):
        raise ValueError("it takes local:N, or a scheduler's address such as tcp://host:8786")
    return off(value)
