"""Prints what `score` found."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict

from tapemill.formatting import escape_controls, format_duration, format_table, pluralise
from tapemill.scoring.results import LanguageScore, OutputScore, RecordingScore, Scores
from tapemill.scoring.significance import STRETCH_WORDS

_RECORDINGS_SHOWN, _ERRORS_SHOWN = 20, 10


def print_scores(scores: Scores, as_json: bool) -> None:
    if as_json:
        print(json.dumps(asdict(scores), indent=2))
        return
    outputs = scores.outputs
    blocks = [
        [_totals(outputs)],
        [escape_controls(_verdict(outputs[0], other)) for other in outputs[1:]],
        [_languages(outputs)],
        list(_recordings(outputs)),
        *(list(_errors(each)) for each in outputs),
        list(map(escape_controls, scores.notes)),
    ]
    print(*("\n".join(lines) for lines in blocks if lines), sep="\n\n")


def _totals(outputs: Sequence[OutputScore]) -> str:
    rows = [
        (
            each.output,
            ", ".join(each.models),
            *map(_percent, (each.wer, each.cer)),
            *map(format_duration, (each.seconds, each.audio_seconds)),
            f"{each.audio_seconds / each.seconds:.1f}x" if each.seconds else "-",
        )
        for each in outputs
    ]
    return _table([("output", "model", "WER", "CER", "time", "audio", "speed"), *rows], 2)


def _verdict(first: OutputScore, other: OutputScore) -> str:
    found = other.difference
    assert found is not None
    text = f"{other.output} differs from {first.output} by {100 * found.wer:+.2f} points of WER"
    if found.low is None or found.high is None:
        return f"{text}. There is too little text to say whether that is chance."
    text += (
        f", with a 95% confidence interval of {100 * found.low:+.2f} to {100 * found.high:+.2f}."
    )
    if found.low <= 0 <= found.high:
        text += " That could be chance."
    else:
        text += f" {(other if found.high < 0 else first).output} is better."
    if found.resampled == "stretches":
        text += (
            f" With so few recordings, stretches of {STRETCH_WORDS} words were resampled, so this "
            "says little of other recordings."
        )
    return text


def _languages(outputs: Sequence[OutputScore]) -> str:
    rows = [
        (own[0].language or "unknown", own[0].recordings, own[0].words, *_rates(own))
        for own in zip(*(each.languages for each in outputs), strict=True)
    ]
    return _table([("language", "recordings", "words", *_headings(outputs)), *rows], 1)


def _recordings(outputs: Sequence[OutputScore]) -> Iterator[str]:
    """Shows the worst first."""
    listed = list(zip(*(each.recordings for each in outputs), strict=True))
    listed.sort(key=lambda own: -max(each.wer or 0 for each in own))
    rows = [(own[0].path, own[0].words, *_rates(own)) for own in listed[:_RECORDINGS_SHOWN]]
    yield _table([("recording", "words", *_headings(outputs)), *rows], 1)
    if (more := len(listed) - _RECORDINGS_SHOWN) > 0:
        yield f"--json also lists the other {pluralise(more, 'recording')}."


def _errors(output: OutputScore) -> Iterator[str]:
    if output.errors:
        rows = [
            (each.reference or "(nothing)", each.written or "(nothing)", each.count)
            for each in output.errors[:_ERRORS_SHOWN]
        ]
        yield escape_controls(f"The commonest errors in {output.output}:")
        yield _table([("reference", "written", "times"), *rows], 2)
    if output.glossary:
        yield escape_controls(f"Try these in a --glossary file: {', '.join(output.glossary)}")


def _headings(outputs: Sequence[OutputScore]) -> list[str]:
    names = [each.output for each in outputs] if outputs[1:] else [""]
    return [heading for name in names for heading in (f"{name} WER".strip(), f"{name} CER".strip())]


def _rates(scores: Sequence[LanguageScore | RecordingScore]) -> list[str]:
    return [_percent(rate) for each in scores for rate in (each.wer, each.cer)]


def _percent(rate: float | None) -> str:
    return "-" if rate is None else f"{rate:.2%}"


def _table(rows: Sequence[Sequence[object]], texts: int) -> str:
    """The first `texts` columns hold text, and the others numbers."""
    escaped = [[escape_controls(str(cell)) for cell in row] for row in rows]
    return format_table(escaped, "<" * texts + ">" * (len(rows[0]) - texts))
