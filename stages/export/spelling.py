"""Changes how words are written, with no model: one Chinese script, then the user's rules."""

from collections.abc import Iterable, Sequence

from tapemill.configs.settings import Settings
from tapemill.stages.export.replacing import apply_rules
from tapemill.stages.export.script import first_script, unify
from tapemill.stages.export.segments import Segment


def respell(
    segments: Sequence[Segment], settings: Settings, every_channel: Iterable[Segment] = ()
) -> list[Segment]:
    """Takes one channel's segments, in order. One that loses all its words is left out.

    Channels agree on a script if each call is given the segments of `every_channel`.
    """
    heard = sorted(every_channel, key=lambda segment: segment.words[0].start) or segments
    script = first_script(heard) if settings.export.script == "auto" else settings.export.script
    return apply_rules(unify(segments, script) if script else segments, settings.export.replace)
