"""The `spell` stage changes how words are written: one Chinese script, then the user's rules."""

from collections import Counter
from collections.abc import Sequence

from tapemill.configs.settings import ExportSettings
from tapemill.runtime.context import RunContext
from tapemill.stages.attribute import ATTRIBUTE
from tapemill.stages.spelling.replacing import apply_rules
from tapemill.stages.spelling.script import convert_script, first_script
from tapemill.stages.transcript import FinishingStage, TimedText
from tapemill.text.readers.rules import ReplacementRules, with_fixed_points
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


def rules_for(text: TimedText, chosen: ExportSettings) -> ReplacementRules:
    """A person's text may have had the rules already."""
    return with_fixed_points(chosen.replace) if "corrected" in text.flags else chosen.replace


def respell(text: TimedText, chosen: ExportSettings, changed: Counter[str]) -> TimedText:
    """Counts each rule's words in `changed`. A segment that loses all its words is left out."""
    script, rules = None, rules_for(text, chosen)
    if "corrected" not in text.flags:  # a person's text keeps its script
        heard = sorted((s for own in text.segments for s in own), key=lambda s: s.words[0].start)
        script = first_script(heard) if chosen.script == "auto" else chosen.script

    def respelled(_: int, segments: Sequence[Segment]) -> Sequence[Segment]:
        return apply_rules(convert_script(segments, script) if script else segments, rules, changed)

    return text.with_segments(respelled)
