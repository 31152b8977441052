"""Remembers what commands named for each input, so that new recordings there take it too.

A new recording gets the options that it would have if it had been there all along.
"""

import functools
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from tapemill.configs.options import Options
from tapemill.configs.settings import RunSettings
from tapemill.inputs.discovery import passes_filters
from tapemill.inputs.paths import is_inside
from tapemill.store.records import NONE, InputOptions


class InputHistory:
    def __init__(self, history: Sequence[InputOptions]) -> None:
        self._history, self._by_location = history, defaultdict[str, list[int]](list)
        for number, each in enumerate(history):
            self._by_location[each.location.rstrip("/")].append(number)
        self._filters = [RunSettings(include=e.include, exclude=e.exclude) for e in history]
        self._combined = functools.cache(self._combine)

    def options_for(self, source: str, path: str | None = None) -> Options:
        """Returns the options of a new recording. Without its `path`, filters are ignored."""
        steps = source.split("/")
        above = ("/".join(steps[:depth]) for depth in range(1, len(steps) + 1))
        numbers = sorted(n for place in above for n in self._by_location.get(place, ()))
        passed = (n for n in numbers if path is None or passes_filters(path, self._filters[n]))
        return self._combined(tuple(passed))

    def _combine(self, numbers: Sequence[int]) -> Options:
        return functools.reduce(Options.then, (self._history[n].options for n in numbers), NONE)


def with_command(
    history: Iterable[InputOptions], added: Sequence[InputOptions]
) -> tuple[InputOptions, ...]:
    """Adds a command's entries, and drops those whose every option it names again."""

    def is_overtaken(old: InputOptions, new: InputOptions) -> bool:
        filters = (new.include, new.exclude) in (((), ()), (old.include, old.exclude))
        return (
            is_inside(old.location, new.location)
            and filters
            and old.options.config in (None, new.options.config)
            and old.options.settings.keys() <= new.options.settings.keys()
        )

    return (*(old for old in history if not any(is_overtaken(old, new) for new in added)), *added)


def with_move(history: Sequence[InputOptions], old: str, new: str) -> tuple[InputOptions, ...]:
    """Gives a folder's new place the entries of its old one, ahead of those that it has."""
    moved = [
        replace(each, location=new + each.location.removeprefix(old))
        for each in history
        if is_inside(each.location, old)
    ]
    return (*(each for each in moved if each not in history), *history)


def moved_folder(old: str, new: str) -> tuple[str, str]:
    """Returns the folder's two places for a moved file: `/a` and `/b` for `/a/x/1` and `/b/x/1`."""
    while old and new and posixpath.basename(old) == posixpath.basename(new) and old != new:
        old, new = old.rpartition("/")[0], new.rpartition("/")[0]
    return old, new
