"""Scores output folders against references. It takes no lock, so it answers during a run too."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow.compute as pc

from tapemill.commands import references
from tapemill.commands.references import REFERENCES, Reference
from tapemill.configs.errors import UsageError
from tapemill.formats.result import spoken_text, written_language
from tapemill.formatting import pluralise
from tapemill.inputs.paths import printable
from tapemill.scoring import suggestions
from tapemill.scoring.errors import Comparison, character_error_rate, compare, word_error_rate
from tapemill.scoring.results import (
    LanguageScore,
    OutputScore,
    RecordingScore,
    Scores,
    WerDifference,
)
from tapemill.scoring.significance import difference_interval
from tapemill.store.tables import parts
from tapemill.store.tables.commits import STATE
from tapemill.store.tables.schemas import find_table
from tapemill.text.chinese import CHINESE, simplified

_SHORT_RUN = 60  # seconds


@dataclass(frozen=True)
class _Heard:
    """What one folder has for one recording."""

    text: str
    language: str | None
    certainty: float
    speakers: set[str]
    row: Mapping[str, Any]


def score(outs: Sequence[Path], source: Path | None = None) -> Scores:
    """Scores the recordings that have a reference and are in every folder.

    `source` is a folder of files, or an output folder. The default is the corrections in `outs`.
    """
    for out in outs:
        parts.check_output(out)
    known = [{path for (path,) in parts.rows(out, "recordings", ["path"])} for out in outs]
    anywhere, notes, files = sorted(set().union(*known)), list[str](), dict[str, Path]()
    truths: dict[str, Reference] = {}
    if source and not (source / STATE).is_dir():
        files = REFERENCES.match(anywhere, source)
        unused = sorted(set(REFERENCES.list_files(source).values()) - set(files.values()))
        notes += _left_out("reference", "no recording has that path or stem", unused)
    else:
        truths |= references.from_corrections([source] if source else outs)
    paths = [path for path in anywhere if path in files or path in truths]
    heard = [dict(_read(out, set(paths), as_model_wrote=not files)) for out in outs]
    for out, own in zip(outs, heard, strict=True):
        why = "lacks the rows" if files else "lacks the model's text, which redaction drops"
        notes += _left_out("recording", f"{out} {why}", [path for path in paths if path not in own])
        paths = [path for path in paths if path in own]
    if not paths:
        advice = f"For a/x.wav, give {source}/a/x.txt or x.txt, or an SRT or VTT file so named."
        raise UsageError(" ".join(["There is nothing to score.", *notes, *[advice] * (not truths)]))
    # One language for all folders, so that the same words are counted.
    surest = {path: max((own[path] for own in heard), key=lambda h: h.certainty) for path in paths}
    for path in files.keys() & paths:
        speakers = set().union(*(own[path].speakers for own in heard))
        truths[path] = references.from_file(files[path], speakers, surest[path].text)
    languages, scored = {path: surest[path].language for path in paths}, list[OutputScore]()
    compared = [
        [compare(truths[path].text, own[path].text, languages[path]) for path in paths]
        for own in heard
    ]
    for out, own, comparisons in zip(outs, heard, compared, strict=True):
        by_path, runs = dict(zip(paths, comparisons, strict=True)), list(_working_runs(out))
        result = _output_score(out, own, by_path, truths, languages, sum(own for own, _ in runs))
        scored.append(
            replace(result, difference=_difference(compared[0], comparisons)) if scored else result
        )
        notes += _caveats(out, [own[path].row for path in paths], bool(files), runs)
        if any(
            _in_other_script(truths[p].text, own[p].text) for p in paths if languages[p] in CHINESE
        ):
            notes += [
                f"{out} is in another Chinese script than its references, which counts as errors. "
                "Run it again with --set export.script=simplified, or traditional."
            ]
    if any(0 < each.seconds < _SHORT_RUN for each in scored):
        notes += [
            "Times this short say little: they include start-up, and on a first run compiling."
        ]
    return Scores(scored, notes)


def _read(out: Path, paths: Collection[str], as_model_wrote: bool) -> Iterator[tuple[str, _Heard]]:
    """With `as_model_wrote`, a corrected recording gives the text that the correction replaced."""
    corrected = dict(references.corrections_in(out)) if as_model_wrote else {}
    columns = ["path", "status", "flags", "language", "language_probability", "model", "settings"]
    for part in parts.numbers(out, "recordings"):
        found = parts.read(out, "recordings", part, columns).to_pylist()
        if not (rows := [row for row in found if row["path"] in paths]):
            continue
        stored, segments = parts.read(out, "segments", part), defaultdict(list)
        wanted = stored.filter(pc.field("path").isin([row["path"] for row in rows]))
        for segment in find_table("segments").from_arrow(wanted):
            segments[segment.path].append(segment)
        for row in rows:
            path, own = row["path"], segments[row["path"]]
            text = corrected[path].model_text if path in corrected else spoken_text(own)
            language = written_language(row["language"], row["settings"])
            certainty = (row["language_probability"] or 1) if language else 0
            speakers = {each.speaker for each in own if each.speaker}
            if text is not None:
                yield path, _Heard(text, language, certainty, speakers, row)


def _output_score(
    out: Path,
    heard: Mapping[str, _Heard],
    compared: Mapping[str, Comparison],
    truths: Mapping[str, Reference],
    languages: Mapping[str, str | None],
    seconds: float,
) -> OutputScore:
    by_language = defaultdict(list)
    for path, comparison in compared.items():
        by_language[languages[path]].append(comparison)
    comparisons = list(compared.values())
    return OutputScore(
        printable(out),
        sorted({heard[path].row["model"] for path in compared}),
        *_rates(comparisons),
        seconds=seconds,
        audio_seconds=sum(each or 0 for (each,) in parts.rows(out, "recordings", ["duration"])),
        difference=None,
        languages=[
            LanguageScore(language, len(own), *_rates(own))
            for language, own in sorted(by_language.items(), key=lambda each: each[0] or "")
        ],
        recordings=[
            RecordingScore(
                path,
                truths[path].origin,
                languages[path],
                heard[path].row["status"],
                *_rates([each]),
                each.substitutions,
                each.deletions,
                each.insertions,
            )
            for path, each in compared.items()
        ],
        errors=suggestions.common_errors(comparisons),
        glossary=suggestions.glossary((truths[path].text for path in compared), comparisons),
    )


def _rates(comparisons: Sequence[Comparison]) -> tuple[float | None, float | None, int]:
    words = sum(len(each.reference) for each in comparisons)
    return word_error_rate(comparisons), character_error_rate(comparisons), words


def _difference(first: Sequence[Comparison], other: Sequence[Comparison]) -> WerDifference:
    interval = difference_interval(first, other)
    change = (word_error_rate(other) or 0) - (word_error_rate(first) or 0)
    return WerDifference(change, **(asdict(interval) if interval else {}))


def _working_runs(out: Path) -> Iterator[tuple[float, bool]]:
    """Yields each run's seconds, and whether it took encoder features from the cache."""
    runs = defaultdict(list)
    for part in parts.numbers(out, "runs"):
        for row in parts.read(out, "runs", part).to_pylist():
            runs[row["run_id"]].append(row)
    for rows in runs.values():
        if any(row["computed"] for row in rows):
            started, ended = rows[0]["started_at"], rows[0]["ended_at"]
            seconds = (
                (ended - started).total_seconds() if ended else sum(r["seconds"] for r in rows)
            )
            yield seconds, any(r["stage"] == "encode" and r["reused"] > r["computed"] for r in rows)


def _caveats(
    out: Path,
    rows: Sequence[Mapping[str, Any]],
    as_stored: bool,
    runs: Sequence[tuple[float, bool]],
) -> Iterator[str]:
    if failed := sum(row["status"] == "failed" for row in rows):
        yield f"{out} has {pluralise(failed, 'failed recording')}, whose words all count as lost."
    if as_stored and (count := sum("corrected" in row["flags"] for row in rows)):
        yield f"{out} is scored with a person's text for {pluralise(count, 'recording')}."
    if count := sum("redacted" in row["flags"] for row in rows):
        yield f"{out} has {pluralise(count, 'redacted recording')}, whose secrets count as lost."
    if runs and runs[0][1]:
        yield f"{out} took encoder features from the cache, so its time is not that of new audio."
    if len(runs) > 1:
        yield f"The time of {out} is that of its {len(runs)} runs together."


def _in_other_script(reference: str, text: str) -> bool:
    return (simplified(reference) == reference) != (simplified(text) == text)


def _left_out(noun: str, why: str, names: Sequence[object]) -> list[str]:
    if not names:
        return []
    first = f"{', such as' if names[1:] else ':'} {printable(str(names[0]))}"
    return [f"Left out {pluralise(len(names), noun)}, because {why}{first}."]
