"""tapemill beside faster-whisper on real recordings: lost speech, invented words and word times."""

import argparse
import json
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from benchmarks import harness, nonspeech, scoring, transcripts
from benchmarks.transcripts import ENGLISH, SPLIT, Job, Span, Transcripts

OURS, PEER = "tapemill", "faster-whisper"


@dataclass(frozen=True)
class Figure:
    label: str
    value: float
    form: str = "{:.2f}"
    target: str = ""
    meets: Callable[[float], bool] | None = None
    beside_peer: tuple[str, Callable[[float, float], bool]] | None = None  # a target, and its test


@dataclass(frozen=True)
class Note:
    file: Path
    text: str
    verbose: bool = False


Findings = Iterator[Figure | Note]


@dataclass(frozen=True)
class Part:
    jobs: Sequence[Job]
    score: Callable[[Transcripts], Findings]  # given the transcripts of its own jobs


def recordings(folder: Path, flags: tuple[str, ...] = (), pattern: str = "*") -> list[Job]:
    files = sorted(file for file in folder.glob(pattern) if file.suffix not in (".txt", ".tsv"))
    if not files:
        sys.exit(f"There are no recordings in {folder}.")
    return [Job(file, flags) for file in files]


def reference(job: Job, suffix: str = ".txt") -> str:
    return job.file.with_suffix(suffix).read_text().strip()


def cases(given: argparse.Namespace) -> Part:
    listed = json.loads((given.cases / "cases.json").read_bytes())
    jobs = [Job(given.cases / name, tuple(case.get("flags", ()))) for name, case in listed.items()]

    def score(found: Transcripts) -> Findings:
        right = 0
        for job, transcript in found.items():
            if faults := list(scoring.faults(listed[job.file.name], transcript)):
                yield Note(job.file, "; ".join(faults))
                yield Note(job.file, transcript.text, verbose=True)
            right += not faults
        yield Figure(f"cases right, of {len(jobs)}", right, "{}", "all", lambda n: n == len(jobs))

    return Part(jobs, score)


def without_speech(folder: Path) -> Part:
    def score(found: Transcripts) -> Findings:
        wrong = {job: t for job, t in found.items() if t.text or t.status in ("failed", "absent")}
        for job, transcript in wrong.items():
            yield Note(job.file, transcript.error or repr(transcript.text[:80]))
        label = f"{folder.name}: files with words, of {len(found)}"
        yield Figure(label, len(wrong), "{}", "none", lambda count: count == 0)

    return Part(recordings(folder), score)


def word_errors(label: str, most: float, texts: Mapping[Path, str]) -> Findings:
    """`texts` are by the file that holds their reference."""
    truths = [file.read_text() for file in texts]
    for (file, text), truth in zip(texts.items(), truths, strict=True):
        for said, written in scoring.differences(truth, text):
            yield Note(file, f"{' '.join(said)!r} as {' '.join(written)!r}", verbose=True)
    errors = scoring.error_rate(truths, list(texts.values()))
    yield Figure(f"{label}: WER %", errors, target=f"at most {most}", meets=lambda e: e <= most)


def longform(found: Transcripts) -> Findings:
    texts = {job.file.with_suffix(".txt"): transcript.text for job, transcript in found.items()}
    return word_errors("longform", 4.0, texts)


def calls(found: Transcripts) -> Findings:
    texts = {
        job.file.with_suffix(f".ch{channel}.txt"): transcript.channel(channel).text
        for job, transcript in found.items()
        for channel in (0, 1)
    }
    return word_errors("calls by channel", 10, texts)


def wordtimes(found: Transcripts) -> Findings:
    errors, said = [], 0
    for job, transcript in found.items():
        rows = [line.split("\t") for line in reference(job, ".words.tsv").splitlines()[1:]]
        truth = [Span(float(start), float(end), word) for start, end, word in rows]
        errors += scoring.boundary_errors(truth, transcript.words)
        said += len(truth)
    starts, ends = (1000 * fmean(side) for side in zip(*errors, strict=True))
    mean = (starts + ends) / 2
    yield Figure(
        "wordtimes: mean boundary error, ms", mean, "{:.1f}", "at most 50", lambda ms: ms <= 50
    )
    yield Figure("  at starts", starts, "{:.1f}")
    yield Figure("  at ends", ends, "{:.1f}")
    yield Figure(f"  words matched, of {said}", len(errors), "{}")


def languages(found: Transcripts) -> Findings:
    spoken = {job: job.file.parent.name for job in found}
    missed = [job for job in found if found[job].language != spoken[job]]
    for job in missed:
        yield Note(job.file, f"detected as {found[job].language}")
    for job, transcript in found.items():
        if scoring.error_rate([reference(job)], [transcript.text], spoken[job]):
            yield Note(job.file, f"{reference(job)!r} as {transcript.text!r}", verbose=True)
    label = f"languages: detected, of {len(found)}"
    yield Figure(label, len(found) - len(missed), "{}", "all", lambda count: count == len(found))

    rates = {}
    for language in sorted(set(spoken.values())):
        jobs = [job for job in found if spoken[job] == language]
        truths, texts = [reference(job) for job in jobs], [found[job].text for job in jobs]
        rates[language] = scoring.error_rate(truths, texts, language)
    yield Figure(
        "languages: mean error %",
        fmean(rates.values()),
        beside_peer=("no worse than the peer's", lambda ours, peer: ours <= peer),
    )
    for language, rate in rates.items():
        yield Figure(f"  {language} {'CER' if language in scoring.WITHOUT_SPACES else 'WER'}", rate)


def clips(found: Transcripts) -> Findings:
    """These have no reference, so only the amount of speech that was kept can be compared."""
    for job, transcript in found.items():
        yield Note(job.file, transcript.text, verbose=True)
        yield Figure(
            f"{job.file.name}: words kept",
            len(transcript.text.split()),
            "{}",
            "at least 30",  # the peer is no measure where it loses the speech itself
            lambda count: count >= 30,
            ("at least 90% of the peer's", lambda ours, peer: ours >= 0.9 * peer),
        )


PARTS: Mapping[str, Callable[[argparse.Namespace], Part]] = {
    "cases": cases,
    "nospeech": lambda given: without_speech(given.data / "nospeech"),
    "held_out": lambda given: without_speech(nonspeech.build("held_out", given.nonspeech)),
    "tuning": lambda given: without_speech(nonspeech.build("tuning", given.nonspeech)),
    "longform": lambda given: Part(recordings(given.data / "longform", ENGLISH), longform),
    "calls": lambda given: Part(recordings(given.data / "calls", SPLIT), calls),
    "wordtimes": lambda given: Part(recordings(given.data / "wordtimes", ENGLISH), wordtimes),
    "languages": lambda given: Part(recordings(given.data / "languages", (), "*/*"), languages),
    "clips": lambda given: Part(
        [Job(given.data / "clips" / name) for name in ("apollo11.mp3", "tst00.wav")], clips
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
        help="where benchmarks.nonspeech keeps its sets; one that is missing is built",
    )
    add("--only", metavar="A,B", help=f"of {', '.join(PARTS)}; by default all but tuning")
    add("--set", action="append", default=[], metavar="KEY=VALUE", help="a setting for tapemill")
    add("--cache", type=Path, metavar="DIR", help="tapemill's stage cache; by default an empty one")
    add("--verbose", action="store_true", help="print the texts that are wrong")
    tools = parser.add_mutually_exclusive_group()
    tools.add_argument("--no-peer", action="store_true")
    tools.add_argument("--peer-only", action="store_true")
    given = parser.parse_args()
    given.only = given.only.split(",") if given.only else [p for p in PARTS if p != "tuning"]
    if unknown := set(given.only) - set(PARTS):
        parser.error(f"--only takes {', '.join(PARTS)}, not {', '.join(sorted(unknown))}")
    if "cases" in given.only and not given.cases:
        parser.error("name the cases' folder with --cases, or choose other parts with --only")
    return given


def transcribe(parts: Sequence[Part], given: argparse.Namespace) -> dict[str, Transcripts]:
    found = {}
    if not given.peer_only:
        jobs = [job for part in parts for job in part.jobs]
        flags = ["--model", given.model, *(word for each in given.set for word in ("--set", each))]
        found[OURS] = transcripts.by_tapemill(jobs, *flags, cache=given.cache)
    if not given.no_peer:
        found[PEER] = {}
        for part in parts:  # one at a time, so that an interrupted run keeps what it has
            found[PEER] |= transcripts.by_peer(part.jobs, given.model)
    return found


def judge(tool: str, parts: Sequence[Part], found: Transcripts, verbose: bool) -> list[Figure]:
    """Prints the notes, and gives the figures."""
    figures = []
    for part in parts:
        for finding in part.score({job: found[job] for job in part.jobs}):
            if isinstance(finding, Figure):
                figures.append(finding)
            elif verbose or not finding.verbose:
                print(f"{tool}, {finding.file.parent.name}/{finding.file.name}: {finding.text}")
    return figures


def checks(ours: Sequence[Figure], peer: Sequence[Figure] | None) -> Iterator[bool]:
    for row, figure in enumerate(ours):
        if figure.meets:
            yield harness.check(f"{figure.label}: {figure.target}", figure.meets(figure.value))
        if figure.beside_peer and peer:
            target, meets = figure.beside_peer
            yield harness.check(f"{figure.label}: {target}", meets(figure.value, peer[row].value))


def main() -> None:
    given = arguments()
    parts = [PARTS[name](given) for name in given.only]
    columns = {
        tool: judge(tool, parts, found, given.verbose)
        for tool, found in transcribe(parts, given).items()
    }
    print(f"\nwhisper-{given.model} on {harness.describe_machine()}", *given.set)
    print(f"{'':<40}" + "".join(f"{tool:>16}" for tool in columns))
    for row in zip(*columns.values(), strict=True):
        print(f"{row[0].label:<40}" + "".join(f"{f.form.format(f.value):>16}" for f in row))
    met = list(checks(columns.get(OURS, ()), columns.get(PEER)))
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
