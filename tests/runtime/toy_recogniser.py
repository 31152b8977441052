"""A recogniser that writes down how loud each window is. The model `toy` chooses it."""

from dataclasses import dataclass

import numpy as np

from tapemill.runtime.stage import Stage
from tapemill.runtime.storage import RecordStorage
from tapemill.stages.audio.stage import SAMPLES, samples
from tapemill.stages.recogniser import WindowText
from tapemill.stages.windows import WINDOWS
from tapemill.text.words import Segment, Word
from tapemill.types import Window


@dataclass(frozen=True)
class Peak:
    percent: int


class PeakStage(Stage):
    name, unit, needs, reads = "peak", Window, (WINDOWS,), (SAMPLES,)
    storage = RecordStorage("peak", rank=0, record=Peak)

    def compute(self, context, windows, results):
        def measure(window):
            return Peak(round(100 * np.abs(samples(context, window.recording, window.spans)).max()))

        results.map(measure, windows)


class EvenAligner:
    def map(self, work, items):
        return list(map(work, items))

    def count_words(self, window, words, fewest):
        return len(words)

    def time_words(self, window, words):
        edges = np.linspace(*window.spans[0], len(words) + 1, dtype=int).tolist()
        return list(map(Word, words, edges, edges[1:]))


class Toy:
    stages = (PeakStage(),)

    def serves(self, settings):
        return settings.model.name == "toy"

    def read(self, context, window):
        words = " Peak", f" {context.get(self.stages[0], window).percent}."
        return WindowText([Segment(tuple(EvenAligner().time_words(window, words)), "en")])

    def aligner(self, context, channel, language_of):
        return EvenAligner()

    def language(self, context, window):
        return "en"

    def check(self, settings):
        pass

    def prepare(self, context, settings):
        pass
