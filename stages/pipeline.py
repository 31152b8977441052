"""The stages, and what each needs.

    for each recording    audio ─→ segmentation ─→ embeddings ─→ speakers ───────────┐
                                        ↓                                            │
                                       vad ─→ windows                                │
                                                 ↓                                   │
    for each window       a recogniser's chain, which for Whisper is                 │
                          mel → encode → language → decode → align → postprocess     │
                           ↑                                              │          │
                           └───────────── retries, as windows ────────────┤          │
                              ┌───────────────────────────────────────────┘          │
                              ↓            ┌─────────────────────────────────────────┘
    for each recording    transcript ─→ attribute ─→ spell ─→ naming ─→ export

To add a stage, write its module and list it here, after the stages that it needs.
"""

from tapemill.configs.settings import Settings
from tapemill.runtime.graph import Graph
from tapemill.runtime.stage import AnyStage
from tapemill.stages.attribute import ATTRIBUTE
from tapemill.stages.audio.stage import AUDIO
from tapemill.stages.export import EXPORT
from tapemill.stages.recognisers import RECOGNISERS, recogniser_for
from tapemill.stages.segmentation import SEGMENTATION
from tapemill.stages.speakers.clustering import SPEAKERS
from tapemill.stages.speakers.embeddings import EMBEDDINGS
from tapemill.stages.speakers.naming import NAMING
from tapemill.stages.spell import SPELL
from tapemill.stages.transcript import TRANSCRIPT
from tapemill.stages.vad.stage import VAD
from tapemill.stages.windows import WINDOWS
from tapemill.types import Recording, Window


def graph() -> Graph:
    reading = AUDIO, SEGMENTATION, VAD, WINDOWS, EMBEDDINGS, SPEAKERS
    recognising = (stage for recogniser in RECOGNISERS for stage in recogniser.stages)
    finishing = TRANSCRIPT, ATTRIBUTE, SPELL, NAMING, EXPORT
    return Graph([*reading, *recognising, *finishing], _is_on_its_way)


def _is_on_its_way(stage: AnyStage, recording: Recording, settings: Settings) -> bool:
    """Sends a recording's windows through its own recogniser, unless a person has its text."""
    if stage.unit is not Window:
        return True
    return not recording.correction and stage in recogniser_for(settings).stages
