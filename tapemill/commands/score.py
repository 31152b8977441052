"""Scores output folders against references. It takes no lock, so it answers during a run too."""

import functools
import operator
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow.compute as pc

from tapemill.commands import references
from tapemill.commands.references import REFERENCES, WHOLE, Files, Reference
from tapemill.configs.changes import stored_values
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

_SHORT_RUN = 60  # seconds


@dataclass(frozen=True)
class _Heard:
    """What one folder has for one recording."""

    texts: Mapping[int | None, str]  # the whole, and each channel's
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
    anywhere, notes, files = sorted(set().union(*known)), list[str](), dict[str, Files]()
    truths: dict[str, Reference] = {}
    if source and not (source / STATE).is_dir():
        files = references.find_files(
            anywhere, source, set.intersection(*map(_split_recordings, outs))
        )
        used = {file for own in files.values() for file in own.values()}
        unused = sorted(set(REFERENCES.list_files(source).values()) - used)
        for_channels = [file for file in unused if re.search(r"\.ch\d+$", file.stem)]
        others = sorted(set(unused).difference(for_channels))
        notes += _left_out("reference", "no recording has that path or stem", others)
        notes += _left_out("reference", "no such recording had --channels split", for_channels)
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
        truths[path] = references.from_files(files[path], speakers, surest[path].texts)
    languages, scored = {path: surest[path].language for path in paths}, list[OutputScore]()
    compared = [
        [_compare(truths[path], own[path], languages[path]) for path in paths] for own in heard
    ]
    for out, own, comparisons in zip(outs, heard, compared, strict=True):
        by_path, runs = dict(zip(paths, comparisons, strict=True)), list(_working_runs(out))
        result = _output_score(out, own, by_path, truths, languages, sum(own for own, _ in runs))
        scored.append(
            replace(result, difference=_difference(compared[0], comparisons)) if scored else result
        )
        notes += _caveats(out, [own[path].row for path in paths], bool(files), runs)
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
                texts: dict[int | None, str] = {WHOLE: text}
                for channel in {each.channel for each in own}:
                    texts[channel] = spoken_text([each for each in own if each.channel == channel])
                yield path, _Heard(texts, language, certainty, speakers, row)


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
        glossary=suggestions.glossary(
            (text for path in compared for text in truths[path].texts.values()), comparisons
        ),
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


def _split_recordings(out: Path) -> set[str]:
    """Returns the paths whose channels were transcribed apart."""

    @functools.cache
    def is_split(settings: str) -> bool:
        values = stored_values(settings)
        implied = values["audio.channel_names"] or values["audio.track"] == "all"
        return bool(implied or values["audio.channels"] == "split")

    rows = parts.rows(out, "recordings", ["path", "settings"])
    return {path for path, settings in rows if is_split(settings)}


def _compare(truth: Reference, heard: _Heard, language: str | None) -> Comparison:
    """Compares each channel that has a reference, or else the whole."""
    each = (compare(text, heard.texts.get(n, ""), language) for n, text in truth.texts.items())
    return functools.reduce(operator.add, each)


def _left_out(noun: str, why: str, names: Sequence[object]) -> list[str]:
    if not names:
        return []
    first = f"{', such as' if names[1:] else ':'} {printable(str(names[0]))}"
    return [f"Left out {pluralise(len(names), noun)}, because {why}{first}."]
