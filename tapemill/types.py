"""What the stages work on: recordings and windows. They hold no arrays, and count in samples."""

import itertools
from dataclasses import astuple, dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

SAMPLE_RATE = 16_000
HOP = SAMPLE_RATE // 100  # 10 ms, the step of loudness and of every mel spectrogram

Span = tuple[int, int]  # the first sample, and the one after the last
Overrides = tuple[tuple[str, Any], ...]  # valid values, by `section.key`


@dataclass(frozen=True, slots=True)
class Recording:
    path: str  # below the root; its name in the tables
    source: str  # an absolute path, or an s3:// address
    size: int | None  # None, like the time, if the file could not be examined
    mtime_ns: int | None
    content_hash: str | None = None  # set before the first stage
    overrides: Overrides = ()  # its own settings, which outrank the run's
    metadata: tuple[tuple[str, str], ...] = ()
    correction: Path | None = None  # a person's text, which stands in for the model's
    channel: int | None = None  # set on the copies that stand for its channels; None is the mix

    @property
    def recording(self) -> "Recording":
        """The recording itself, so that recordings and windows can be handled alike."""
        return self

    @property
    def basis(self) -> str | None:
        """What its rows are made from, for their key: its content, and any correction."""
        return (
            f"{self.content_hash} {self.correction.stem}" if self.correction else self.content_hash
        )

    @property
    def owner(self) -> str:
        """The hash that its cache entries are filed under."""
        return str(self.content_hash)


BLANK = Recording("", "", None, None)  # it has no settings of its own
Channel: TypeAlias = Recording  # a copy with `channel` set, or the recording itself for the mix


@dataclass(frozen=True, slots=True)
class Window:
    """Up to 30 s of one channel. A retry is a window that was cut from another."""

    recording: Channel
    owner: str  # the hash of its samples, or for a retry those of the whole window
    spans: tuple[Span, ...]  # of the recording, joined; each join is a splice
    stretches: tuple[Span, ...] = ()  # for a retry, its spans of the first pass's window
    whole: "Window | None" = None  # for a retry, the window that it was cut from
    probes: tuple["Window", ...] = field(default=(), compare=False)  # to detect its language in
    passage: Span | None = None  # if it stands alone as a part of the window whose hash it has

    @property
    def key(self) -> str:
        """Identifies its samples. It also seeds the sampling of tokens, so it must not change."""
        whole = f"{self.owner}{self.passage or ''}"
        return ":".join(map(str, (whole, *itertools.chain(*self.stretches))))

    @property
    def root(self) -> "Window":
        """The window of the first pass that this one is, or was cut from."""
        return self.whole.root if self.whole else self

    @property
    def depth(self) -> int:
        """0 in the first pass, 1 for a retry, and 2 for a retry within a retry."""
        return self.whole.depth + 1 if self.whole else 0

    @property
    def path(self) -> str:
        return self.recording.path

    @property
    def samples(self) -> int:
        return sum(end - start for start, end in self.spans)

    @property
    def seconds(self) -> float:
        return self.samples / SAMPLE_RATE


@dataclass
class DecodingCounts:
    """Totals over all fallback attempts. A batched pass counts once for each window in it."""

    tokens: int = 0
    target_passes: int = 0
    drafted_tokens: int = 0
    accepted_tokens: int = 0
    fallbacks: int = 0

    def __add__(self, other: "DecodingCounts") -> "DecodingCounts":
        return DecodingCounts(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))

    @property
    def tokens_per_pass(self) -> float:
        return self.tokens / max(self.target_passes, 1)

    @property
    def acceptance_rate(self) -> float:
        return self.accepted_tokens / max(self.drafted_tokens, 1)
