"""What a finished run reports, as figures and in words."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from tapemill.formatting import format_counts, format_duration, format_table, pluralise
from tapemill.types import DecodingCounts

_RULES_SHOWN = 20
_LIKE_A_PATTERN = re.compile(r"\\[dwsb]|\[\w-\w|\.[*+]|\{\d")


@dataclass(frozen=True)
class StageSummary:
    stage: str
    computed: int
    reused: int
    seconds: float
    unit: str = ""  # what the counts are of: `recordings` or `windows`


@dataclass(frozen=True)
class Published:
    location: str
    written: int  # files
    removed: int


@dataclass(frozen=True)
class Plan:
    """What a run would do, and estimates of what that would take."""

    stages: Mapping[str, tuple[str, ...]]  # that would compute something, by path
    audio_seconds: float
    seconds: float
    output_bytes: int
    cache_bytes: int


@dataclass(frozen=True)
class Summary:
    run_id: str
    seconds: float
    audio_seconds: float  # of the recordings that this run worked on
    statuses: Mapping[str, int]  # of the rows that this run wrote
    skipped: int  # recordings that needed no work
    ignored: Mapping[str, int]  # files and folders that were passed over, by reason
    left: int  # recordings for a later run: time was up, or they were still being written
    pruned: int
    failures: Mapping[str, str]  # the cause, by path
    stages: tuple[StageSummary, ...]
    decoding: DecodingCounts
    failed_before: int = 0  # of the skipped, those whose content failed in an earlier run
    archived: tuple[str, ...] = ()  # the paths of S3 objects that must first be restored
    replaced: Mapping[str, int] = field(default_factory=dict)  # words changed, by --replace's rule
    unmatched_rules: tuple[str, ...] = ()  # those that matched nothing in this run
    redacted: Mapping[str, int] = field(default_factory=dict)  # words, by a rule's file and line
    stored: tuple[str, ...] = ()  # the paths whose rows are new, moved or redacted; not failed ones
    to_check: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # of those, with reasons
    moved: Mapping[str, str] = field(default_factory=dict)  # new paths, by the old ones
    output: str = ""
    formats: tuple[str, ...] = ()
    until_stage: str | None = None  # set if the run stopped short of `export`
    published: Published | None = None
    compile_seconds: float = 0  # of `seconds`
    drafts: tuple[str, ...] = ()  # if a draft was asked for, sentences on which was used and why
    plan: Plan | None = None  # set by a dry run, which did none of it


def stage_table(stages: Iterable[StageSummary]) -> str:
    rows = ((row.stage, row.computed, row.reused, row.unit, f"{row.seconds:.1f}") for row in stages)
    return format_table([("stage", "computed", "reused", "", "seconds"), *rows], "<>><>")


def describe(summary: Summary) -> Iterator[str]:
    """Yields the sentences that end a run, in the terminal and in Prefect's pages."""
    yield from summary.drafts
    if summary.drafts and (decoding := summary.decoding).drafted_tokens:
        yield (
            f"Speculative decoding accepted {decoding.acceptance_rate:.0%} of the drafted tokens, "
            f"and wrote {decoding.tokens_per_pass:.2f} tokens for each pass of the model."
        )
    yield from _describe_rules(summary)
    yield from describe_redaction(summary.redacted)
    counts = dict(sorted(summary.statuses.items()))
    counts |= {
        "done already": summary.skipped - summary.failed_before,
        "failed before": summary.failed_before,
        "pruned": summary.pruned,
        "left for a later run": summary.left,
        "archived in S3": len(summary.archived),
    }
    yield f"Recordings: {format_counts(counts) or 'none written'}."
    if summary.moved:
        yield f"The rows of {pluralise(len(summary.moved), 'recording')} moved to a new path."
    if summary.ignored:
        yield f"Skipped: {format_counts(summary.ignored)}. --list-skipped names them."
    if (audio := summary.audio_seconds) >= 1:
        took, speed = format_duration(summary.seconds), audio / summary.seconds
        yield f"{format_duration(audio)} of audio in {took}, {speed:.1f} times real time."
        if summary.compile_seconds >= 1:
            yield f"Compiling took {format_duration(summary.compile_seconds)} of that, this once."
    if copy := summary.published:
        removed = f", and removed {copy.removed}" if copy.removed else ""
        yield f"Published {pluralise(copy.written, 'file')} to {copy.location}{removed}."
    if reasons := Counter(concerns[0] for concerns in summary.to_check.values()):
        yield f"To check: {pluralise(reasons.total(), 'recording')} ({format_counts(reasons)})."


def _describe_rules(summary: Summary) -> Iterator[str]:
    if changed := sorted(summary.replaced.items(), key=lambda each: (-each[1], each[0])):
        counts = [f'"{rule}" {pluralise(words, "word")}' for rule, words in changed]
        yield f"--replace changed: {_listed(counts)}."
    if unmatched := sorted(summary.unmatched_rules, key=lambda r: not _LIKE_A_PATTERN.search(r)):
        quoted = [f'"{rule}"' for rule in unmatched]
        yield f"These rules never matched in this run: {_listed(quoted)}."
        if _LIKE_A_PATTERN.search(unmatched[0]):
            yield "A rule is plain words. To take out what matches a pattern, use --redact."


def describe_redaction(taken: Mapping[str, int]) -> Iterator[str]:
    """Names each rule by its place, as the rule itself may be the secret."""
    if counts := sorted(taken.items(), key=lambda each: -each[1]):
        yield "Redaction took out:"
    yield from (f"  {rule}: {pluralise(words, 'word')}" for rule, words in counts[:_RULES_SHOWN])
    if rest := [words for _, words in counts[_RULES_SHOWN:]]:
        yield f"  {pluralise(len(rest), 'more rule')}: {pluralise(sum(rest), 'word')}"


def _listed(texts: Sequence[str]) -> str:
    more = f" and {len(texts) - _RULES_SHOWN} more" if len(texts) > _RULES_SHOWN else ""
    return ", ".join(texts[:_RULES_SHOWN]) + more
