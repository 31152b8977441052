"""Puts a run's figures into words, for the terminal and for Prefect's pages alike."""

from collections.abc import Iterable, Iterator, Mapping

from tapemill.runtime.stats import WINDOW_STAGES, StageSummary, Summary


def pluralise(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def format_duration(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{rest:02}"


def escape_controls(text: str) -> str:
    """A file's name may hold control characters, which a terminal would obey."""
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def format_counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {what}" for what, count in counts.items() if count)


def stage_lines(stages: Iterable[StageSummary]) -> Iterator[str]:
    yield f"{'stage':<8}{'computed':>10}{'reused':>9}{'':<12}{'seconds':>9}"
    for row in stages:
        unit = "windows" if row.stage in WINDOW_STAGES else "recordings"
        yield f"{row.stage:<8}{row.computed:>10}{row.reused:>9}  {unit:<10}{row.seconds:>9.1f}"


def sentences(summary: Summary) -> Iterator[str]:
    if (work := summary.decoding).target_passes:
        accepted = f"{work.acceptance_rate:.0%} of drafted tokens accepted"
        drafting = accepted if work.drafted_tokens else "no draft"
        yield f"{work.tokens_per_pass:.2f} tokens a target pass; {drafting}."
    counts = dict(sorted(summary.statuses.items()))
    counts |= {
        "done already": summary.skipped,
        "pruned": summary.pruned,
        "left for a later run": summary.left,
    }
    yield f"Recordings: {format_counts(counts) or 'none written'}."
    if summary.ignored:
        yield f"Skipped: {format_counts(summary.ignored)}."
    if (audio := summary.audio_seconds) >= 1:
        speed = audio / summary.seconds
        took = format_duration(summary.seconds)
        yield f"{format_duration(audio)} of audio in {took}, {speed:.1f} times real time."
