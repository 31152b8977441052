"""The commands and their exit statuses. Anything slow to import is imported by the command."""

import atexit
import contextlib
import gc
import os
import signal
import sys
import traceback
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any

import typer

from tapemill.cli import results
from tapemill.cli.arguments import (
    FAILED,
    INTERRUPTED,
    STOPPED,
    USAGE,
    CacheFolder,
    Config,
    DryRun,
    Inputs,
    Out,
    Output,
)
from tapemill.cli.help import Command
from tapemill.cli.options import option, with_run_options
from tapemill.cli.streams import protect_streams
from tapemill.configs.errors import OUT_OF_MEMORY, TapemillError, UsageError, is_out_of_memory
from tapemill.formatting import escape_controls

if TYPE_CHECKING:
    from tapemill.configs.settings import CacheSettings
    from tapemill.flows.parameters import FlowParameters

_STYLE: dict[str, Any] = {
    "add_completion": False,
    "no_args_is_help": True,
    "pretty_exceptions_enable": False,
    "rich_markup_mode": None,
    "context_settings": {"help_option_names": ["-h", "--help"]},
}
app, cache_app = typer.Typer(**_STYLE), typer.Typer(**_STYLE)
app.add_typer(cache_app, name="cache", help="Measure or empty the stage cache.")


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
    """Turn an archive of recordings into Parquet transcripts with Whisper.

    For a few files, `tapemill FILE...` works as `whisper` does: see `tapemill FILE --help`.
    """


@app.command(cls=Command)
@with_run_options
def run(
    inputs: Inputs,
    output: Output,
    dry_run: DryRun = False,
    list_skipped: Annotated[
        bool, typer.Option("--list-skipped", help="Only list what would be skipped, and why.")
    ] = False,
    **options: Any,
) -> None:
    """Transcribe recordings into Parquet tables. What is done already is skipped.

    Each recording keeps the options that it was last run with, so name only those that change.

    The stages are audio, vad, windows, embeddings, speakers, mel, encode, language, decode, align,
    postprocess and export.
    """
    with _stoppable():
        from tapemill.api.archive import run_with_stats
        from tapemill.cli.terminal import Terminal

        with Terminal(progress=not (dry_run or list_skipped), dated=True) as terminal:
            parameters = _prepare(inputs, output, **options)
            if dry_run or list_skipped:
                from tapemill.api.dry_run import print_dry_run, print_skipped

                (print_skipped if list_skipped else print_dry_run)(parameters)
                return
            summary = run_with_stats(parameters, terminal.stats)
        terminal.report(summary)
    raise typer.Exit(FAILED if summary.failures else 0)


@app.command(cls=Command)
@with_run_options
def schedule(
    inputs: Inputs,
    output: Output,
    cron: Annotated[str, option("EXPR", "When to run: '30 2 * * *' is nightly at 2:30.", "--cron")],
    timezone: Annotated[
        str | None,
        option("ZONE", "A time zone such as Europe/Paris. Default: this machine's.", "--timezone"),
    ] = None,
    name: Annotated[str | None, option("NAME", "The name of the deployment.", "--name")] = None,
    **options: Any,
) -> None:
    """Serve `run` as a Prefect deployment, until stopped. Overlapping runs are skipped."""
    from tapemill.api.schedule import schedule
    from tapemill.cli.terminal import Terminal

    with Terminal(progress=False, dated=True), contextlib.suppress(KeyboardInterrupt):
        schedule(_prepare(inputs, output, **options), cron, timezone, name)


@app.command(cls=Command)
@with_run_options
def redo(
    out: Out,
    patterns: Annotated[
        list[str],
        typer.Argument(metavar="PATTERN...", help="Paths, folders or globs, as for --include."),
    ],
    undo: Annotated[
        bool, typer.Option("--undo", help="Drop their kept flags, and do them again.")
    ] = False,
    dry_run: DryRun = False,
    **options: Any,
) -> None:
    """Transcribe some recordings again with other flags.

    Later runs keep those flags for them. All else stays as each was last run.
    """
    from tapemill.cli.editing_commands import run_redo

    with _stoppable():
        summary = run_redo(out, patterns, undo, dry_run, **_as_keywords(**options))
    raise typer.Exit(FAILED if summary and summary.failures else 0)


@app.command(cls=Command)
def correct(
    out: Out,
    path: Annotated[
        str | None,
        typer.Argument(metavar="[PATH", help="A path from the tables, or the recording."),
    ] = None,
    file: Annotated[
        str | None, typer.Argument(metavar="FILE]", help="Its text, as SRT, VTT, TXT, TSV or JSON.")
    ] = None,
    undo: Annotated[
        bool,
        typer.Option(
            "--undo", help="Go back to the model's text, and keep the person's in a file."
        ),
    ] = False,
    cache: CacheFolder = None,
) -> None:
    """Make a person's text the text of a recording.

    With OUT alone, take in every file in OUT/transcripts that has been edited.
    """
    from tapemill.cli.editing_commands import run_correct

    with _stoppable():
        raise typer.Exit(0 if run_correct(out, path, file, undo, cache) else FAILED)


for _command in (results.status, results.check, results.search, results.score, results.report):
    app.command(cls=Command)(_command)


@app.command(cls=Command)
def forget(
    out: Out,
    paths: Annotated[
        list[str],
        typer.Argument(metavar="PATH...", help="Paths as the tables have them, or the files."),
    ],
    undo: Annotated[
        bool, typer.Option("--undo", help="Let later runs transcribe them again.")
    ] = False,
    cache: CacheFolder = None,
) -> None:
    """Remove recordings, and keep later runs off them.

    They go from the tables, the transcripts, the report, the cache and the published copy.
    """
    from tapemill.cli.terminal import Terminal
    from tapemill.commands import forget

    with Terminal(progress=False):
        done = forget.undo(out, paths) if undo else forget.forget(out, paths, cache)
    for path in map(escape_controls, done):
        print(f"The next run transcribes {path} again." if undo else f"Forgot {path}.")


@cache_app.command(cls=Command)
def info(cache: CacheFolder = None, config: Config = None) -> None:
    """Show where the cache is, what it holds, and its limit."""
    from tapemill.cli.printing import print_cache

    print_cache(_cache(config, cache))


@cache_app.command(cls=Command)
def clear(cache: CacheFolder = None, config: Config = None) -> None:
    """Delete all stage results. Tables, kernels and models stay."""
    from rich.filesize import decimal

    from tapemill.commands.cache import clear

    folder = _cache(config, cache).folder
    print(f"Freed {decimal(clear(folder))} in {folder}.")


def _cache(config: str | None, folder: str | None) -> "CacheSettings":
    from tapemill.configs.loading import load_settings

    return load_settings(config, cache=folder).cache


@contextlib.contextmanager
def _stoppable() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        print("Stopped. What is done is kept, and the next run takes the rest.", file=sys.stderr)
        raise typer.Exit(INTERRUPTED) from None


def _prepare(inputs: list[str], output: str, **options: Any) -> "FlowParameters":
    from tapemill.api.archive import prepare

    return prepare(inputs, output, **_as_keywords(**options))


def _as_keywords(
    assignments: list[str] | None, only: list[str] | None, reset: list[str] | None, **options: Any
) -> dict[str, Any]:
    """Turns the shared options into the keywords of `tapemill.run`."""
    from tapemill.configs.loading import parse_assignments

    settings = parse_assignments(assignments or ())
    lists = {"only": only, "reset": reset}
    return options | {"settings": settings} | {k: ",".join(v) for k, v in lists.items() if v}


def _names_files(words: list[str]) -> bool:
    """Says whether this is `tapemill FILE...`. A bare word that is no file counts as a command."""
    commands = typer.main.get_group(app).commands
    if not words or words[0] in (*commands, "-h", "--help", "--version"):
        return False
    return not words[0].isalpha() or os.path.exists(words[0]) or words[0] == "FILE"  # noqa: PTH110


def _transcribe_files(words: list[str]) -> None:
    from tapemill.cli.whisper_flags import parse

    given = parse(words)
    try:
        from tapemill.cli.terminal import Terminal
        from tapemill.cli.whisper_command import transcribe_files

        with Terminal() as terminal:
            sys.exit(0 if transcribe_files(given, terminal.stats) else FAILED)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a service manager's Ctrl-C
    protect_streams()
    # Imports make objects that live to the end, and sweeping them at the exit takes a second.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    execute(sys.argv[1:])


def execute(words: list[str]) -> None:
    """Runs a command line, and exits with its status."""
    try:
        if _names_files(words):
            _transcribe_files(words)
        app(words, prog_name="tapemill")
    except TapemillError as error:
        print(f"Error: {escape_controls(str(error))}", file=sys.stderr)
        sys.exit(USAGE if isinstance(error, UsageError) else STOPPED)
    except Exception as error:  # not 1, which says that only some recordings failed
        if os.environ.get("TAPEMILL_TRACEBACK"):
            traceback.print_exc()
        unforeseen = (
            f"{escape_controls(repr(error))}. What is done is kept. "
            "Set TAPEMILL_TRACEBACK=1 to see where it happened."
        )
        print(f"Error: {OUT_OF_MEMORY if is_out_of_memory(error) else unforeseen}", file=sys.stderr)
        sys.exit(STOPPED)
