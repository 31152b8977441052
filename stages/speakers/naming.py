"""The `naming` stage gives speakers their final names, and each channel its turns.

It follows `spell`, as turns and the order of names go by the words that the rules have left. The
rules then apply to the names too, so that a pseudonym reaches them.
"""

import itertools
import logging
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from tapemill.configs.settings import Settings
from tapemill.hashing import digest
from tapemill.inputs.paths import printable
from tapemill.runtime.context import RunContext
from tapemill.stages.audio import MediaInfo
from tapemill.stages.audio.stage import AUDIO, all_channels
from tapemill.stages.spell import SPELL, rules_for
from tapemill.stages.spelling.replacing import apply_rules
from tapemill.stages.transcript import FinishingStage, TimedText
from tapemill.text.readers.rules import ReplacementRules
from tapemill.text.turns import Turn, join_turns
from tapemill.text.words import Segment, Word, split_text
from tapemill.types import SAMPLE_RATE, Recording

log = logging.getLogger(__name__)

TOO_FEW_CHANNELS = "too_few_channels"

Segments = Mapping[int, Sequence[Segment]]  # by channel
_Speaker = tuple[int, str | None]  # a channel, and a label that its turns and words have so far


class NamingStage(FinishingStage[TimedText]):
    needs = (AUDIO, SPELL)

    def finish(self, context: RunContext, recording: Recording) -> TimedText:
        text, settings = context.get(SPELL, recording), context.settings_of(recording)
        if text.has_names:
            turns = tuple(join_turns(_spoken(_by_channel(text), by_word=True)))
            text = _renamed(replace(text, turns=turns), dict(_new_names(text, settings)))
        else:
            channels = all_channels(context, recording)
            infos = {each.channel or 0: context.get(AUDIO, each) for each in channels}
            text = name_speakers(text, recording, settings, infos)
        rules, counts = (
            rules_for(text, settings.export),
            context.stats.count_rules(settings.export.replace),
        )
        labels = {turn.speaker for turn in text.turns if turn.speaker and rules.pairs}
        return _renamed(text, {each: _respelled(each, rules, counts) for each in labels})


NAMING = NamingStage()


def name_speakers(
    text: TimedText, recording: Recording, settings: Settings, infos: Mapping[int, MediaInfo]
) -> TimedText:
    """Puts final names on words and turns. A channel without turns gets them from its words."""
    segments, turns = _by_channel(text), list(text.turns)
    channel_names = settings.audio.channel_names
    by_turns = settings.speakers.diarize or settings.speakers.rttm is not None
    if len(channel_names) > (distinct := _distinct_channels(infos, segments)):
        if not by_turns:
            log.warning(
                "%s has %s, so %d channel names cannot tell who spoke. --diarize can.",
                printable(recording.source),
                "one channel of sound" if distinct == 1 else f"only {distinct} channels of sound",
                len(channel_names),
            )
            text = replace(text, flags=(*text.flags, TOO_FEW_CHANNELS))
        channel_names = ()
    if not (by_turns or channel_names) and (TOO_FEW_CHANNELS in text.flags or len(segments) < 2):
        return text

    covered = {turn.channel for turn in turns}
    rest = {channel: own for channel, own in segments.items() if channel not in covered}
    turns = [*turns, *join_turns(_spoken(rest, settings.align.enabled))]
    # Words decide the order, so that a cough before them does not swap the names.
    firsts = [*sorted(_spoken(segments, False), key=lambda each: each.start), *turns]
    order = list(dict.fromkeys((each.channel, each.speaker) for each in firsts))
    names = dict(zip(order, _names(order, settings, channel_names), strict=True))
    renamed = (replace(turn, speaker=names[turn.channel, turn.speaker]) for turn in turns)
    named = text.with_segments(lambda n, own: [s.spoken_by(names[n, s.speaker]) for s in own])
    return replace(named, turns=tuple(join_turns(renamed, longest_pause=0)))


def _new_names(text: TimedText, settings: Settings) -> Iterator[tuple[str, str]]:
    """Yields a person's labels, each with the name that settings have given it since.

    A new name replaces the label that was the old one, or else the label in its place.
    """
    spoken = sorted(_spoken(_by_channel(text), False), key=lambda each: each.start)
    labels = list(dict.fromkeys(each.speaker for each in spoken if each.speaker))
    channel_names, names = settings.audio.channel_names, settings.speakers.names
    firsts = {each.channel: each.speaker for each in reversed(spoken)}
    is_split = len(firsts) > 1 and len(text.channels) >= len(channel_names)
    numbered = {int(each[8:]): each for each in labels if re.fullmatch(r"SPEAKER_\d+", each)}
    for before, given, placed in (
        (text.names[1], channel_names, firsts if is_split else {}),
        (text.names[0], names, numbered or dict(enumerate(labels))),
    ):
        known = {label: found for label in labels if (found := _given_name_in(label, before))}
        for place, name in enumerate(given):
            if before[place : place + 1] != (digest(name),):
                own = {old: name + number for old, (at, number) in known.items() if at == place}
                label = placed.get(place)
                if not own and label and label not in known and not set(labels) <= set(given):
                    own = {label: name}
                yield from own.items()


def _given_name_in(label: str, hashes: Sequence[str]) -> tuple[int, str] | None:
    """Returns the place of the given name that a label is or has, and any number after it."""
    base, number = re.split(r"((?: \d+)?)$", label, maxsplit=1)[:2]
    for name, rest in (label, ""), (base, number), *((word, "") for word in label.split()):
        if digest(name) in hashes:
            return hashes.index(digest(name)), rest
    return None


def _respelled(label: str, rules: ReplacementRules, changed: Counter[str]) -> str:
    words = tuple(Word(text, 0, SAMPLE_RATE) for text in split_text(label))
    return "".join(each.text for each in apply_rules([Segment(words, "")], rules, changed)) or label


def _renamed(text: TimedText, names: Mapping[str, str]) -> TimedText:
    if all(old == new for old, new in names.items()):
        return text

    def name(old: str | None) -> str | None:
        return old and names.get(old, old)

    turns = (replace(turn, speaker=name(turn.speaker)) for turn in text.turns)
    named = text.with_segments(lambda _, own: [each.spoken_by(name(each.speaker)) for each in own])
    return replace(named, turns=tuple(join_turns(turns, longest_pause=0)))


def _by_channel(text: TimedText) -> Segments:
    return dict(zip(text.channels, text.segments, strict=True))


def _distinct_channels(infos: Mapping[int, MediaInfo], segments: Segments) -> int:
    """Counts the file's channels, without mere copies, as when mono is saved as stereo."""
    copies = [
        n for n, info in infos.items() if "duplicate_channel" in info.flags and not segments[n]
    ]
    return next(iter(infos.values())).channels - len(copies)


def _spoken(segments: Segments, by_word: bool) -> Iterator[Turn]:
    for channel, own in segments.items():
        for segment in own:
            for words in ([word] for word in segment.words) if by_word else [segment.words]:
                start, end = words[0].start / SAMPLE_RATE, words[-1].end / SAMPLE_RATE
                yield Turn(start, end, channel, segment.speaker)


def _names(
    order: Sequence[_Speaker], settings: Settings, channel_names: Sequence[str]
) -> Iterator[str | None]:
    """Yields each speaker's name: from `speakers.names`, the RTTM file, the channel or a number."""
    chosen, numbers = settings.speakers, itertools.count()
    from_file = {label for _, label in order if chosen.rttm}
    numbered = (name for n in numbers if (name := f"SPEAKER_{n:02}") not in from_file)
    renames: dict[str, str] = {}
    for position, (channel, label) in enumerate(order):
        if chosen.rttm and label:
            name = label
        elif channel < len(channel_names):
            earlier = sum(other == channel for other, _ in order[:position])
            name = f"{channel_names[channel]} {earlier + 1}" if earlier else channel_names[channel]
        elif chosen.diarize or chosen.rttm or chosen.names:
            name = next(numbered)
        else:
            yield None
            continue
        given = chosen.names[len(renames) :][:1]
        yield renames.setdefault(name, given[0] if given else name)
