"""The commands and their exit statuses. Anything slow to import is imported by the command."""

import signal
import sys
from typing import Annotated, Any

import typer

from tapemill.configs.errors import TapemillError, UsageError

FAILED, USAGE, STOPPED, INTERRUPTED = 1, 2, 3, 130

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _option(metavar: str, explanation: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=explanation, show_default=False)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"tapemill {version('tapemill')}")
        raise typer.Exit


@app.callback()
def _tapemill(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """Turn an archive of recordings into Parquet transcripts with Whisper."""


@app.command()
def run(
    inputs: Annotated[list[str], typer.Argument(metavar="INPUT...", help="Files or folders.")],
    output: Annotated[str, _option("OUT", "The folder for the tables.", "-o", "--output")],
    model: Annotated[
        str | None,
        _option("NAME|REPO|DIR", "small (the default), tiny, base, turbo, ...", "--model"),
    ] = None,
    language: Annotated[
        str | None, _option("CODE[,CODE...]", "One is used; several limit detection.")
    ] = None,
    batch_size: Annotated[
        int | None, _option("N", "Windows in a decoder step. Default: 8.")
    ] = None,
    draft: Annotated[
        str | None, _option("auto|always|none|MODEL", "A smaller model that proposes tokens.")
    ] = None,
    draft_tokens: Annotated[int | None, _option("N", "Proposed at a time. Default: 4.")] = None,
    beam_size: Annotated[int | None, _option("N", "Default: 1, which is greedy.")] = None,
    task: Annotated[
        str | None, _option("transcribe|translate", "Translation is into English.")
    ] = None,
    prompt: Annotated[
        str | None, _option("TEXT", "Shown to the model before every window.")
    ] = None,
    engine: Annotated[
        str | None, _option("cpu|mlx", "Default: mlx on Apple silicon, else cpu.")
    ] = None,
    precision: Annotated[
        str | None, _option("int8|float32|float16", "Default: int8 on cpu, float16 on a GPU.")
    ] = None,
    threads: Annotated[int | None, _option("N", "Default: one for each core.")] = None,
    config: Annotated[str | None, _option("FILE|PROFILE", "Settings in TOML.")] = None,
    assignments: Annotated[
        list[str] | None, _option("section.key=value", "Any setting. May be repeated.", "--set")
    ] = None,
    cache: Annotated[str | None, _option("DIR", "Where stage results are kept.")] = None,
    from_stage: Annotated[
        str | None, _option("STAGE", "Recompute this stage and the later ones.", "--from")
    ] = None,
    until_stage: Annotated[
        str | None, _option("STAGE", "Stop after this stage.", "--until")
    ] = None,
    root: Annotated[str | None, _option("DIR", "The folder that paths are named from.")] = None,
) -> None:
    """Transcribe recordings into Parquet tables. What is done already is skipped.

    The stages are audio, vad, windows, mel, encode, decode, align and export.
    """
    try:
        from tapemill.api.archive import run_watched
        from tapemill.cli.terminal import Terminal
        from tapemill.configs.loading import load_settings, parse_assignments

        settings = load_settings(
            config,
            parse_assignments(assignments or ()),
            model=model,
            language=language,
            batch_size=batch_size,
            draft=draft,
            draft_tokens=draft_tokens,
            beam_size=beam_size,
            task=task,
            prompt=prompt,
            engine=engine,
            precision=precision,
            threads=threads,
            cache=cache,
        )
        with Terminal() as terminal:
            summary = run_watched(
                inputs, output, settings, from_stage, until_stage, root, terminal.tally
            )
        terminal.report(summary, output)
    except KeyboardInterrupt:
        print(
            "Stopped. What is done is kept; the same command goes on from there.", file=sys.stderr
        )
        raise typer.Exit(INTERRUPTED) from None
    raise typer.Exit(FAILED if summary.failures else 0)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a service manager's Ctrl-C
    try:
        app(prog_name="tapemill")
    except TapemillError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(USAGE if isinstance(error, UsageError) else STOPPED)
