"""The options that `run` and `schedule` share."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import typer

Command = TypeVar("Command", bound=Callable[..., None])


def option(metavar: str, help_text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=help_text, show_default=False)


# Keyword, flag, type, value and explanation. A flag that is not given stays None.
_SHARED: tuple[tuple[str, str, Any, str, str], ...] = (
    ("model", "--model", str, "NAME|REPO|DIR", "small (the default), tiny, base, turbo, ..."),
    ("language", "--language", str, "CODE[,CODE...]", "One is used; several limit detection."),
    ("task", "--task", str, "transcribe|translate", "Translation is into English."),
    ("glossary", "--glossary", str, "FILE", "Names and terms, one on each line."),
    ("replace", "--replace", str, "FILE", "Corrections, as lines of: wrong -> right"),
    ("formats", "--formats", str, "srt,vtt,txt,tsv,json", "Files to write in OUT/transcripts."),
    ("prompt", "--prompt", str, "TEXT", "Shown to the model before every window."),
    ("manifest", "--manifest", str, "FILE", "CSV or Parquet: settings and metadata by path."),
    ("channels", "--channels", str, "mix|split|N", "Default: mix."),
    ("channel_names", "--channel-names", str, "A,B", "The speakers; this implies split."),
    ("track", "--track", str, "N|LANGUAGE", "The audio track. Default: the first live one."),
    ("draft", "--draft", str, "auto|always|none|MODEL", "A smaller model that proposes tokens."),
    ("draft_tokens", "--draft-tokens", int, "N", "Proposed at a time. Default: 4."),
    ("batch_size", "--batch-size", int, "N", "Windows in a decoder step. Default: 6."),
    ("beam_size", "--beam-size", int, "N", "Default: 1, which is greedy."),
    ("engine", "--engine", str, "cpu|mlx", "Default: mlx on Apple silicon, else cpu."),
    ("precision", "--precision", str, "int8|float32|float16", "Default: int8; float16 on a GPU."),
    ("threads", "--threads", int, "N", "Default: one for each core."),
    ("config", "--config", str, "FILE|PROFILE", "TOML, or fast, accurate, speculative, exact."),
    ("assignments", "--set", list[str], "section.key=value", "Any setting. May be repeated."),
    ("cache", "--cache", str, "DIR", "Where stage results are kept."),
    ("from_stage", "--from", str, "STAGE", "Recompute this stage and the later ones."),
    ("until_stage", "--until", str, "STAGE", "Stop after this stage."),
    ("only", "--only", list[str], "new|failed|flagged|stale", "Work on these alone."),
    ("include", "--include", list[str], "GLOB", "Take only such paths. May be repeated."),
    ("exclude", "--exclude", list[str], "GLOB", "Leave such paths out. May be repeated."),
    ("root", "--root", str, "DIR", "The folder that paths are named from."),
    ("prune", "--prune", bool, "", "Remove the rows of files that are gone."),
    ("max_time", "--max-time", str, "DURATION", "Stop in good order after, say, 6h."),
    ("dask", "--dask", str, "ADDRESS|local:N", "Run shards on Dask workers."),
)


def with_run_options(command: Command) -> Command:
    """Typer then passes them to the command's `**options`."""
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
