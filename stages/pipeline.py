"""The stages, and what each needs.

                            ┌──→ embeddings → speakers (with --diarize) ─────────┐
    for each recording    audio → vad → windows                                  │
                                           ↓                                     │
    for each window       mel → encode → language → decode → align → postprocess │
                           ↑                                              │      │
                           └───────────── retries, as windows ────────────┤      │
                                                                          ↓      │
    for each recording                                                  export ←─┘

To add a stage, write its module and list it here, after the stages that it needs.
"""

from tapemill.runtime.graph import Graph
from tapemill.runtime.stage import AnyStage
from tapemill.stages.audio.stage import AUDIO
from tapemill.stages.export import EXPORT
from tapemill.stages.speakers.clustering import SPEAKERS
from tapemill.stages.speakers.embeddings import EMBEDDINGS
from tapemill.stages.vad.stage import VAD
from tapemill.stages.whisper.align import ALIGN
from tapemill.stages.whisper.decode import DECODE
from tapemill.stages.whisper.encode import ENCODE
from tapemill.stages.whisper.language import LANGUAGE
from tapemill.stages.whisper.mel import MEL
from tapemill.stages.whisper.postprocess.stage import POSTPROCESS
from tapemill.stages.windows import WINDOWS

STAGES: list[AnyStage] = [
    AUDIO,
    VAD,
    WINDOWS,
    EMBEDDINGS,
    SPEAKERS,
    MEL,
    ENCODE,
    LANGUAGE,
    DECODE,
    ALIGN,
    POSTPROCESS,
    EXPORT,
]


def graph() -> Graph:
    return Graph(STAGES)
