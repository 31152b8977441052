"""Lists the public surface, a line for each name. At a release, its output becomes surface.txt."""

import dataclasses
import inspect
import re
import typing
from pathlib import Path

import typer

import tapemill
from tapemill.api import keywords
from tapemill.api.transcription import TranscriptionResult
from tapemill.cli import whisper_flags
from tapemill.cli.app import app
from tapemill.commands import status
from tapemill.configs.flags import FLAGS
from tapemill.configs.loading import FIELDS, PROFILES
from tapemill.formats.result import ResultSegment, ResultWord
from tapemill.store.tables.schemas import TABLES


def commands(command, name):
    for parameter in command.params:
        for flag in parameter.opts:
            if flag.startswith("-"):
                yield f"flag {name} {flag}"
    for word, below in getattr(command, "commands", {}).items():
        yield f"command {name} {word}"
        yield from commands(below, f"{name} {word}")


def choices(annotation):
    if typing.get_origin(annotation) is typing.Literal:
        return list(typing.get_args(annotation))
    return [choice for inner in typing.get_args(annotation) for choice in choices(inner)]


def arguments(name, function):
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.kind is not parameter.VAR_KEYWORD:
            place = "keyword" if parameter.kind is parameter.KEYWORD_ONLY else position
            need = "required" if parameter.default is parameter.empty else "optional"
            yield f"argument {name} {parameter.name} {place} {need}"


def attributes(name, kind):
    properties = [key for key, value in vars(kind).items() if isinstance(value, property)]
    for attribute in [*(field.name for field in dataclasses.fields(kind)), *properties]:
        yield f"attribute {name}.{attribute}"


def surface():
    yield from commands(typer.main.get_group(app), "tapemill")
    for action in whisper_flags.make_parser()._actions:
        yield from (f"flag tapemill FILE {flag}" for flag in action.option_strings)

    for key, field in FIELDS.items():
        yield f"setting {key}"
        yield from (f"choice {key} {choice}" for choice in choices(field.annotation))
    yield from (f"profile {path.stem}" for path in PROFILES.glob("*.toml"))

    for table in TABLES:
        yield from (f"column {table.name}.{field.name} {field.type}" for field in table.schema)
    for name, kind in {
        "Status": status.FolderStatus,
        "Failed": status.FailedRecording,
        "Flagged": status.FlaggedRecording,
        "PastRun": status.PastRun,
    }.items():
        yield from attributes(f"status --json {name}", kind)

    for name in tapemill.__all__:
        yield f"name tapemill.{name}"
        for base in getattr(getattr(tapemill, name), "__mro__", ())[1:-1]:
            yield f"base tapemill.{name} {base.__name__}"
    yield from arguments("run", tapemill.run)
    yield from arguments("transcribe", tapemill.transcribe)
    yield from arguments("transcribe_archive", tapemill.flows.transcribe_archive.fn)
    yield from (f"keyword {keyword} {key}" for keyword, key in FLAGS.items())
    yield from (f"keyword transcribe {keyword}" for keyword in keywords.KEYWORDS)
    summary = typing.get_type_hints(tapemill.Summary)
    yield from attributes("Summary", tapemill.Summary)
    yield from attributes("Summary.stages", typing.get_args(summary["stages"])[0])
    yield from attributes("Summary.decoding", summary["decoding"])
    for name, kind in {
        "result": TranscriptionResult,
        "segment": ResultSegment,
        "word": ResultWord,
    }.items():
        yield from (f"key {name} {key}" for key in kind.__annotations__)


def shown(lines, root):
    """Returns the lines whose names are in the manual, as only those are promised."""
    manual = " ".join(page.read_text() for page in [root / "README.md", *root.glob("docs/**/*.md")])
    words = {word.lstrip("-").replace("-", "_") for word in re.findall(r"[\w-]+", manual)}

    def name(kind, *rest):
        is_own = rest[0] != "transcribe"
        place = {"column": 0, "argument": 1, "keyword": 0 if is_own else 1}.get(kind, -1)
        return rest[place].rpartition(".")[2].lstrip("-").replace("-", "_")

    return sorted({line for line in lines if name(*line.split()) in words})


if __name__ == "__main__":
    print(*shown(surface(), Path(__file__).parents[2]), sep="\n")
