"""Lays out a command's help by topic, and answers another tool's option with its counterpart."""

from collections import defaultdict
from typing import Any

from typer.core import TyperArgument, TyperCommand

from tapemill.configs.other_tools import counterpart


class Command(TyperCommand):
    """Each argument is shown as its metavar is written. An option's topic is its help panel."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = [each for each in self.params if isinstance(each, TyperArgument)]
        return ["[OPTIONS]", *(str(each.metavar) for each in arguments)]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        topics: dict[str, list[tuple[str, str]]] = defaultdict(list)
        for each in self.get_params(ctx):
            if isinstance(each, TyperArgument):
                topics["Arguments"].append((str(each.metavar).strip("[]"), each.help or ""))
            elif record := each.get_help_record(ctx):
                topics[getattr(each, "rich_help_panel", None) or "Options"].append(record)
        for topic in sorted(topics, key=lambda name: name not in ("Arguments", "Options")):
            with formatter.section(topic):
                formatter.write_dl(topics[topic])

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except Exception as error:  # Typer does not export the class of this error
            name = getattr(error, "option_name", "")
            if hasattr(error, "possibilities") and (advice := counterpart(name)):
                ctx.fail(f"There is no option {name}. {advice}")
            raise
