"""The two seams between a model and the rest: a recogniser writes words, an aligner times them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from tapemill.configs.settings import Settings
from tapemill.runtime.context import RunContext
from tapemill.runtime.stage import AnyStage
from tapemill.text.words import Segment, Word
from tapemill.threads import Pool
from tapemill.types import SAMPLE_RATE, Channel, Span, Window

LONGEST_PAUSE = 2 * SAMPLE_RATE  # within a segment


@dataclass(frozen=True)
class WindowText:
    """What a recogniser heard in one window. Times count samples of the recording."""

    segments: Sequence[Segment]  # in order; each is a sentence, or less
    missed: Sequence[Span] = ()  # speech that it found no words for
    language_probabilities: Mapping[str, float | None] = field(default_factory=dict)  # by code
    opens_with_name: bool = True  # its first word would have its capital within a sentence too


class Aligner(Pool, Protocol):
    """Times given words, which have their leading spaces. Call its methods from inside `map`."""

    def count_words(self, window: Window, words: Sequence[str], fewest: int) -> int:
        """Returns how many of these words, from the first on, are said in the window."""

    def time_words(self, window: Window, words: Sequence[str]) -> list[Word]:
        """Times the words, or as many as it can take.

        A word's probability is the evidence that it is said there. Over 0.2, it counts as found.
        """


class Recogniser(Protocol):
    """A chain of window stages that ends in timed words. A recording's model chooses it."""

    stages: Sequence[AnyStage]  # in order; the first needs `windows`

    def serves(self, settings: Settings) -> bool:
        """Says whether `model.name` is a model of its kind."""

    def read(self, context: RunContext, window: Window) -> WindowText:
        """Returns a window's text, from the results of its stages."""

    def aligner(
        self, context: RunContext, channel: Channel, language_of: Callable[[Window], str]
    ) -> Aligner:
        """Returns what times a person's correction of a channel that it has transcribed."""

    def language(self, context: RunContext, window: Window) -> str:
        """Returns the language around a window that has no text."""

    def check(self, settings: Settings) -> None:
        """Refuses what shows without a model, such as a wrong name."""

    def prepare(self, context: RunContext, settings: Settings) -> None:
        """Starts to load the model, and returns at once."""
