"""What every stage of one run shares."""

import functools
import secrets
import threading
import time
from collections.abc import Sequence
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from typing import Any, Protocol, Self

from tapemill.configs.errors import RecordingError, UsageError
from tapemill.configs.loading import nearest
from tapemill.configs.result_keys import ResultKeys
from tapemill.configs.settings import STAGES, Settings, Stage
from tapemill.inputs.filesystem import FileSystem
from tapemill.model.checkpoint.hub import check_name
from tapemill.model.decoding.language import LanguageProbs
from tapemill.model.drafting import Drafts, check_pair
from tapemill.model.engine import Engine
from tapemill.model.loading import check_settings, load_engine
from tapemill.model.threads import ThreadPool, available_cores, shared_pool
from tapemill.runtime.cache import Cache
from tapemill.runtime.stats import WINDOW_STAGES, RunStats
from tapemill.stages.audio import Readers
from tapemill.stages.vad import silero
from tapemill.tables.schemas import Transcript
from tapemill.types import Recording


class Output(Protocol):
    """Where rows go."""

    def knows(self, recording: Recording) -> bool:
        """Whether it has rows for this content and these settings, under any path."""

    def reuse(self, recordings: Sequence[Recording]) -> None:
        """Give recordings that it knows those rows."""

    def store(self, transcripts: Sequence[Transcript]) -> None: ...


class RunContext:
    output: Output  # set by whoever runs the recording stages; a Dask worker has none

    def __init__(
        self,
        settings: Settings,
        from_stage: str | None = None,
        until_stage: str | None = None,
        stats: RunStats | None = None,
        run_id: str | None = None,
    ) -> None:
        check_name(settings.model.name)
        check_pair(settings.model.name, settings.model.draft)
        self.settings, self.stats = settings, stats or RunStats()
        self.started_at = datetime.now(UTC)
        self.run_id = run_id or f"{self.started_at:%Y%m%dT%H%M%S.%f}-{secrets.token_hex(2)}"
        self.stages = STAGES[: _position("--until", until_stage or "export") + 1]
        self.redo = STAGES[_position("--from", from_stage) :] if from_stage else ()
        if self.redo and self.redo[0] not in self.stages:
            raise UsageError(f"--from {from_stage} comes after --until {until_stage}. Swap them.")
        self.cache = Cache(settings.cache.folder, self.run_id, self.redo)
        self.filesystem = FileSystem(settings.s3)
        self.workers = 1  # processes that take shards
        self.threads = settings.engine.threads or available_cores()  # in each of them
        limit = settings.run.max_time
        self.deadline = None if limit is None else time.monotonic() + limit
        self._variants: dict[tuple[tuple[str, Any], ...], tuple[Settings, ResultKeys]] = {}
        self.failures: dict[str, RecordingError] = {}  # by path
        self.ballots: dict[
            str, LanguageProbs
        ] = {}  # some of those in the cache, by the window's key
        self.first_passes: dict[tuple[object, ...], Any] = {}  # what `hearing` keeps for `export`
        self._engines: dict[str, Engine] = {}
        self.reader = Readers(settings.audio.timeout)
        self._guards = [threading.RLock() for _ in range(256)]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.reader.close()

    @property
    def team(self) -> ThreadPool:
        """The CPU engine's threads, which the stages before the model use too."""
        return shared_pool(self.settings.engine.threads or available_cores())

    def guard(self, recording: Recording) -> AbstractContextManager[bool]:
        """Keeps two threads from working on one content, as they would on a file and its copy."""
        return self._guards[hash(recording.content_hash) % len(self._guards)]

    @property
    def engine(self) -> Engine:
        return self.engine_of(None)

    def engine_of(self, draft: str | None) -> Engine:
        """The draft's, or without one the target's."""
        name = draft or self.settings.model.name
        if name not in self._engines:
            self._engines[name] = load_engine(name, self.settings.engine)
        return self._engines[name]

    @functools.cached_property
    def drafts(self) -> Drafts:
        return Drafts(self.engine, self.settings)

    @property
    def window_stages(self) -> list[Stage]:
        """Those that a window passes in this run."""
        idle = () if self.settings.align.enabled else ("align",)
        return [stage for stage in WINDOW_STAGES if stage in self.stages and stage not in idle]

    @property
    def shard_size(self) -> int:
        return self.settings.run.shard_windows or 4 * self.threads * self.settings.decode.batch_size

    def check_model(self) -> None:
        """Find or download the model, and refuse settings that it cannot follow."""
        if self.settings.vad.method == "silero" and "vad" in self.stages:
            silero.identity(self.settings.vad)
        if "mel" not in self.stages:
            return
        check_settings(
            self.settings.model.name, self.engine.checkpoint.tokenizer, self.settings.decode
        )
        self.drafts.check()

    def settings_of(self, recording: Recording) -> Settings:
        return self._variant(recording)[0]

    def result_key(self, recording: Recording) -> str:
        return str(self._variant(recording)[1].current(recording.content_hash, recording.metadata))

    def _variant(self, recording: Recording) -> tuple[Settings, ResultKeys]:
        if recording.overrides not in self._variants:
            settings = self.settings.overridden(recording.overrides)
            self._variants[recording.overrides] = settings, ResultKeys(settings)
        return self._variants[recording.overrides]


def _position(flag: str, name: str) -> int:
    for position, stage in enumerate(STAGES):
        if stage == name:
            return position
    raise UsageError(
        f"{flag} {name}: there is no such stage. They are {', '.join(STAGES)}; "
        f"the nearest is {nearest(name, STAGES)}."
    )
