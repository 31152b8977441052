"""Parses the flags of `whisper`, `mlx_whisper` and `vayu`, and WhisperX's for speakers."""

import argparse
from collections.abc import Callable, Sequence
from typing import Any

from tapemill.configs.flags import BY_KEYWORD
from tapemill.configs.other_tools import counterpart
from tapemill.configs.values import FORMATS


def _boolean(text: str) -> bool:
    if text.lower() not in ("true", "false"):
        raise argparse.ArgumentTypeError(f"it takes True or False, not {text!r}")
    return text.lower() == "true"


def _or_none(kind: Callable[[str], float]) -> Callable[[str], float | None]:
    def number(text: str) -> float | None:
        return None if text.lower() == "none" else kind(text)

    return number


_INTEGER, _FLOAT = _or_none(int), _or_none(float)
_IGNORED = "Accepted for compatibility. Warns if it has no effect."

# Name, type and help text.
_FLAGS: tuple[tuple[str, Callable[[str], Any], str], ...] = (
    ("model", str, "A name, a Hub repository or a folder. Default: small."),
    ("output-name", str, "File name without the extension. Default: the input's."),
    ("verbose", _boolean, "Print the text. Default: True."),
    ("task", str, "transcribe or translate."),
    ("language", str, "A code or a name. Default: detected."),
    ("initial-prompt", str, "Shown to the model before every window."),
    ("clip-timestamps", str, "start,end,start,end,... in seconds."),
    ("word-timestamps", _boolean, "Add word times to the JSON and the screen."),
    ("highlight-words", _boolean, "Underline each word as it is said."),
    ("max-line-width", _INTEGER, "Default: 42."),
    ("max-line-count", _INTEGER, "Default: 2."),
    ("max-words-per-line", _INTEGER, "Default: no limit."),
    ("temperature", float, "Temperature of the first attempt. Default: 0."),
    ("temperature-increment-on-fallback", _FLOAT, "Default: 0.2."),
    ("beam-size", _INTEGER, "Default: 1."),
    ("best-of", _INTEGER, "Default: 1."),
    ("patience", _FLOAT, "Beam search patience. Default: 1."),
    ("length-penalty", _FLOAT, "Default: None."),
    ("compression-ratio-threshold", _FLOAT, "Default: 2.4."),
    ("logprob-threshold", _FLOAT, "Default: -1."),
    ("no-speech-threshold", _FLOAT, "Default: 0.6."),
    ("threads", _INTEGER, "Default: one for each core."),
    ("batch-size", int, "Windows decoded together."),
    ("speakers", str, "How many people speak: N or MIN-MAX. Implies --diarize."),
    ("min-speakers", _INTEGER, "Implies --diarize."),
    ("max-speakers", _INTEGER, "Implies --diarize."),
    ("speakers-from", str, "A folder of RTTM files to take the speakers from."),
    *((name, str, BY_KEYWORD[name].help) for name in ("draft", "engine", "precision", "config")),
    *((name, str, "As for `tapemill run`.") for name in ("glossary", "replace", "redact", "cache")),
    ("condition-on-previous-text", _boolean, _IGNORED),
    ("carry-initial-prompt", _boolean, _IGNORED),
    ("fp16", _boolean, _IGNORED),
    ("hallucination-silence-threshold", _FLOAT, _IGNORED),
    *(
        (name, str, _IGNORED)
        for name in ("suppress-tokens", "prepend-punctuations", "append-punctuations")
    ),
    ("device", str, _IGNORED),
    ("model-dir", str, _IGNORED),
)


def parse(words: Sequence[str]) -> dict[str, Any]:
    """Returns the arguments by name. A flag that was not given is absent, except `output_dir`."""
    parser, hyphenated = make_parser(), [_hyphenated(word) for word in words]
    given, unknown = parser.parse_known_intermixed_args(hyphenated)
    for word in unknown:
        if word.startswith("--") and (advice := counterpart(word)):
            parser.exit(2, f"Error: There is no option {word.partition('=')[0]}. {advice}\n")
    if unknown:
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    return vars(given)


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "tapemill",
        usage="tapemill FILE... [options]",
        description="Transcribe files as `whisper` does. Flags take underscores or hyphens.",
        argument_default=argparse.SUPPRESS,
    )
    parser.add_argument(
        "files", nargs="+", metavar="FILE", help="A recording, or - for standard input."
    )
    parser.add_argument("-o", "--output-dir", default=".", help="Default: the current folder.")
    parser.add_argument("-f", "--output-format", choices=(*FORMATS, "all"), help="Default: all.")
    parser.add_argument("--strict", action="store_true", help="Stop at the first failed file.")
    parser.add_argument("--diarize", action="store_true", help="Find out who speaks when.")
    parser.add_argument("--set", action="append", metavar="section.key=value", help="Any setting.")
    for name, kind, help_text in _FLAGS:
        value = "True|False" if kind is _boolean else "VALUE"
        parser.add_argument(f"--{name}", type=kind, metavar=value, help=help_text)
    return parser


def _hyphenated(word: str) -> str:
    name, equals, value = word.partition("=")
    return name.replace("_", "-") + equals + value if word.startswith("--") else word
