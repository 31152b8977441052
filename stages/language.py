"""A window's language: given, or voted by a few windows of its recording. Part of `decode`."""

from collections.abc import Sequence

from tapemill.model.decoding.language import Ballot, Language, detect, vote
from tapemill.stages import encode
from tapemill.stages.cache import owned
from tapemill.stages.job import Job
from tapemill.stages.nouns import Window

VERSION = 1


def key(job: Job, voter: Window) -> str:
    decoder = job.engine.checkpoint.digests.decoder
    return owned(voter.key, "language", VERSION, encode.key(job.engine, voter), decoder)


def missing_voters(job: Job, windows: Sequence[Window]) -> list[Window]:
    """Those that have yet to vote before the language of these windows is known."""
    undecided = (window for window in windows if len(_allowed(job, window)) > 1)
    voters = {voter.key: voter for window in undecided for voter in window.voters}
    return [voter for voter in voters.values() if _stored(job, voter) is None]


def collect(job: Job, voters: Sequence[Window]) -> list[Ballot]:
    def compute(voter: Window) -> Ballot:
        ballot = detect(job.engine, encode.load(job, job.engine, voter))
        job.cache.write("language", key(job, voter), ballot)
        return ballot

    return job.engine.map(compute, voters)


def load(job: Job, window: Window) -> Language:
    allowed = _allowed(job, window)
    if len(allowed) == 1:
        return Language(allowed[0], None)
    ballots = [_stored(job, voter) or collect(job, [voter])[0] for voter in window.voters]
    return vote(ballots, [voter.samples for voter in window.voters], allowed)


def _allowed(job: Job, window: Window) -> Sequence[str]:
    return (
        job.settings_of(window.recording).decode.language
        or job.engine.checkpoint.tokenizer.languages
    )


def _stored(job: Job, voter: Window) -> Ballot | None:
    return job.cache.read("language", key(job, voter), Ballot)
