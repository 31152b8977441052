"""What a run has done so far, for the terminal and for the `runs` table."""

import threading
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from tapemill.configs.settings import STAGES, Stage
from tapemill.model.decoding.counts import DecodingCounts

WINDOW_STAGES: tuple[Stage, ...] = ("mel", "encode", "decode", "align")

# Roughly each stage's part of a window's time, so that progress moves evenly through a shard.
_SHARES: Mapping[Stage, float] = {"encode": 0.72, "decode": 0.25, "align": 0.03}


@dataclass(frozen=True)
class StageSummary:
    """Counts windows from `mel` to `align`, and recordings in the other stages."""

    stage: Stage
    computed: int
    reused: int
    seconds: float


@dataclass(frozen=True)
class Summary:
    run_id: str
    seconds: float
    audio_seconds: float  # of the recordings that this run worked on
    statuses: Mapping[str, int]  # of the rows that this run wrote
    skipped: int  # recordings that were done already
    ignored: Mapping[str, int]  # files and folders that were passed over, by reason
    left: int  # recordings for a later run: time was up, or they were still being written
    pruned: int
    failures: Mapping[str, str]  # the cause, by path
    stages: tuple[StageSummary, ...]
    decoding: DecodingCounts


@dataclass
class RunStats:
    """Written by the engine's threads, and read by the terminal's."""

    stage: str | None = None  # what is under way
    seconds: dict[Stage, float] = field(default_factory=lambda: dict.fromkeys(STAGES, 0.0))
    statuses: Counter[str] = field(default_factory=Counter)
    decoding: DecodingCounts = field(default_factory=DecodingCounts)
    skipped: int = 0
    second_windows: int = 0
    bytes_to_read: int = 0
    bytes_read: int = 0
    audio_read: float = 0  # seconds, like the next two
    audio_done: float = 0
    _audio_in_shard: float = 0
    _met: Counter[Stage] = field(default_factory=Counter)
    _computed: Counter[Stage] = field(default_factory=Counter)
    _recent: set[tuple[Stage, str]] = field(default_factory=set)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def meet(self, stages: Iterable[Stage], count: int) -> None:
        """So many more recordings or windows have passed these stages, computed or not."""
        for stage in stages:
            self._met[stage] += count

    def computed(self, stage: Stage, key: str, audio_seconds: float = 0) -> None:
        """A key counts once in a shard, though a draft model or a retry may compute more for it."""
        with self._lock:
            if (stage, key) not in self._recent:
                self._recent.add((stage, key))
                self._computed[stage] += 1
                self._audio_in_shard += audio_seconds * _SHARES.get(stage, 0)

    def move(self, seconds: float, clocked: Stage, meant: Stage) -> None:
        """For one stage's work that was done during another."""
        with self._lock:
            self.seconds[clocked] -= seconds
            self.seconds[meant] += seconds

    def decoded(self, counts: DecodingCounts) -> None:
        with self._lock:
            self.decoding += counts

    def absorb(self, stages: Iterable[StageSummary], decoding: DecodingCounts) -> None:
        """Add what a worker did."""
        for stage in stages:
            self._computed[stage.stage] += stage.computed
            self.seconds[stage.stage] += stage.seconds
        self.decoded(decoding)

    def end_shard(self, audio_seconds: float) -> None:
        with self._lock:
            self._recent.clear()
            self.audio_done += audio_seconds
            self._audio_in_shard = 0

    def progress(self) -> tuple[float, float]:
        """Seconds of audio done, and in all. Files not yet opened are judged by their size."""
        total = self.audio_read * self.bytes_to_read / self.bytes_read if self.bytes_read else 0
        return min(self.audio_done + self._audio_in_shard, total), total

    def by_stage(self) -> tuple[StageSummary, ...]:
        return tuple(
            StageSummary(
                stage,
                self._computed[stage],
                max(self._met[stage] - self._computed[stage], 0),
                self.seconds[stage],
            )
            for stage in STAGES
        )
