"""Groups one window's words into segments, and moves their times into the recording's."""

import itertools
from collections.abc import Iterator, Sequence

from tapemill.configs.settings import Settings
from tapemill.model.whisper.decoding.fallback import DecodingResult
from tapemill.stages.recogniser import LONGEST_PAUSE
from tapemill.stages.splices import Splices
from tapemill.stages.whisper.postprocess.aligned_words import AlignedWord
from tapemill.stages.whisper.second_pass import WindowWords
from tapemill.text.words import Scores, Segment, Word, ends_sentence
from tapemill.types import Span


def make_segments(found: WindowWords, spans: Sequence[Span], settings: Settings) -> list[Segment]:
    """Ends a segment at a timestamp or a long pause, and with a sentence or a pass."""
    if not (words := found.words):
        return []
    places = Splices(spans).to_recording_time([(word.start, word.end) for word in words])
    breaks = [
        index
        for index in range(1, len(words))
        if places[index][0] - places[index - 1][1] > LONGEST_PAUSE
        or _are_apart(words[index - 1], words[index])
    ]
    timed = [Word(w.text, *when, w.probability) for w, when in zip(words, places, strict=True)]
    segments = []
    for first, last in itertools.pairwise([0, *breaks, len(words)]):
        own, decoded = words[first:last], found.passes[words[first].pass_index]
        scores = Scores(
            tuple(word.tokens for word in own),
            tuple(word.logprobs for word in own),
            decoded.result.speech_scores.no_speech_prob,
            decoded.result.compression_ratio,
            decoded.result.temperature,
            settings.model.name,
        )
        flags = tuple(_flags(decoded.result, settings))
        segments.append(Segment(tuple(timed[first:last]), decoded.text.language, flags, scores))
    return segments


def _flags(decoded: DecodingResult, settings: Settings) -> Iterator[str]:
    if decoded.doubtful(settings.decode):
        yield "doubtful"
    if not settings.align.enabled and not settings.decode.timestamps:
        yield "estimated_times"
    if decoded.temperature != settings.decode.temperatures[0]:
        yield "fallback"
    if decoded.repetitive:
        yield "repetitive"
    elif not decoded.finished:
        yield "token_limit"


def _are_apart(word: AlignedWord, after: AlignedWord) -> bool:
    if word.pass_index != after.pass_index or word.phrase != after.phrase:
        return True
    aligned = word.focus is not None  # or there is no telling when a sentence ends
    return aligned and ends_sentence(word.text, after.text)
