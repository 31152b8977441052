"""The `spell` stage changes how words are written: one Chinese script, then the user's rules."""

from collections import Counter
from collections.abc import Sequence

from tapemill.configs.settings import ExportSettings
from tapemill.runtime.context import RunContext
from tapemill.stages.attribute import ATTRIBUTE
from tapemill.stages.spelling.replacing import apply_rules
from tapemill.stages.spelling.script import convert_script, first_script
from tapemill.stages.transcript import FinishingStage, TimedText
from tapemill.text.readers.rules import with_fixed_points
from tapemill.text.words import Segment
from tapemill.types import Recording


class SpellStage(FinishingStage[TimedText]):
    needs = (ATTRIBUTE,)

    def finish(self, context: RunContext, recording: Recording) -> TimedText:
        chosen = context.settings_of(recording).export
        return respell(
            context.get(ATTRIBUTE, recording), chosen, context.stats.count_rules(chosen.replace)
        )


SPELL = SpellStage()


def respell(text: TimedText, chosen: ExportSettings, changed: Counter[str]) -> TimedText:
    """Counts each rule's words in `changed`. A segment that loses all its words is left out."""
    if "corrected" in text.flags:  # it keeps its script, and may have had the rules already
        script, rules = None, with_fixed_points(chosen.replace)
    else:
        heard = sorted((s for own in text.segments for s in own), key=lambda s: s.words[0].start)
        script = first_script(heard) if chosen.script == "auto" else chosen.script
        rules = chosen.replace

    def respelled(_: int, segments: Sequence[Segment]) -> Sequence[Segment]:
        return apply_rules(convert_script(segments, script) if script else segments, rules, changed)

    return text.with_segments(respelled)
