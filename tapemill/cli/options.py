"""The options that `run`, `schedule` and `redo` share."""

import inspect
from collections.abc import Callable, Mapping
from typing import Annotated, Any, TypeVar

import typer

Function = TypeVar("Function", bound=Callable[..., None])


def option(metavar: str, help_text: str, *names: str, topic: str | None = None) -> Any:
    return typer.Option(
        *names, metavar=metavar, help=help_text, show_default=False, rich_help_panel=topic
    )


_KEYWORDS = {"--set": "assignments", "--from": "from_stage", "--until": "until_stage"}
_TYPES: Mapping[str, Any] = {
    **dict.fromkeys(["--diarize", "--prune", "--confirm"], bool),
    **dict.fromkeys(["--draft-tokens", "--batch-size", "--beam-size", "--threads"], int),
    **dict.fromkeys(
        ["--redact", "--reset", "--set", "--only", "--include", "--exclude"], list[str]
    ),
}
# Each flag with its metavar, and its help text, by topic. A flag that is not given stays None.
_SHARED: Mapping[str, Mapping[str, str]] = {
    "Model and language": {
        "--model NAME|REPO|DIR": "small (the default), tiny, base, turbo, ...",
        "--language CODE[,CODE...]": "One language, or several to detect among.",
        "--task transcribe|translate": "Translation is into English.",
        "--glossary FILE": "Names and terms to spell correctly, one per line.",
        "--prompt TEXT": "Shown to the model before every window.",
        "--beam-size N": "Default: 1, which is greedy.",
    },
    "Speakers and channels": {
        "--diarize": "Find out who speaks when.",
        "--speakers N|MIN-MAX": "How many people speak. Implies --diarize.",
        "--speakers-from DIR": "Take the speakers from RTTM files.",
        "--channels mix|split|N": "Mix them (the default), split them, or use one.",
        "--channel-names A,B": "Speaker name for each channel. Implies split.",
        "--track N|LANGUAGE|all": "One track, or each as a channel. Default: the first audible.",
    },
    "Results": {
        "--formats LIST": (
            "Files to write in OUT/transcripts: any of srt, vtt, txt, tsv, json, rttm, textgrid, "
            "eaf and ctm, with commas between."
        ),
        "--replace FILE": "Spellings, as lines of: wrong -> right",
        "--redact digits[:N]|FILE": (
            "Take out runs of digits, or what a file's regular expressions match. OUT keeps this."
        ),
        "--publish URL|DIR": "Mirror the tables and transcripts to s3://bucket/prefix or a folder.",
    },
    "Which recordings": {
        "--include GLOB": "Select only matching paths. May be repeated.",
        "--exclude GLOB": "Skip matching paths. May be repeated.",
        "--only new|failed|flagged|stale": (
            "Select only these recordings. Flagged ones count as done, so also change a setting or "
            "pass --from."
        ),
        "--manifest FILE": "CSV or Parquet: settings and metadata by path.",
        "--root DIR": "The folder that stored paths are relative to.",
        "--prune": "Remove the rows of files that are gone.",
        "--confirm": "Prune under a folder that is empty, or let `redo` cut a transcript down.",
    },
    "Stages and the cache": {
        "--from STAGE": "Recompute this stage and the stages that depend on it.",
        "--until STAGE": "Run only this stage and the stages that it needs.",
        "--cache DIR": "Where stage results are kept.",
    },
    "Speed and time": {
        "--max-time DURATION": "Stop cleanly within this time, such as 6h.",
        "--threads N": "Default: one for each core.",
        "--batch-size N": "Windows decoded together. Default: 6; more on a GPU.",
        "--engine cpu|mlx": "Default: mlx on Apple silicon, else cpu.",
        "--precision int8|float32|float16": "Default: int8; float16 on a GPU.",
        "--draft auto|always|none|MODEL": "Draft model for speculative decoding.",
        "--draft-tokens N": "Tokens drafted per round. Default: 4.",
        "--dask ADDRESS|local:N": "Run shards on Dask workers.",
    },
    "Other settings": {
        "--config FILE|PROFILE": "A TOML file, or a profile: fast, accurate, speculative or exact.",
        "--set section.key=value": "Any setting. May be repeated.",
        "--reset NAME": (
            "Put a flag or a setting back to its default, as OUT remembers earlier ones. `all` is "
            "every one but --redact. May be repeated."
        ),
    },
}


def with_run_options(command: Function) -> Function:
    """Adds the shared options to a command. Typer passes them to its `**options`."""
    signature = inspect.signature(command)
    own = [each for each in signature.parameters.values() if each.kind is not each.VAR_KEYWORD]
    shared = [
        _parameter(usage, help_text, topic)
        for topic, options in _SHARED.items()
        for usage, help_text in options.items()
    ]
    command.__signature__ = signature.replace(parameters=own + shared)  # type: ignore[attr-defined]
    command.__annotations__ = {each.name: each.annotation for each in own + shared}
    return command


def _parameter(usage: str, help_text: str, topic: str) -> inspect.Parameter:
    flag, _, metavar = usage.partition(" ")
    kind = _TYPES.get(flag, str)
    return inspect.Parameter(
        _KEYWORDS.get(flag, flag.removeprefix("--").replace("-", "_")),
        inspect.Parameter.KEYWORD_ONLY,
        default=None,
        annotation=Annotated[kind | None, option(metavar, help_text, flag, topic=topic)],
    )
