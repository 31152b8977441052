"""The graph of stages, and the part of it that --from and --until choose."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, cast

from tapemill.configs.errors import UsageError
from tapemill.configs.loading import nearest
from tapemill.runtime.stage import AnyItem, AnyStage, FillsTable, MakesWindows, SourceStage
from tapemill.runtime.storage import Storage
from tapemill.types import Recording, Window


@dataclass(frozen=True)
class Selection:
    """The stages of one run."""

    from_stage: str | None
    until_stage: str | None
    stages: tuple[AnyStage, ...]  # in order
    redo: frozenset[AnyStage]  # results of these count only if this run computed them
    second_pass: frozenset[AnyStage]  # those that a part of a window goes through

    def of_unit(self, unit: type) -> list[AnyStage]:
        """Returns the stages that store a result for each recording, or for each window."""
        return [stage for stage in self.stages if stage.unit is unit and stage.storage]

    def for_shard(self, shard: Sequence[AnyItem]) -> list[AnyStage]:
        """Returns the stages for a shard of recordings, of windows, or of parts of windows."""
        stages, first = self.of_unit(type(shard[0])), shard[0]
        is_part = isinstance(first, Window) and first.part
        return [stage for stage in stages if not is_part or stage in self.second_pass]


class Graph:
    """Each stage must come after those that it needs. The sink may stand anywhere."""

    def __init__(self, stages: Iterable[AnyStage]) -> None:
        self.stages = tuple(sorted(stages, key=lambda stage: stage.storage is None))
        self.source, self.sink = cast(SourceStage[Any], self.stages[0]), self.stages[-1]
        self.by_name = {stage.name: stage for stage in self.stages}
        self.table_fillers = [each for each in self.stages if isinstance(each, FillsTable)]
        self._check()

    def needs(self, stage: AnyStage) -> Sequence[AnyStage]:
        """Returns what a stage declares, and for the sink every stage that fills a table too."""
        tables = self.table_fillers if stage is self.sink else []
        return list(dict.fromkeys([*stage.needs, *tables]))

    def dependents(self, stage: AnyStage) -> list[AnyStage]:
        return [each for each in self.stages if stage in self.needs(each)]

    def storages(self) -> list[Storage[Any]]:
        """Returns every kind of cache entry, in the order of eviction."""
        found = (storage for stage in self.stages for storage in storages_of(stage))
        return sorted(found, key=lambda storage: storage.rank)

    def downstream(self, first: Iterable[AnyStage]) -> set[AnyStage]:
        """Returns these stages and all that depend on them."""
        found = set(first)
        for stage in self.stages:
            if found.intersection(self.needs(stage)):
                found.add(stage)
        return found

    def upstream(self, last: Iterable[AnyStage]) -> set[AnyStage]:
        """Returns these stages and all that they need."""
        found = set(last)
        for stage in reversed(self.stages):
            if stage in found:
                found.update(self.needs(stage))
        return found

    def select(self, from_stage: str | None, until_stage: str | None) -> Selection:
        chosen = self.upstream([self._find("--until", until_stage) if until_stage else self.sink])
        # A second pass adds windows for the earlier stages, which are not complete without them.
        chosen.update([s for s in self._window_makers(Window) if chosen.issuperset(s.needs)])
        first = [self._find("--from", from_stage)] if from_stage else []
        if not chosen.issuperset(first):
            if not until_stage:
                raise UsageError(f"No output needs stage {from_stage}. Add --until {from_stage}.")
            raise UsageError(
                f"--from {from_stage} comes after --until {until_stage}, or is not needed for it. "
                "Swap them, or leave one out."
            )
        stages = tuple(stage for stage in self.stages if stage in chosen)
        redo, second_pass = self.downstream(first), self.upstream(self._window_makers(Window))
        return Selection(from_stage, until_stage, stages, frozenset(redo), frozenset(second_pass))

    def _window_makers(self, unit: type) -> list[AnyStage]:
        return [
            each for each in self.stages if each.unit is unit and isinstance(each, MakesWindows)
        ]

    def _find(self, flag: str, name: str) -> AnyStage:
        if name not in self.by_name:
            raise UsageError(
                f"{flag} {name}: there is no such stage. The stages are {', '.join(self.by_name)}; "
                f"the nearest is {nearest(name, self.by_name)}."
            )
        return self.by_name[name]

    def _check(self) -> None:
        kinds = [storage.kind for storage in self.storages()]
        if len(self.by_name) < len(self.stages) or len(set(kinds)) < len(kinds):
            raise ValueError("Two stages share a name, or a kind of cache entry.")
        for position, stage in enumerate(self.stages):
            for need in stage.needs:
                if need not in self.stages[:position]:
                    raise ValueError(f"Stage {stage.name} must come after {need.name}.")
                if stage.storage and (stage.unit, need.unit) == (Recording, Window):
                    raise ValueError(
                        f"Stage {stage.name} works on recordings, so it runs before {need.name}. "
                        "Make it a window stage, or combine their results in the sink."
                    )
            if stage.unit is Window and stage not in self.downstream(
                self._window_makers(Recording)
            ):
                raise ValueError(
                    f"Stage {stage.name} must need `windows`, directly or through another stage, "
                    "or its key would not tell a window from a part of it."
                )


def storages_of(stage: AnyStage) -> list[Storage[Any]]:
    return [*([stage.storage] if stage.storage else []), *stage.attachments]
