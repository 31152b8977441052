"""The arguments and exit statuses that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from tapemill.cli.options import option

FAILED, USAGE, STOPPED, INTERRUPTED = 1, 2, 3, 130

Inputs = Annotated[
    list[str], typer.Argument(metavar="INPUT...", help="Files, folders or s3:// prefixes.")
]
Output = Annotated[str, option("OUT", "The folder for the tables.", "-o", "--output")]
Out = Annotated[Path, typer.Argument(metavar="OUT", help="The folder that a run wrote.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would be done, and why.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print all of it as JSON.")]
CacheFolder = Annotated[
    str | None, option("DIR", "The stage cache, if not the default one.", "--cache")
]
Config = Annotated[
    str | None,
    option("FILE|PROFILE", "A settings file or profile that sets cache.dir.", "--config"),
]
