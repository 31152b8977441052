"""Gives `run`, `schedule` and `redo` the flags that they share, as Typer's options."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, TypeVar

import typer

from tapemill.configs.flags import TOPICS, Flag

Function = TypeVar("Function", bound=Callable[..., None])


def option(metavar: str, help_text: str, *names: str, topic: str | None = None) -> Any:
    return typer.Option(
        *names, metavar=metavar, help=help_text, show_default=False, rich_help_panel=topic
    )


_KEYWORDS = {"--set": "assignments", "--from": "from_stage", "--until": "until_stage"}


def with_run_options(command: Function) -> Function:
    """Adds the shared options to a command. Typer passes them to its `**options`."""
    signature = inspect.signature(command)
    own = [each for each in signature.parameters.values() if each.kind is not each.VAR_KEYWORD]
    shared = [_parameter(flag, topic) for topic, flags in TOPICS.items() for flag in flags]
    command.__signature__ = signature.replace(parameters=own + shared)  # type: ignore[attr-defined]
    command.__annotations__ = {each.name: each.annotation for each in own + shared}
    return command


def _parameter(flag: Flag, topic: str) -> inspect.Parameter:
    """A flag that is not given stays None."""
    described = option(flag.usage.partition(" ")[2], flag.help, flag.name, topic=topic)
    return inspect.Parameter(
        _KEYWORDS.get(flag.name, flag.keyword),
        inspect.Parameter.KEYWORD_ONLY,
        default=None,
        annotation=Annotated[flag.kind | None, described],
    )
