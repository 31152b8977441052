"""What every stage of one run is given."""

import contextlib
import functools
import math
import secrets
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any, Protocol, Self, TypeVar

from tapemill.configs.errors import NotDownloadedError, RecordingError
from tapemill.configs.result_keys import ResultKey, ResultKeys
from tapemill.configs.settings import Settings
from tapemill.inputs.filesystem import FileSystem
from tapemill.runtime import plan, runner
from tapemill.runtime.cache import Cache, Key
from tapemill.runtime.downloads import Downloads
from tapemill.runtime.graph import Graph, Selection, storages_of
from tapemill.runtime.stage import AnyItem, AnyStage, Item, KeyPendingError, Result, Stage
from tapemill.runtime.stats import RunStats
from tapemill.threads import Pool, available_cores, shared_pool
from tapemill.types import BLANK, Overrides, Recording, Window

_MEMOIZED_KEYS, _MEMOIZED_RESULTS = 16_384, 1024


class _CacheMissError(Exception):
    pass


class Closable(Protocol):
    def close(self) -> None: ...


Resource = TypeVar("Resource", bound=Closable)
RunTask = Callable[[AnyStage, Sequence[Any], Callable[[], None]], None]


def run_directly(stage: AnyStage, items: Sequence[Any], work: Callable[[], None]) -> None:
    work()


@dataclass(frozen=True)
class _Variant:
    """The run's settings with one recording's own on top."""

    settings: Settings
    values: Mapping[str, Any]
    result_keys: ResultKeys


@dataclass(frozen=True, eq=False)
class RunContext:
    """Stages take their settings from `settings_of`, and other stages' results from `get`."""

    settings: Settings
    graph: Graph
    selection: Selection
    run_id: str
    started_at: datetime
    started: float  # by time.monotonic
    cache: Cache
    filesystem: FileSystem
    downloads: Downloads
    stats: RunStats
    run_task: RunTask  # runs one stage on one shard; the flow makes a Prefect task of that
    failures: dict[str, RecordingError] = field(default_factory=dict)  # by path
    _resources: dict[object, Any] = field(default_factory=dict)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    @classmethod
    def create(
        cls,
        graph: Graph,
        settings: Settings,
        from_stage: str | None = None,
        until_stage: str | None = None,
        *,
        stats: RunStats | None = None,
        run_task: RunTask = run_directly,
        run_id: str | None = None,
        dry_run: bool = False,
    ) -> Self:
        selection, now = graph.select(from_stage, until_stage), datetime.now(UTC)
        run_id = run_id or f"{now:%Y%m%dT%H%M%S.%f}-{secrets.token_hex(2)}"
        redo = {storage.kind for stage in selection.redo for storage in storages_of(stage)}
        cache = Cache(settings.cache.folder, run_id, redo, read_only=dry_run)
        filesystem = FileSystem(settings.s3)
        return cls(
            settings=settings,
            graph=graph,
            selection=selection,
            run_id=run_id,
            started_at=now,
            started=time.monotonic(),
            cache=cache,
            filesystem=filesystem,
            downloads=Downloads(filesystem, cache),
            stats=stats or RunStats(),
            run_task=run_task,
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close_resources()
        self.downloads.close()

    @property
    def deadline(self) -> float:
        """The end of --max-time, by time.monotonic."""
        limit = self.settings.run.max_time
        return math.inf if limit is None else self.started + limit

    # Results

    def get(self, stage: Stage[Item, Result], item: Item) -> Result:
        """Returns a result. One that is not in the cache is computed, and counted in `runs`."""
        found = self.peek(stage, item)
        return runner.compute_now(self, stage, item) if found is None else found

    def peek(self, stage: Stage[Item, Result], item: Item) -> Result | None:
        """Returns a result if it is in the cache. It computes nothing."""
        if stage.storage is None:
            return None
        read = self._read_memoized if stage.storage.memoize else self._read
        with contextlib.suppress(_CacheMissError, KeyPendingError):
            found: Result = read(stage, item)
            return found
        return None

    def recompute(self, stage: Stage[Item, Result], item: Item) -> None:
        """Computes a result again, for the sake of an attachment that has left the cache."""
        runner.compute_now(self, stage, item)

    def attachment(
        self, stage: AnyStage, item: AnyItem, read: Callable[[Cache, Key], Result | None]
    ) -> Result:
        """Reads one of a result's attachments. If that has left the cache, it is computed again."""
        if (found := read(self.cache, self.key(stage, item))) is None:
            self.recompute(stage, item)
            if (found := read(self.cache, self.key(stage, item))) is None:
                raise runner.lost_entry(self)
        return found

    def key(self, stage: AnyStage, item: AnyItem) -> Key:
        """Returns a result's key, or raises KeyPendingError. It never runs a model."""
        return self._key(stage, item)

    def channels(self, recording: Recording) -> Sequence[Recording]:
        """Returns a copy of the recording for each channel that is known so far."""
        return self.graph.source.select(self, recording)

    # Settings

    def settings_of(self, item: AnyItem) -> Settings:
        """Returns the run's settings, with those of the item's recording on top."""
        return self._variant(item.recording.overrides).settings

    def values_of(self, item: AnyItem) -> Mapping[str, Any]:
        """Returns the item's settings that affect rows, by `section.key`, as JSON values."""
        return self._variant(item.recording.overrides).values

    def check(self, settings: Settings) -> None:
        """Has each stage of the run refuse settings that it cannot follow."""
        for stage in self.selection.stages:
            with contextlib.suppress(NotDownloadedError):  # a dry run checks what it can
                if self.graph.routing(stage, BLANK, settings):
                    stage.check(self, settings)

    def runs(self, stage: AnyStage, recording: Recording) -> bool:
        """Says whether the stage is on the recording's way, and its settings call for it."""
        is_routed = self.graph.routing(stage, recording, self.settings_of(recording))
        return is_routed and stage.enabled(self, recording)

    def result_key(self, recording: Recording) -> ResultKey:
        """Returns the key that new rows of the recording get."""
        return next(self.accepted_keys(recording))

    def accepted_keys(self, recording: Recording) -> Iterator[ResultKey]:
        """Yields the keys under which stored rows count as done, the current one first."""
        result_keys = self._variant(recording.overrides).result_keys
        return result_keys.accepted(recording.basis, recording.metadata)

    # Threads and other resources

    @property
    def threads(self) -> int:
        return self.settings.engine.threads or available_cores()

    def map(
        self,
        work: Callable[[Item], object],
        items: Sequence[Item],
        limit: int = 0,
        pool: Pool | None = None,
    ) -> None:
        """Calls `work` for each item, on all threads or at most `limit` of them.

        The threads are those of `pool`, or else the run's own. There, recordings go before waiting
        windows, so that the next shard is ready in time.
        """
        queue = iter(items)  # shared, so each thread takes the next item that is free
        lanes = [queue] * min(limit, len(items)) if limit else [[item] for item in items]
        is_urgent = not any(isinstance(item, Window) for item in items)
        own = functools.partial(shared_pool(self.threads).map, urgent=is_urgent)
        (pool.map if pool else own)(lambda lane: [work(item) for item in lane], lanes)

    def resource(self, create: Callable[["RunContext"], Resource]) -> Resource:
        """Returns the run's one `create(context)`, such as a pool of child processes.

        It is closed once all recordings have been read, and at the end of the run. It must start
        again if it is used after that.
        """
        with self._lock:
            if create not in self._resources:
                self._resources[create] = create(self)
        resource: Resource = self._resources[create]
        return resource

    def close_resources(self) -> None:
        for resource in list(self._resources.values()):
            resource.close()

    def _read(self, stage: AnyStage, item: AnyItem) -> Any:
        """Reads a result. A miss raises, so that only hits are memoized."""
        assert stage.storage is not None
        if (found := stage.storage.read(self.cache, self.key(stage, item))) is None:
            raise _CacheMissError
        return found

    @functools.cached_property
    def _read_memoized(self) -> Callable[..., Any]:
        return functools.lru_cache(_MEMOIZED_RESULTS)(self._read)

    @functools.cached_property
    def _key(self) -> Callable[..., Key]:
        return functools.lru_cache(_MEMOIZED_KEYS)(functools.partial(plan.make_key, self))

    @functools.cached_property
    def _variant(self) -> Callable[[Overrides], _Variant]:
        def variant(overrides: Overrides) -> _Variant:
            settings = self.settings.overridden(overrides)
            return _Variant(settings, settings.affecting_rows(), ResultKeys(settings))

        return functools.cache(variant)
