"""Compares tapemill with faster-whisper on lost speech, invented words and word times."""

import argparse
import json
import math
import operator
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from benchmarks import confidence, harness, nonspeech, scoring, transcripts
from benchmarks.transcripts import (
    ENGLISH,
    INTERVIEW,
    MEETING,
    SPLIT,
    TimedText,
    ToolTranscript,
    ToolTranscripts,
    Trial,
)

OURS, PEER = "tapemill", "faster-whisper"
NO_WORSE = "no worse than the peer's", operator.le


@dataclass(frozen=True)
class Metric:
    label: str
    value: float
    template: str = "{:.2f}"
    target: str = ""
    meets: Callable[[float], bool] | None = None
    against_peer: tuple[str, Callable[[float, float], bool]] | None = None  # a target, and its test


@dataclass(frozen=True)
class FileNote:
    file: Path
    text: str
    verbose: bool = False


Findings = Iterator[Metric | FileNote]


@dataclass(frozen=True)
class Evaluation:
    trials: Sequence[Trial]
    score: Callable[[ToolTranscripts], Findings]  # gets the transcripts of these trials


def recordings(folder: Path, flags: tuple[str, ...] = (), pattern: str = "*") -> list[Trial]:
    files = sorted(file for file in folder.glob(pattern) if file.suffix not in (".txt", ".tsv"))
    if not files:
        sys.exit(f"There are no recordings in {folder}.")
    return [Trial(file, flags) for file in files]


def reference(trial: Trial, suffix: str = ".txt") -> str:
    return trial.file.with_suffix(suffix).read_text().strip()


def cases(args: argparse.Namespace) -> Evaluation:
    listed = json.loads((args.cases / "cases.json").read_bytes())
    trials = [
        Trial(args.cases / name, tuple(case.get("flags", ()))) for name, case in listed.items()
    ]

    def score(found: ToolTranscripts) -> Findings:
        right = 0
        for trial, transcript in found.items():
            if faults := list(scoring.faults(listed[trial.file.name], transcript)):
                yield FileNote(trial.file, "; ".join(faults))
                yield FileNote(trial.file, transcript.text, verbose=True)
            right += not faults
        yield Metric(
            f"hard cases correct, of {len(trials)}", right, "{}", "all", lambda n: n == len(trials)
        )

    return Evaluation(trials, score)


def without_speech(folder: Path) -> Evaluation:
    def score(found: ToolTranscripts) -> Findings:
        wrong = {
            trial: t for trial, t in found.items() if t.text or t.status in ("failed", "absent")
        }
        for trial, transcript in wrong.items():
            yield FileNote(trial.file, transcript.error or repr(transcript.text[:80]))
        label = f"{folder.name}: files with words, of {len(found)}"
        yield Metric(label, len(wrong), "{}", "none", lambda count: count == 0)

    return Evaluation(recordings(folder), score)


def word_errors(label: str, max_wer: float | None, texts: Mapping[Path, str]) -> Findings:
    """Scores the WER of `texts`, each keyed by the file that holds its reference.

    Without `max_wer`, the peer's is the limit.
    """
    references = [file.read_text() for file in texts]
    for (file, text), truth in zip(texts.items(), references, strict=True):
        for said, written in scoring.differences(truth, text):
            yield FileNote(file, f"{' '.join(said)!r} as {' '.join(written)!r}", verbose=True)
    errors = scoring.error_rate(references, list(texts.values()))
    if max_wer is None:
        yield Metric(f"{label}: WER %", errors, against_peer=NO_WORSE)
    else:
        target = f"at most {max_wer}"
        yield Metric(f"{label}: WER %", errors, target=target, meets=lambda e: e <= max_wer)


def flagged_errors(label: str, found: Mapping[Path, ToolTranscript]) -> Findings:
    """Compares the WER of `low_confidence` segments with that of the others."""
    totals = confidence.totals((file.read_text(), each.segments) for file, each in found.items())
    for flagged, name in ((True, "flagged"), (False, "other")):
        errors, words = totals[flagged]
        yield Metric(f"{label}: {name} segments' words", words, "{}")
        yield Metric("  their WER %", 100 * errors / words if words else math.nan, "{:.1f}")


def longform(found: ToolTranscripts) -> Findings:
    by_reference = {trial.file.with_suffix(".txt"): each for trial, each in found.items()}
    yield from word_errors("longform", 4.0, {f: each.text for f, each in by_reference.items()})
    yield from flagged_errors("longform", by_reference)


def conversation(args: argparse.Namespace) -> Evaluation:
    interview, meeting = (Trial(args.data / name, ENGLISH) for name in (INTERVIEW, MEETING))
    calls = recordings(args.data / "calls", SPLIT)

    def score(found: ToolTranscripts) -> Findings:
        whole = {trial.file.with_suffix(".txt"): found[trial] for trial in (interview, meeting)}
        channels = {
            trial.file.with_suffix(f".ch{number}.txt"): found[trial].channel(number)
            for trial in calls
            for number in (0, 1)
        }
        for (file, each), label, limit in zip(
            whole.items(), ("interview", "meeting"), (9.2, None), strict=True
        ):
            yield from word_errors(label, limit, {file: each.text})
        yield from word_errors("calls by channel", None, {f: c.text for f, c in channels.items()})
        yield from flagged_errors("conversation", whole | channels)

    return Evaluation([interview, meeting, *calls], score)


def wordtimes(found: ToolTranscripts) -> Findings:
    errors, said = [], 0
    for trial, transcript in found.items():
        rows = [line.split("\t") for line in reference(trial, ".words.tsv").splitlines()[1:]]
        truth = [TimedText(float(start), float(end), word) for start, end, word in rows]
        errors += scoring.boundary_errors(truth, transcript.words)
        said += len(truth)
    starts, ends = (1000 * fmean(side) for side in zip(*errors, strict=True))
    mean = (starts + ends) / 2
    yield Metric(
        "wordtimes: mean boundary error, ms", mean, "{:.1f}", "at most 50", lambda ms: ms <= 50
    )
    yield Metric("  at starts", starts, "{:.1f}")
    yield Metric("  at ends", ends, "{:.1f}")
    yield Metric(f"  words matched, of {said}", len(errors), "{}")


def languages(found: ToolTranscripts) -> Findings:
    spoken = {trial: trial.file.parent.name for trial in found}
    missed = [trial for trial in found if found[trial].language != spoken[trial]]
    for trial in missed:
        yield FileNote(trial.file, f"detected as {found[trial].language}")
    for trial, transcript in found.items():
        if scoring.error_rate([reference(trial)], [transcript.text], spoken[trial]):
            yield FileNote(trial.file, f"{reference(trial)!r} as {transcript.text!r}", verbose=True)
    label = f"languages: detected, of {len(found)}"
    yield Metric(label, len(found) - len(missed), "{}", "all", lambda count: count == len(found))

    rates = {}
    for language in sorted(set(spoken.values())):
        trials = [trial for trial in found if spoken[trial] == language]
        references = [reference(trial) for trial in trials]
        texts = [found[trial].text for trial in trials]
        rates[language] = scoring.error_rate(references, texts, language)
    yield Metric(
        "languages: mean error %",
        fmean(rates.values()),
        against_peer=NO_WORSE,
    )
    for language, rate in rates.items():
        yield Metric(f"  {language} {'CER' if language in scoring.WITHOUT_SPACES else 'WER'}", rate)


def clips(found: ToolTranscripts) -> Findings:
    """Counts the words kept, which is all that can be compared for clips without a reference."""
    for trial, transcript in found.items():
        yield FileNote(trial.file, transcript.text, verbose=True)
        yield Metric(
            f"{trial.file.name}: words kept",
            len(transcript.text.split()),
            "{}",
            "at least 30",  # an absolute floor, as the peer may lose the speech too
            lambda count: count >= 30,
            ("at least 90% of the peer's", lambda ours, peer: ours >= 0.9 * peer),
        )


PARTS: Mapping[str, Callable[[argparse.Namespace], Evaluation]] = {
    "cases": cases,
    "nospeech": lambda args: without_speech(args.data / "nospeech"),
    "held_out": lambda args: without_speech(nonspeech.build("held_out", args.nonspeech)),
    "tuning": lambda args: without_speech(nonspeech.build("tuning", args.nonspeech)),
    "longform": lambda args: Evaluation(recordings(args.data / "longform", ENGLISH), longform),
    "conversation": conversation,
    "wordtimes": lambda args: Evaluation(recordings(args.data / "wordtimes", ENGLISH), wordtimes),
    "languages": lambda args: Evaluation(recordings(args.data / "languages", (), "*/*"), languages),
    "clips": lambda args: Evaluation(
        [Trial(args.data / "clips" / name) for name in ("apollo11.mp3", "tst00.wav")], clips
    ),
}


def arguments() -> argparse.Namespace:
    parser = harness.arguments(__doc__)
    add = parser.add_argument
    add("--cases", type=Path, metavar="DIR", help="recordings, with their answers in cases.json")
    add(
        "--nonspeech",
        type=Path,
        metavar="DIR",
        default=nonspeech.DEFAULT_FOLDER,
        help="the folder for benchmarks.nonspeech's sets; a missing set is built",
    )
    add("--only", metavar="A,B", help=f"parts to run: {', '.join(PARTS)} (default: all but tuning)")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="a setting for tapemill")
    add("--cache", type=Path, metavar="DIR", help="tapemill's stage cache; by default an empty one")
    add("--verbose", action="store_true", help="print the texts that are wrong")
    tools = parser.add_mutually_exclusive_group()
    tools.add_argument("--no-peer", action="store_true")
    tools.add_argument("--peer-only", action="store_true")
    args = parser.parse_args()
    args.only = args.only.split(",") if args.only else [p for p in PARTS if p != "tuning"]
    if unknown := set(args.only) - set(PARTS):
        parser.error(f"--only takes {', '.join(PARTS)}, not {', '.join(sorted(unknown))}")
    if "cases" in args.only and not args.cases:
        parser.error("name the cases' folder with --cases, or choose other parts with --only")
    return args


def transcribe(parts: Sequence[Evaluation], args: argparse.Namespace) -> dict[str, ToolTranscripts]:
    found = {}
    if not args.peer_only:
        trials = [trial for part in parts for trial in part.trials]
        flags = ["--model", args.model, *(word for each in args.set for word in ("--set", each))]
        found[OURS] = transcripts.by_tapemill(trials, *flags, cache=args.cache)
    if not args.no_peer:
        found[PEER] = {}
        for part in parts:  # one at a time, so that an interrupted run keeps what it has
            found[PEER] |= transcripts.by_peer(part.trials, args.model)
    return found


def score_parts(
    tool: str, parts: Sequence[Evaluation], found: ToolTranscripts, verbose: bool
) -> list[Metric]:
    """Prints the notes about single files, and returns the metrics."""
    metrics = []
    for part in parts:
        for finding in part.score({trial: found[trial] for trial in part.trials}):
            if isinstance(finding, Metric):
                metrics.append(finding)
            elif verbose or not finding.verbose:
                print(f"{tool}, {finding.file.parent.name}/{finding.file.name}: {finding.text}")
    return metrics


def checks(ours: Sequence[Metric], peer: Sequence[Metric] | None) -> Iterator[bool]:
    for row, metric in enumerate(ours):
        if metric.meets:
            yield harness.check(f"{metric.label}: {metric.target}", metric.meets(metric.value))
        if metric.against_peer and peer:
            target, meets = metric.against_peer
            yield harness.check(f"{metric.label}: {target}", meets(metric.value, peer[row].value))


def main() -> None:
    args = arguments()
    parts = [PARTS[name](args) for name in args.only]
    columns = {
        tool: score_parts(tool, parts, found, args.verbose)
        for tool, found in transcribe(parts, args).items()
    }
    print(f"\n{args.model} on {harness.describe_machine()}", *args.set)
    print(f"{'':<40}" + "".join(f"{tool:>16}" for tool in columns))
    for row in zip(*columns.values(), strict=True):
        print(f"{row[0].label:<40}" + "".join(f"{f.template.format(f.value):>16}" for f in row))
    met = list(checks(columns.get(OURS, ()), columns.get(PEER)))
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
