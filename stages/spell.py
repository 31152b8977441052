"""Changes how words are written, with no model: one Chinese script, then the user's rules."""

from collections import Counter
from collections.abc import Iterable, Sequence

from tapemill.configs.settings import Settings
from tapemill.stages.spelling.replacing import apply_rules
from tapemill.stages.spelling.script import convert_script, first_script
from tapemill.stages.whisper.segments import Segment


def respell(
    segments: Sequence[Segment],
    settings: Settings,
    every_channel: Iterable[Segment] = (),
    changed: Counter[str] | None = None,
) -> list[Segment]:
    """Returns one channel's segments respelled. A segment that loses all its words is left out.

    Channels agree on a script if each call is given the segments of `every_channel`.
    `changed` counts the words that each rule changes.
    """
    heard = sorted(every_channel, key=lambda segment: segment.words[0].start) or segments
    script = first_script(heard) if settings.export.script == "auto" else settings.export.script
    return apply_rules(
        convert_script(segments, script) if script else segments, settings.export.replace, changed
    )
