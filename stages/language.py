"""A window's language: given, or voted by a few windows that hold speech. Part of `decode`."""

from collections.abc import Sequence

from tapemill.model.decoding.language import Ballot, Language, detect, vote
from tapemill.model.engine import Admitted
from tapemill.runtime.cache import owned
from tapemill.runtime.context import Job
from tapemill.stages import encode
from tapemill.types import Window

VERSION = 2
QUORUM = 3  # voters that hold speech; later ones are asked only until there are so many

_SURE = 0.7  # of a window's own language, before it may differ from its recording's
_REMEMBERED = 4096  # ballots; every key from `decode` on needs some


def key(job: Job, voter: Window) -> str:
    decoder = job.engine.checkpoint.digests.decoder
    return owned(voter.owner, "language", VERSION, encode.key(job.engine, voter), decoder)


def missing_voters(job: Job, windows: Sequence[Window]) -> list[Window]:
    """Those that have yet to vote on these windows. If some hold no speech, more will follow."""
    undecided = (window for window in windows if len(_allowed(job, window)) > 1)
    voters = {voter.key: voter for window in undecided for voter in _electorate(job, window)}
    return [voter for voter in voters.values() if _stored(job, voter) is None]


def settle(job: Job, windows: Sequence[Window]) -> None:
    while voters := missing_voters(job, windows):
        _collect(job, voters)


def votes_alone(job: Job, window: Window) -> bool:
    """Whether its own ballot is all that is missing, so that it can be cast as decoding begins."""
    return [voter.key for voter in _electorate(job, window)] == [window.key] and bool(
        missing_voters(job, [window])
    )


def cast(job: Job, voter: Window, admitted: Admitted) -> Ballot:
    ballot = detect(job.engine, admitted)
    job.cache.write("language", key(job, voter), ballot)
    job.ballots[voter.key] = ballot
    return ballot


def load(job: Job, window: Window) -> Language:
    allowed = _allowed(job, window)
    if len(allowed) == 1:
        return Language(allowed[0], None)
    settle(job, [window])
    voters = _electorate(job, window)
    votes = [(_stored(job, voter) or _collect(job, [voter])[0], voter) for voter in voters]
    if _by_window(job, window) and votes[-1][0].impression.holds_speech:
        own = vote([votes[-1][0]], [1], allowed)
        if (own.probability or 0) >= _SURE:
            return own
    votes = [each for each in votes if each[0].impression.holds_speech] or votes
    return vote([ballot for ballot, _ in votes], [voter.samples for _, voter in votes], allowed)


def _electorate(job: Job, window: Window) -> list[Window]:
    """The window itself comes last, if the language may switch or no voter holds speech."""
    asked, speaking = [], 0
    for voter in window.voters:
        if speaking < QUORUM:
            asked.append(voter)
            ballot = _stored(job, voter)
            speaking += ballot is None or ballot.impression.holds_speech
    if _by_window(job, window) or not speaking:
        return [*(voter for voter in asked if voter.key != window.key), window]
    return asked


def _collect(job: Job, voters: Sequence[Window]) -> list[Ballot]:
    def compute(voter: Window) -> Ballot:
        return cast(job, voter, job.engine.admitted(encode.load(job, job.engine, voter)))

    return job.engine.map(compute, voters)


def _stored(job: Job, voter: Window) -> Ballot | None:
    ballot = job.ballots.get(voter.key) or job.cache.read("language", key(job, voter), Ballot)
    if ballot:
        if len(job.ballots) > _REMEMBERED:
            job.ballots.clear()
        job.ballots[voter.key] = ballot
    return ballot


def _by_window(job: Job, window: Window) -> bool:
    return job.settings_of(window.recording).decode.may_switch_language


def _allowed(job: Job, window: Window) -> Sequence[str]:
    return (
        job.settings_of(window.recording).decode.language
        or job.engine.checkpoint.tokenizer.languages
    )
