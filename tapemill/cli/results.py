"""The commands that read an output folder. Anything slow to import is imported by the command."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer

from tapemill.cli.arguments import FAILED, AsJson, Out
from tapemill.cli.options import option
from tapemill.configs.errors import UsageError
from tapemill.formatting import escape_controls

Value = TypeVar("Value")


def status(
    out: Out,
    as_json: AsJson = False,
) -> None:
    """Show what is done, failed and flagged, and the last runs."""
    from tapemill.cli.printing import print_status

    print_status(out, as_json)


def check(
    out: Out,
    max_age: Annotated[
        str | None, option("DURATION", "Require a good run within this time, as 26h.", "--max-age")
    ] = None,
    max_failed: Annotated[
        str, option("N|P%", "Tolerate this many failed recordings. Default: 0.", "--max-failed")
    ] = "0",
) -> None:
    """Check an output folder, for a monitor.

    It exits with 1 for damage, a failed recording, work that a command left unfinished, a run that
    could not start, or one that is overdue.
    """
    from tapemill.commands.check import problems
    from tapemill.configs.values import Tolerance, seconds

    age = _parsed("--max-age", max_age, seconds)
    found = problems(out, age, _parsed("--max-failed", max_failed, Tolerance.parse))
    print(*map(escape_controls, found or ["All is well."]), sep="\n")
    raise typer.Exit(FAILED if found else 0)


def _parsed(flag: str, text: Any, parse: Callable[[Any], Value]) -> Value:
    try:
        return parse(text)
    except ValueError as error:
        raise UsageError(f"{flag} cannot be {text!r}: {error}.") from error


def search(
    out: Out,
    phrase: Annotated[
        list[str] | None,
        typer.Argument(metavar="[PHRASE]", help="Words. One that ends in * is a prefix: 'lobst*'."),
    ] = None,
    about: Annotated[
        str | None, option("TEXT", "Find passages by meaning. OUT needs --passages.", "--about")
    ] = None,
    top: Annotated[
        int | None, option("N", "How many passages --about gives. Default: 10.", "--top")
    ] = None,
    include: Annotated[
        list[str] | None, option("GLOB", "Search only matching paths.", "--path", "--include")
    ] = None,
    exclude: Annotated[
        list[str] | None, option("GLOB", "Skip matching paths.", "--exclude")
    ] = None,
    speaker: Annotated[
        list[str] | None, option("NAME", "Search only this speaker's words.", "--speaker")
    ] = None,
    metadata: Annotated[
        list[str] | None,
        option("KEY=VALUE", "Search only where the manifest has this value.", "--metadata"),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Find a phrase, or passages on a subject.

    It prints the path, time, speaker and context of each hit. Case, punctuation and most accents
    are ignored. Each filter may be repeated.
    """
    from tapemill.cli.hits import print_hits
    from tapemill.commands.search import Filters, parse_metadata, search

    filters = Filters(include or (), exclude or (), speaker or (), parse_metadata(metadata or ()))
    if (about is None) == (not phrase):
        raise UsageError("Give either a phrase, or --about 'TEXT' with the text in quotes.")
    if top is not None and (about is None or top < 1):
        raise UsageError("--top takes a number from 1 on, and goes with --about.")
    if about is None:
        hits = search(out, " ".join(phrase or ()), filters, with_ends=as_json)
    else:
        from tapemill.commands.search_about import search_about

        hits = iter(search_about(out, about, filters, top or 10, _warn))
    print_hits(hits, as_json, any(vars(filters).values()))


def _warn(text: str) -> None:
    print(text, file=sys.stderr)


def score(
    outs: Annotated[
        list[Path],
        typer.Argument(metavar="OUT...", help="Output folders. Each is compared with the first."),
    ],
    references: Annotated[
        Path | None,
        option(
            "DIR",
            "TXT, SRT or VTT files, named as the recordings are; or an output folder, for its "
            "corrections. Default: the corrections in OUT.",
            "--references",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Measure error rates against reference transcripts."""
    from tapemill.cli.scores import print_scores
    from tapemill.commands.score import score

    print_scores(score(outs, references), as_json)


def report(out: Out) -> None:
    """Write pages to read, hear and check the results in a browser."""
    from tapemill.formatting import pluralise
    from tapemill.store.report import write_report

    written = pluralise(write_report(out), "recording")
    print(
        escape_controls(f"Open {out / 'report' / 'index.html'}. Pages were written for {written}.")
    )
