"""Counts what a run has done so far, for the progress bar and the `runs` table."""

from __future__ import annotations

import contextlib
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from tapemill.runtime.summary import StageSummary
from tapemill.text.readers.rules import ReplacementRules
from tapemill.types import DecodingCounts, Recording, Window

if TYPE_CHECKING:
    from tapemill.runtime.stage import AnyItem, AnyStage


@dataclass
class RunStats:
    """The engine's threads write these figures, and the terminal's thread reads them."""

    activity: str | None = None  # the name of the stage that is running
    statuses: Counter[str] = field(default_factory=Counter)
    decoding: DecodingCounts = field(default_factory=DecodingCounts)
    drafts: set[str] = field(default_factory=set)  # sentences on which were used, and why
    skipped: int = 0
    replaced: Counter[str] = field(default_factory=Counter)  # words, by each rule that matched
    rules: set[ReplacementRules] = field(default_factory=set)  # that were applied
    bytes_to_read: int = 0
    bytes_read: int = 0
    audio_read: float = 0  # seconds, like the next four
    audio_done: float = 0
    audio_to_format: float = 0  # of earlier runs' recordings, whose transcript files come last
    audio_formatted: float = 0
    _audio_in_shard: float = 0
    _running: list[str] = field(default_factory=list)
    _seconds: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    _seen: Counter[str] = field(default_factory=Counter)
    _computed: Counter[str] = field(default_factory=Counter)
    # By the kind of item, as a shard of each kind may be running.
    _counted_in_shard: defaultdict[type, set[tuple[str, str, str]]] = field(
        default_factory=lambda: defaultdict(set)
    )
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def add_seen(self, stages: Iterable[AnyStage], count: int) -> None:
        """Counts recordings or windows that have these stages' results, computed or reused."""
        for name in {stage.name for stage in stages}:
            self._seen[name] += count

    def add_computed(self, stage: AnyStage, item: AnyItem) -> None:
        """Counts an item once in a shard, however many channels, models or retries it took."""
        key, seconds = (item.key, item.seconds) if isinstance(item, Window) else ("", 0)
        unit = Window if isinstance(item, Window) else Recording
        with self._lock:
            if (counted := (stage.name, item.path, key)) not in self._counted_in_shard[unit]:
                self._counted_in_shard[unit].add(counted)
                self._computed[stage.name] += 1
                self._audio_in_shard += seconds * (stage.storage.cost if stage.storage else 0)

    def count_rules(self, rules: ReplacementRules) -> Counter[str]:
        """Notes that these rules are being applied, and returns where to count what they change."""
        self.rules.add(rules)
        return self.replaced

    def unmatched_rules(self) -> tuple[str, ...]:
        written = {wrong for rules in self.rules for wrong in rules.written.values()}
        return tuple(sorted(written - self.replaced.keys()))

    def add_decoding(self, counts: DecodingCounts) -> None:
        with self._lock:
            self.decoding += counts

    def add_worker(self, stages: Iterable[StageSummary], decoding: DecodingCounts) -> None:
        """Adds what a Dask worker did on one shard."""
        for each in stages:
            self._computed[each.stage] += each.computed
            self._seen[each.stage] += each.computed + each.reused
            self._seconds[each.stage] += each.seconds
        self.add_decoding(decoding)

    @contextlib.contextmanager
    def timing(self, stage: AnyStage) -> Iterator[None]:
        self.activity, started = stage.name, time.perf_counter()
        self._running.append(stage.name)
        try:
            yield
        finally:
            with self._lock:
                self._seconds[stage.name] += time.perf_counter() - started
                self._running.remove(stage.name)
                self.activity = self._running[-1] if self._running else stage.name

    def move_seconds(self, seconds: float, timed: AnyStage, byproduct: AnyStage) -> None:
        """Credits a by-product with time that was spent while another stage was being timed."""
        with self._lock:
            self._seconds[timed.name] -= seconds
            self._seconds[byproduct.name] += seconds

    def end_shard(self, unit: type, audio_seconds: float) -> None:
        with self._lock:
            self._counted_in_shard[unit].clear()
            self.audio_done += audio_seconds
            if unit is Window:
                self._audio_in_shard = 0

    def progress(self) -> tuple[float, float]:
        """Returns the seconds of audio done and in all: of transcribing, and then of formatting."""
        if self.audio_to_format:
            return self.audio_formatted, self.audio_to_format
        return self.transcribed()

    def transcribed(self) -> tuple[float, float]:
        """Returns the seconds of audio done and in all. Unread files are estimated by size."""
        total = self.audio_read * self.bytes_to_read / self.bytes_read if self.bytes_read else 0
        return min(self.audio_done + self._audio_in_shard, total), total

    def by_stage(self, stages: Iterable[AnyStage]) -> tuple[StageSummary, ...]:
        return tuple(
            StageSummary(
                stage.name,
                self._computed[stage.name],
                max(self._seen[stage.name] - self._computed[stage.name], 0),
                self._seconds[stage.name],
                f"{unit_name(stage)}s",
            )
            for stage in {each.name: each for each in stages}.values()
        )


def unit_name(stage: AnyStage) -> str:
    name: str = stage.unit.__name__
    return name.lower()
