"""The command line."""

from tapemill.cli.app import main

__all__ = ["main"]
