"""The graph of stages, and the part of it that --from and --until choose."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, cast

from tapemill.configs.errors import UsageError
from tapemill.configs.loading import nearest
from tapemill.configs.settings import Settings
from tapemill.runtime.stage import AnyItem, AnyStage, SourceStage, WindowMaker
from tapemill.runtime.storage import Storage
from tapemill.types import Recording, Window

# Says whether a stage is on a recording's way at all, where the graph has several ways.
Routing = Callable[[AnyStage, Recording, Settings], bool]


@dataclass(frozen=True)
class Selection:
    """The stages of one run."""

    from_stage: str | None
    until_stage: str | None
    stages: tuple[AnyStage, ...]  # in order
    redo: frozenset[AnyStage]  # results of these count only if this run computed them
    second_pass: frozenset[AnyStage]  # those that a retry goes through
    finishing: frozenset[AnyStage]  # those that the sink asks for, once all windows are done

    def of_unit(self, unit: type) -> list[AnyStage]:
        """Returns the stages that run on shards of recordings, or on shards of windows."""
        return [each for each in self.stages if each.unit is unit and each not in self.finishing]

    def for_shard(self, shard: Sequence[AnyItem]) -> list[AnyStage]:
        """Returns the stages for a shard of recordings, of windows, or of retries."""
        stages, first = self.of_unit(type(shard[0])), shard[0]
        is_retry = isinstance(first, Window) and first.whole
        return [stage for stage in stages if not is_retry or stage in self.second_pass]


class Graph:
    """The first stage is the source and the last the sink. Each comes after those that it needs."""

    def __init__(self, stages: Iterable[AnyStage], routing: Routing) -> None:
        self.stages, self.routing = tuple(stages), routing
        self.source, self.sink = cast(SourceStage[Any], self.stages[0]), self.stages[-1]
        self.names = list(dict.fromkeys(stage.name for stage in self.stages))
        self._check()

    def dependents(self, stage: AnyStage) -> list[AnyStage]:
        return [each for each in self.stages if stage in each.needs]

    def storages(self) -> list[Storage[Any]]:
        """Returns every kind of cache entry, in the order of eviction."""
        found = (storage for stage in self.stages for storage in storages_of(stage))
        return sorted(found, key=lambda storage: storage.rank)

    def downstream(self, first: Iterable[AnyStage]) -> set[AnyStage]:
        """Returns these stages and all that depend on them."""
        found = set(first)
        for stage in self.stages:
            if found.intersection(stage.needs):
                found.add(stage)
        return found

    def upstream(self, last: Iterable[AnyStage]) -> set[AnyStage]:
        """Returns these stages and all that they need."""
        found = set(last)
        for stage in reversed(self.stages):
            if stage in found:
                found.update(stage.needs)
        return found

    def select(self, from_stage: str | None, until_stage: str | None) -> Selection:
        chosen = self.upstream(self._find("--until", until_stage) if until_stage else [self.sink])
        # A second pass adds windows for the earlier stages, which are not complete without them.
        chosen.update([s for s in self._window_makers(Window) if chosen.issuperset(s.needs)])
        first = self._find("--from", from_stage) if from_stage else []
        if first and chosen.isdisjoint(first):
            raise UsageError(
                f"--from {from_stage} comes after --until {until_stage}, or is not needed for it. "
                "Swap them, or leave one out."
            )
        after_windows = self.downstream(each for each in self.stages if each.unit is Window)
        return Selection(
            from_stage,
            until_stage,
            tuple(stage for stage in self.stages if stage in chosen),
            redo=frozenset(self.downstream(first)),
            second_pass=frozenset(self.upstream(self._window_makers(Window))),
            finishing=frozenset(each for each in after_windows if each.unit is Recording),
        )

    def _window_makers(self, unit: type) -> list[AnyStage]:
        return [each for each in self.stages if each.unit is unit and isinstance(each, WindowMaker)]

    def _find(self, flag: str, name: str) -> list[AnyStage]:
        if name not in self.names:
            raise UsageError(
                f"{flag} {name}: there is no such stage. The stages are {', '.join(self.names)}; "
                f"the nearest is {nearest(name, self.names)}."
            )
        return [stage for stage in self.stages if stage.name == name]

    def _check(self) -> None:
        kinds = [storage.kind for storage in self.storages()]
        if len(set(kinds)) < len(kinds):
            raise ValueError("Two stages share a kind of cache entry.")
        after_windows = self.downstream(self._window_makers(Recording))
        for position, stage in enumerate(self.stages):
            if late := [need for need in stage.needs if need not in self.stages[:position]]:
                raise ValueError(f"Stage {stage.name} must come after {late[0].name}.")
            if stage.unit is Window and stage not in after_windows:
                raise ValueError(
                    f"Stage {stage.name} must need `windows`, directly or through another stage, "
                    "or its key would not tell a window from a retry of it."
                )


def storages_of(stage: AnyStage) -> list[Storage[Any]]:
    return [stage.storage, *stage.storage.attachments] if stage.storage else []
