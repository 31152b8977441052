"""The options that `run` and `schedule` share."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import typer

Command = TypeVar("Command", bound=Callable[..., None])


def option(metavar: str, help_text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help_text, show_default=False)


# Keyword, flag, type, metavar and help text. A flag that is not given stays None.
_SHARED: tuple[tuple[str, str, Any, str, str], ...] = (
    ("model", "--model", str, "NAME|REPO|DIR", "small (the default), tiny, base, turbo, ..."),
    ("language", "--language", str, "CODE[,CODE...]", "One language, or several to detect among."),
    ("task", "--task", str, "transcribe|translate", "Translation is into English."),
    ("glossary", "--glossary", str, "FILE", "Names and terms to spell correctly, one per line."),
    ("replace", "--replace", str, "FILE", "Spellings, as lines of: wrong -> right"),
    (
        "redact",
        "--redact",
        list[str],
        "digits[:N]|FILE",
        "Take out runs of digits, or what a file's regular expressions match. OUT keeps this.",
    ),
    (
        "formats",
        "--formats",
        str,
        "srt,vtt,txt,tsv,json,rttm",
        "Files to write in OUT/transcripts.",
    ),
    ("prompt", "--prompt", str, "TEXT", "Shown to the model before every window."),
    ("manifest", "--manifest", str, "FILE", "CSV or Parquet: settings and metadata by path."),
    (
        "channels",
        "--channels",
        str,
        "mix|split|N",
        "Mix them (the default), split them, or use one.",
    ),
    (
        "channel_names",
        "--channel-names",
        str,
        "A,B",
        "Speaker name for each channel. Implies split.",
    ),
    ("diarize", "--diarize", bool, "", "Find out who speaks when."),
    ("speakers", "--speakers", str, "N|MIN-MAX", "How many people speak. Implies --diarize."),
    ("speakers_from", "--speakers-from", str, "DIR", "Take the speakers from RTTM files."),
    (
        "track",
        "--track",
        str,
        "N|LANGUAGE|all",
        "Audio track, or each as a channel. Default: the first audible one.",
    ),
    ("draft", "--draft", str, "auto|always|none|MODEL", "Draft model for speculative decoding."),
    ("draft_tokens", "--draft-tokens", int, "N", "Tokens drafted per round. Default: 4."),
    (
        "batch_size",
        "--batch-size",
        int,
        "N",
        "Windows decoded together. Default: 6; more on a GPU.",
    ),
    ("beam_size", "--beam-size", int, "N", "Default: 1, which is greedy."),
    ("engine", "--engine", str, "cpu|mlx", "Default: mlx on Apple silicon, else cpu."),
    ("precision", "--precision", str, "int8|float32|float16", "Default: int8; float16 on a GPU."),
    ("threads", "--threads", int, "N", "Default: one for each core."),
    (
        "config",
        "--config",
        str,
        "FILE|PROFILE",
        "A TOML file, or a profile: fast, accurate, speculative or exact.",
    ),
    ("assignments", "--set", list[str], "section.key=value", "Any setting. May be repeated."),
    ("cache", "--cache", str, "DIR", "Where stage results are kept."),
    (
        "from_stage",
        "--from",
        str,
        "STAGE",
        "Recompute this stage and the stages that depend on it.",
    ),
    ("until_stage", "--until", str, "STAGE", "Run only this stage and the stages that it needs."),
    (
        "only",
        "--only",
        list[str],
        "new|failed|flagged|stale",
        "Select only these recordings. Flagged ones count as done, so also change a setting or "
        "pass --from.",
    ),
    ("include", "--include", list[str], "GLOB", "Select only matching paths. May be repeated."),
    ("exclude", "--exclude", list[str], "GLOB", "Skip matching paths. May be repeated."),
    ("root", "--root", str, "DIR", "The folder that stored paths are relative to."),
    ("prune", "--prune", bool, "", "Remove the rows of files that are gone."),
    ("max_time", "--max-time", str, "DURATION", "Stop cleanly within this time, such as 6h."),
    ("dask", "--dask", str, "ADDRESS|local:N", "Run shards on Dask workers."),
)


def with_run_options(command: Command) -> Command:
    """Adds the shared options to a command. Typer passes them to its `**options`."""
    signature = inspect.signature(command)
    own = [each for each in signature.parameters.values() if each.kind is not each.VAR_KEYWORD]
    shared = [
        inspect.Parameter(
            keyword,
            inspect.Parameter.KEYWORD_ONLY,
            default=None,
            annotation=Annotated[kind | None, option(value, help_text, flag)],
        )
        for keyword, flag, kind, value, help_text in _SHARED
    ]
    command.__signature__ = signature.replace(parameters=own + shared)  # type: ignore[attr-defined]
    command.__annotations__ = {each.name: each.annotation for each in own + shared}
    return command
