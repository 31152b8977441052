"""Spreads a channel's words over its windows, and finds the place of each that has changed."""

import bisect
import itertools
import statistics
from collections.abc import Collection, Iterator, Mapping, Sequence

from tapemill.runtime.context import RunContext
from tapemill.stages.audio.stage import AUDIO
from tapemill.stages.recogniser import Aligner
from tapemill.stages.windows import plain_windows, windows_in_order
from tapemill.text.words import Word
from tapemill.types import SAMPLE_RATE, Recording, Span, Window

_LEAST_EVIDENCE = 0.2  # the mean is about 0.6 for true text with tiny, and 0.03 for other text
_MOST_WORDS = 448  # that a window could hold
_LEAST_UNHEARD = SAMPLE_RATE // 2  # of audio that no window has, to be worth a look
_AROUND_CUES = SAMPLE_RATE


def support(word: Word | None) -> float:
    """Returns the evidence that a word is said there, which is above 0 for most true words."""
    return (word.probability if word else 0) - _LEAST_EVIDENCE


class WordPlacer:
    def __init__(self, context: RunContext, channel: Recording, aligner: Aligner) -> None:
        self._context, self._channel, self._aligner = context, channel, aligner
        self._windows = windows_in_order(context, channel)
        self.length = context.get(AUDIO, channel).samples

    def place(
        self, words: Sequence[str], kept: Mapping[int, Span], hints: Sequence[Span | None]
    ) -> dict[int, Word]:
        """Returns places by the words' indices. Windows that have only `kept` words are not run.

        Words that fit no window are looked for in the audio that was taken for silence, within
        their `hints` if they have any.
        """
        placed = self._place_in(self._windows, words, kept)
        for run, span in list(self._lost_runs(len(words), kept, placed)):
            near = [hint for hint in hints[run.start : run.stop] if hint]
            if near and span[0] < near[-1][1] and near[0][0] < span[1]:
                low, high = near[0][0] - _AROUND_CUES, near[-1][1] + _AROUND_CUES
                span = max(span[0], low), min(span[1], high)
            if self._unheard(span) >= _LEAST_UNHEARD:
                windows = plain_windows(self._context, self._channel, span)
                again = self._place_in(windows, words[run.start : run.stop], {})
                gains = (support(again.get(n)) - support(placed.get(i)) for n, i in enumerate(run))
                if sum(gains) > 0:
                    for index in run:
                        placed.pop(index, None)
                    placed |= {run.start + number: word for number, word in again.items()}
        return placed

    def _place_in(
        self, windows: Sequence[Window], words: Sequence[str], kept: Mapping[int, Span]
    ) -> dict[int, Word]:
        if not windows:
            return {}
        (shares,) = self._aligner.map(lambda _: list(self._share_out(windows, words, kept)), [None])
        changed = [(window, own) for window, own in shares if any(i not in kept for i in own)]
        timed = self._aligner.map(
            lambda each: self._aligner.time_words(each[0], words[each[1].start : each[1].stop]),
            changed,
        )
        return {
            index: word
            for (_, own), found in zip(changed, timed, strict=True)
            for index, word in zip(own, found, strict=False)
        }

    def _share_out(
        self, windows: Sequence[Window], words: Sequence[str], kept: Mapping[int, Span]
    ) -> Iterator[tuple[Window, range]]:
        """Yields each window's words. Kept ones are in the window of their time."""
        ends, indices = [window.spans[-1][1] for window in windows[:-1]], sorted(kept)
        homes = [bisect.bisect(ends, sum(kept[index]) // 2) for index in indices]
        first = 0
        for number, window in enumerate(windows):
            later = bisect.bisect(homes, number)
            most = indices[later] if later < len(indices) else len(words)
            last = max(first, indices[later - 1] + 1 if later else 0)
            if window is windows[-1]:
                last = most
            elif last < most:
                candidates = words[first : min(most, first + _MOST_WORDS)]
                last = first + self._aligner.count_words(window, candidates, last - first)
            yield window, range(first, last)
            first = last

    def _lost_runs(
        self, count: int, kept: Mapping[int, Span], placed: Mapping[int, Word]
    ) -> Iterator[tuple[range, Span]]:
        """Yields each run of words that aligned badly, with the time between its neighbours."""
        poor = poorly_placed(count, kept, placed)
        times = {index: (word.start, word.end) for index, word in placed.items()} | dict(kept)
        for is_poor, grouped in itertools.groupby(
            range(count), lambda i: i in poor or i not in times
        ):
            run = list(grouped)
            if is_poor:
                low = times[run[0] - 1][1] if run[0] else 0
                high = times[run[-1] + 1][0] if run[-1] + 1 < count else self.length
                yield range(run[0], run[-1] + 1), (low, high)

    def _unheard(self, span: Span) -> int:
        heard = (each for window in self._windows for each in window.spans)
        inside = sum(max(min(end, span[1]) - max(start, span[0]), 0) for start, end in heard)
        return span[1] - span[0] - inside


def poorly_placed(count: int, kept: Collection[int], placed: Mapping[int, Word]) -> set[int]:
    """Returns the new words that lack support, each judged with the new words next to it."""
    poor = set()
    for is_kept, grouped in itertools.groupby(range(count), kept.__contains__):
        run = list(grouped)
        values = [] if is_kept else [support(placed.get(index)) for index in run]
        for at in range(len(values)):
            if statistics.fmean(values[max(at - 3, 0) : at + 4]) < 0:
                poor.add(run[at])
    return poor
