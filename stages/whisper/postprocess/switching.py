"""Finds the stretches of a window that may be in another language than it was decoded in.

Whisper decodes a window in one language. It skips speech in another, which leaves a gap, or it
translates that speech, fluently or into nonsense.
"""

import statistics
from collections.abc import Iterator, Sequence

from tapemill.stages.whisper.language import SHORTEST_SWITCH
from tapemill.stages.whisper.postprocess.aligned_words import AlignedWord, extent
from tapemill.stages.whisper.postprocess.retries import Retry
from tapemill.stages.whisper.postprocess.sentences import Sentence, split_sentences

_NONSENSE, _SENSE = 0.55, 0.85  # mean probabilities of words


def find_switches(words: Sequence[AlignedWord], length: int, mixed: bool) -> Iterator[Retry]:
    """Yields each passage of a `mixed` window, and otherwise nonsense that stands beside sense.

    Where a whole window is unsure, the cause is the sound and not the language.
    """
    passages = _passages(words)
    means = [statistics.fmean(word.probability for word in passage) for passage in passages]
    for passage, mean in zip(passages, means, strict=True):
        unlikely = mean < _NONSENSE and max(means) > _SENSE
        start, end = extent(passage, words, length)
        if (mixed or unlikely) and SHORTEST_SWITCH <= end - start < 0.9 * length:
            yield Retry("language", (start, end))


def _passages(words: Sequence[AlignedWord]) -> list[Sentence]:
    """Joins whole sentences until each passage is long enough for its language to be detected."""
    passages: list[list[AlignedWord]] = []
    for sentence in split_sentences(words):
        if not passages or passages[-1][-1].end - passages[-1][0].start >= SHORTEST_SWITCH:
            passages.append([])
        passages[-1] += sentence
    return list(passages)
