"""Remembers what commands named for each input, so that new recordings there take it too.

A new recording gets the options that it would have if it had been there all along.
"""

import functools
import posixpath
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from tapemill.configs.options import Options
from tapemill.inputs.paths import is_inside, passes_filters
from tapemill.store.records import NONE, InputOptions


class InputHistory:
    def __init__(self, history: Sequence[InputOptions]) -> None:
        self._history, self._by_location = history, defaultdict[str, list[int]](list)
        for number, each in enumerate(history):
            self._by_location[each.location.rstrip("/")].append(number)
        self._combined = functools.cache(self._combine)

    def options_for(self, source: str, path: str | None = None) -> Options:
        """Returns the options of a new recording. Without its `path`, filters are ignored."""
        numbers = sorted(n for place in _above(source) for n in self._by_location.get(place, ()))
        filters = ((n, self._history[n].include, self._history[n].exclude) for n in numbers)
        passed = (n for n, *globs in filters if path is None or passes_filters(path, *globs))
        return self._combined(tuple(passed))

    def _combine(self, numbers: Sequence[int]) -> Options:
        return functools.reduce(Options.then, (self._history[n].options for n in numbers), NONE)


def with_command(
    history: Iterable[InputOptions], added: Sequence[InputOptions]
) -> tuple[InputOptions, ...]:
    """Adds a command's entries, and drops those whose every option it names again.

    An entry whose settings file the command replaces keeps that file's values instead.
    """
    by_location, kept = {each.location.rstrip("/"): each for each in added}, []
    for old in history:
        new = next(filter(None, map(by_location.get, _above(old.location))), None)
        if new and (new.include, new.exclude) in (((), ()), (old.include, old.exclude)):
            before, after = old.options, new.options
            if before.config and after.config and before.config != after.config:
                before = before if after.drops_config else before.frozen()
                old = replace(old, options=before)
            if (
                before.config in (None, after.config)
                and before.drops_config <= after.drops_config
                and before.settings.keys() <= after.settings.keys()
            ):
                continue
        kept.append(old)
    return (*kept, *added)


def with_move(history: Sequence[InputOptions], old: str, new: str) -> tuple[InputOptions, ...]:
    """Gives a folder's new place the entries of its old one, each at its own time."""
    found = []
    for each in history:
        found.append(each)
        if is_inside(each.location, old):
            moved = replace(each, location=new + each.location.removeprefix(old))
            found += [moved] * (moved not in history)
    return tuple(found)


def moved_folder(old: str, new: str) -> tuple[str, str]:
    """Returns the folder's two places for a moved file: `/a` and `/b` for `/a/x/1` and `/b/x/1`."""
    while old and new and posixpath.basename(old) == posixpath.basename(new) and old != new:
        old, new = old.rpartition("/")[0], new.rpartition("/")[0]
    return old, new


def _above(location: str) -> Iterator[str]:
    """Yields a location and the folders above it, the outermost first."""
    steps = location.split("/")
    return ("/".join(steps[:depth]) for depth in range(1, len(steps) + 1))
