"""A window's language: given, or voted by a few windows that hold speech. Part of `decode`."""

from collections.abc import Sequence

from tapemill.model.decoding.language import Language, LanguageProbs, detect, vote
from tapemill.model.engine import DecoderSlot
from tapemill.runtime.cache import owned
from tapemill.runtime.context import RunContext
from tapemill.stages import encode
from tapemill.types import Window

VERSION = 2
QUORUM = 3  # voters that hold speech; later ones are asked only until there are so many

_SURE = 0.7  # of a window's own language, before it may differ from its recording's
_REMEMBERED = 4096  # ballots; every key from `decode` on needs some


def key(context: RunContext, voter: Window) -> str:
    decoder = context.engine.checkpoint.digests.decoder
    return owned(voter.owner, "language", VERSION, encode.key(context.engine, voter), decoder)


def missing_voters(context: RunContext, windows: Sequence[Window]) -> list[Window]:
    """Those that have yet to vote on these windows. If some hold no speech, more will follow."""
    undecided = (window for window in windows if len(_allowed(context, window)) > 1)
    voters = {voter.key: voter for window in undecided for voter in _electorate(context, window)}
    return [voter for voter in voters.values() if _stored(context, voter) is None]


def settle(context: RunContext, windows: Sequence[Window]) -> None:
    while voters := missing_voters(context, windows):
        _collect(context, voters)


def votes_alone(context: RunContext, window: Window) -> bool:
    """Whether its own ballot is all that is missing, so that it can be cast as decoding begins."""
    return [voter.key for voter in _electorate(context, window)] == [window.key] and bool(
        missing_voters(context, [window])
    )


def cast(context: RunContext, voter: Window, admitted: DecoderSlot) -> LanguageProbs:
    ballot = detect(context.engine, admitted)
    context.cache.write("language", key(context, voter), ballot)
    context.ballots[voter.key] = ballot
    return ballot


def load(context: RunContext, window: Window) -> Language:
    allowed = _allowed(context, window)
    if len(allowed) == 1:
        return Language(allowed[0], None)
    settle(context, [window])
    voters = _electorate(context, window)
    votes = [(_stored(context, voter) or _collect(context, [voter])[0], voter) for voter in voters]
    if _by_window(context, window) and votes[-1][0].speech_scores.holds_speech:
        own = vote([votes[-1][0]], [1], allowed)
        if (own.probability or 0) >= _SURE:
            return own
    votes = [each for each in votes if each[0].speech_scores.holds_speech] or votes
    return vote([ballot for ballot, _ in votes], [voter.samples for _, voter in votes], allowed)


def _electorate(context: RunContext, window: Window) -> list[Window]:
    """The window itself comes last, if the language may switch or no voter holds speech."""
    asked, speaking = [], 0
    for voter in window.voters:
        if speaking < QUORUM:
            asked.append(voter)
            ballot = _stored(context, voter)
            speaking += ballot is None or ballot.speech_scores.holds_speech
    if _by_window(context, window) or not speaking:
        return [*(voter for voter in asked if voter.key != window.key), window]
    return asked


def _collect(context: RunContext, voters: Sequence[Window]) -> list[LanguageProbs]:
    def compute(voter: Window) -> LanguageProbs:
        return cast(
            context, voter, context.engine.load_slot(encode.load(context, context.engine, voter))
        )

    return context.engine.map(compute, voters)


def _stored(context: RunContext, voter: Window) -> LanguageProbs | None:
    ballot = context.ballots.get(voter.key) or context.cache.read(
        "language", key(context, voter), LanguageProbs
    )
    if ballot:
        if len(context.ballots) > _REMEMBERED:
            context.ballots.clear()
        context.ballots[voter.key] = ballot
    return ballot


def _by_window(context: RunContext, window: Window) -> bool:
    return context.settings_of(window.recording).decode.may_switch_language


def _allowed(context: RunContext, window: Window) -> Sequence[str]:
    return (
        context.settings_of(window.recording).decode.language
        or context.engine.checkpoint.tokenizer.languages
    )
