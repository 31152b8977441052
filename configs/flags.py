"""Declares each flag of `run`, `schedule` and `redo` once: for the command line and for Python."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class Flag(NamedTuple):
    usage: str  # its name, and what stands for its value in the help
    setting: str | None
    help: str
    kind: Any = str

    @property
    def name(self) -> str:
        return self.usage.partition(" ")[0]

    @property
    def keyword(self) -> str:
        return self.name.removeprefix("--").replace("-", "_")


TOPICS: Mapping[str, tuple[Flag, ...]] = {
    "Model and language": (
        Flag("--model NAME|REPO|DIR", "model.name", "small (the default), turbo, parakeet, ..."),
        Flag(
            "--language CODE[,CODE...]",
            "decode.language",
            "One language, or several to detect among.",
        ),
        Flag("--task transcribe|translate", "decode.task", "Translation is into English."),
        Flag(
            "--glossary FILE",
            "decode.glossary",
            "Names and terms to spell correctly, one per line.",
        ),
        Flag("--prompt TEXT", "decode.prompt", "Shown to the model before every window."),
        Flag("--beam-size N", "decode.beam_size", "Default: 1, which is greedy.", int),
    ),
    "Speakers and channels": (
        Flag("--diarize", "speakers.enabled", "Find out who speaks when.", bool),
        Flag("--speakers N|MIN-MAX", "speakers.count", "How many people speak. Implies --diarize."),
        Flag("--speakers-from DIR", "speakers.rttm_dir", "Take the speakers from RTTM files."),
        Flag(
            "--channels mix|split|N",
            "audio.channels",
            "Mix them (the default), split them, or use one.",
        ),
        Flag(
            "--channel-names A,B",
            "audio.channel_names",
            "Speaker name for each channel. Implies split.",
        ),
        Flag(
            "--track N|LANGUAGE|all",
            "audio.track",
            "One track, or each as a channel. Default: the first audible.",
        ),
    ),
    "Results": (
        Flag(
            "--formats LIST",
            "export.formats",
            "Files to write in OUT/transcripts: any of srt, vtt, txt, docx, tsv, json, rttm, "
            "textgrid, eaf and ctm, with commas between.",
        ),
        Flag("--replace FILE", "export.replace", "Spellings, as lines of: wrong -> right"),
        Flag(
            "--redact digits[:N]|FILE",
            "export.redact",
            "Take out runs of digits, or what a file's regular expressions match. OUT keeps this.",
            list[str],
        ),
        Flag("--passages", "passages.enabled", "Embed passages, for `search --about`.", bool),
        Flag(
            "--publish URL|DIR",
            "run.publish",
            "Mirror the tables and transcripts to s3://bucket/prefix or a folder.",
        ),
    ),
    "Which recordings": (
        Flag(
            "--include GLOB",
            "run.include",
            "Select only matching paths. May be repeated.",
            list[str],
        ),
        Flag("--exclude GLOB", "run.exclude", "Skip matching paths. May be repeated.", list[str]),
        Flag(
            "--only new|failed|flagged|stale",
            "run.only",
            "Select only these recordings. Flagged ones count as done, so also change a setting "
            "or pass --from.",
            list[str],
        ),
        Flag("--manifest FILE", "run.manifest", "CSV or Parquet: settings and metadata by path."),
        Flag("--root DIR", "run.root", "The folder that stored paths are relative to."),
        Flag("--prune", "run.prune", "Remove the rows of files that are gone.", bool),
        Flag(
            "--confirm",
            "run.confirm",
            "Prune under a folder that is empty, or let `redo` cut a transcript down.",
            bool,
        ),
    ),
    "Stages and the cache": (
        Flag("--from STAGE", None, "Recompute this stage and the stages that depend on it."),
        Flag("--until STAGE", None, "Run only this stage and the stages that it needs."),
        Flag("--cache DIR", "cache.dir", "Where stage results are kept."),
    ),
    "Speed and time": (
        Flag("--max-time DURATION", "run.max_time", "Stop cleanly within this time, such as 6h."),
        Flag("--threads N", "engine.threads", "Default: one for each core.", int),
        Flag(
            "--batch-size N",
            "decode.batch_size",
            "Windows decoded together. Default: 6; more on a GPU.",
            int,
        ),
        Flag("--engine cpu|mlx", "engine.name", "Default: mlx on a GPU, else cpu."),
        Flag(
            "--precision int8|float32|float16",
            "engine.precision",
            "Default: int8; float16 on a GPU.",
        ),
        Flag(
            "--draft auto|always|none|MODEL", "model.draft", "Draft model for speculative decoding."
        ),
        Flag(
            "--draft-tokens N", "decode.draft_tokens", "Tokens drafted per round. Default: 4.", int
        ),
        Flag("--dask ADDRESS|local:N", "run.dask", "Run shards on Dask workers."),
    ),
    "Other settings": (
        Flag(
            "--config FILE|PROFILE",
            None,
            "A TOML file, or a profile: fast, accurate, speculative or exact.",
        ),
        Flag("--set section.key=value", None, "Any setting. May be repeated.", list[str]),
        Flag(
            "--reset NAME",
            "run.reset",
            "Put a flag or a setting back to its default, as OUT remembers earlier ones. `all` is"
            " every one but --redact. May be repeated.",
            list[str],
        ),
    ),
}
BY_KEYWORD = {flag.keyword: flag for flags in TOPICS.values() for flag in flags}
# The setting that each flag gives, by the flag's name as a Python keyword.
FLAGS = {keyword: flag.setting for keyword, flag in BY_KEYWORD.items() if flag.setting}
