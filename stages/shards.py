"""Moves work in bounded pieces: recordings in groups, windows in shards, each planned backwards."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from tapemill.configs.settings import Stage
from tapemill.model.engine import Engine
from tapemill.model.shapes import SAMPLE_RATE
from tapemill.stages import align, audio, decode, encode, language, mel
from tapemill.stages.job import Job
from tapemill.stages.media import MediaInfo
from tapemill.stages.nouns import Recording, Window
from tapemill.stages.tally import WINDOW_STAGES

_GROUP_BYTES = 64 << 20


@dataclass(frozen=True)
class Plan:
    """The windows that each stage has work for."""

    mel: list[Window]
    encode: list[Window]
    decode: list[Window]
    align: list[Window]


def plan(job: Job, shard: Sequence[Window]) -> Plan:
    """An earlier result is needed only where a later one is missing."""
    if not shard:
        return Plan([], [], [], [])
    to_decode, to_align, readers = [], [], list(shard)
    if "decode" in job.stages:
        aligning = "align" in job.stages and job.settings.align.enabled
        for window in shard:
            unknown = bool(language.missing_voters(job, [window]))
            if unknown or decode.stored(job, window) is None:
                to_decode.append(window)
            if aligning and (unknown or align.stored(job, window) is None):
                to_align.append(window)
        readers = [*language.missing_voters(job, shard), *to_decode, *to_align]
    drafted = _with_draft(job, to_decode if "decode" in job.stages else shard)
    to_encode = _missing(job, "encode", encode.key, [*readers, *drafted])
    to_mel = _missing(job, "mel", mel.key, to_encode if "encode" in job.stages else readers)
    return Plan(to_mel, to_encode, drafted or to_decode, to_align)


def _with_draft(job: Job, windows: Sequence[Window]) -> list[Window]:
    """All of the windows, or none if no draft is to be used."""
    draft = job.drafts.choose([window.seconds for window in windows])
    drafted = [replace(window, draft=draft) for window in windows] if draft else []
    promised = job.redo and "encode" not in job.redo and job.settings.model.draft == "auto"
    return [] if promised and _missing(job, "encode", encode.key, drafted) else drafted  # by --from


def _missing(
    job: Job, stage: Stage, key: Callable[[Engine, Window], str], windows: Sequence[Window]
) -> list[Window]:
    """One for each result, so a draft that shares the target's encoder or bands adds none."""
    distinct = {key(job.engine_of(window.draft), window): window for window in windows[::-1]}
    return [window for name, window in distinct.items() if not job.cache.has(stage, name)][::-1]


class Backlog:
    """Recordings between their first stage and their last, and the windows that they wait for."""

    def __init__(self, job: Job, recordings: Sequence[Recording]) -> None:
        self._job, self._unread = job, list(reversed(recordings))
        self._windows: list[Window] = []
        self._waiting: list[Recording] = []
        job.tally.bytes_to_read = sum(recording.size or 0 for recording in recordings)

    def groups(self) -> Iterator[list[Recording]]:
        unread = self._unread
        while unread:
            group: list[Recording] = []
            size = 0
            while unread and len(group) < self._job.shard_size and size < _GROUP_BYTES:
                group.append(unread.pop())
                size += group[-1].size or 0
            yield group

    def add(self, group: Sequence[Recording], windows: Sequence[Window]) -> None:
        job, tally = self._job, self._job.tally
        self._waiting += group
        self._windows += windows if "mel" in job.stages else []
        infos = (job.cache.read("audio", audio.key(each), MediaInfo) for each in group)
        seconds = sum(info.samples for info in infos if info) / SAMPLE_RATE
        tally.meet(job.stages[:3], len(group))
        tally.bytes_read += sum(recording.size or 0 for recording in group)
        tally.audio_read += seconds
        tally.end_shard(seconds - sum(window.seconds for window in windows))  # silence is done

    def shards(self) -> Iterator[list[Window]]:
        """Full ones while recordings are unread, then the rest. Even none is a last shard."""
        job, size = self._job, self._job.shard_size
        while len(self._windows) >= size or not self._unread:
            last = not self._unread and len(self._windows) <= size + size // 4  # no lonely tail
            count = len(self._windows) if last else size
            shard, self._windows = self._windows[:count], self._windows[count:]
            yield shard
            passed = [stage for stage in WINDOW_STAGES if stage in job.stages]
            if not job.settings.align.enabled and "align" in passed:
                passed.remove("align")
            job.tally.meet(passed, len(shard))
            job.tally.end_shard(sum(window.seconds for window in shard))
            if last:
                return

    def finished(self) -> list[Recording]:
        """Takes out those that have no window left."""
        left = {window.path for window in self._windows}
        done = [recording for recording in self._waiting if recording.path not in left]
        self._waiting = [recording for recording in self._waiting if recording.path in left]
        return done
