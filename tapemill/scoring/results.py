"""What `score` finds. The fields are the keys of its JSON."""

from dataclasses import dataclass

from tapemill.scoring.suggestions import CommonError


@dataclass(frozen=True)
class RecordingScore:
    """Rates are fractions here and below. They are None where the references have no words."""

    path: str
    reference: str
    language: str | None
    status: str
    wer: float | None
    cer: float | None
    words: int
    substitutions: int
    deletions: int
    insertions: int


@dataclass(frozen=True)
class LanguageScore:
    language: str | None
    recordings: int
    wer: float | None
    cer: float | None
    words: int


@dataclass(frozen=True)
class WerDifference:
    """This folder's WER less the first folder's, with a 95% confidence interval if there is one."""

    wer: float
    low: float | None = None
    high: float | None = None
    resampled: str | None = None


@dataclass(frozen=True)
class OutputScore:
    output: str
    models: list[str]
    wer: float | None
    cer: float | None
    words: int
    seconds: float  # of all the folder's runs that had work
    audio_seconds: float  # of all its recordings
    difference: WerDifference | None
    languages: list[LanguageScore]
    recordings: list[RecordingScore]
    errors: list[CommonError]
    glossary: list[str]


@dataclass(frozen=True)
class Scores:
    outputs: list[OutputScore]
    notes: list[str]  # what was left out, and what makes a figure less than fair
