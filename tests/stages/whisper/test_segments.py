from types import SimpleNamespace

from tapemill.configs.settings import Settings
from tapemill.model.whisper.alignment import Alignment
from tapemill.model.whisper.decoding.fallback import DecodingResult
from tapemill.stages.splices import Splices
from tapemill.stages.whisper.decode import DecodedText, DecodedWindow
from tapemill.stages.whisper.postprocess.aligned_words import time_words
from tapemill.stages.whisper.second_pass import WindowWords
from tapemill.stages.whisper.segments import make_segments

RATE, T0 = 16000, 50364
SCORES = SimpleNamespace(no_speech_prob=0.0)


def segments(checkpoint, parts, spans, aligned=True):
    """Text and timestamps in seconds, with a second to each text token."""
    tokenizer = checkpoint.tokenizer
    tokens = [
        t for p in parts for t in (tokenizer.encode(p) if isinstance(p, str) else [T0 + 50 * p])
    ]
    count = sum(token < T0 for token in tokens)
    decoded = DecodingResult(tuple(tokens), (-0.5,) * len(tokens), -0.5, SCORES, 1, 0, True, False)
    starts = tuple(range(0, 50 * count + 1, 50))
    centres = tuple(start + 25 for start in starts)
    alignment = Alignment(starts, (0.9,) * count, centres, (0.9,) * count) if aligned else None
    spans = [(round(a * RATE), round(b * RATE)) for a, b in spans]
    words = time_words(checkpoint, decoded, alignment, None, Splices(spans))
    merged = WindowWords(words, [DecodedWindow(DecodedText(decoded.tokens, "en"), decoded)], [])
    found = make_segments(merged, spans, Settings())
    return [(each.text, each.words[0].start / RATE, each.words[-1].end / RATE) for each in found]


def test_a_segment_ends_with_a_sentence_but_not_with_an_abbreviation(tiny):
    found = segments(tiny.checkpoint, [" Ask Mr. Green. He knows."], [(100, 130)])
    assert found == [("Ask Mr. Green.", 100, 104), ("He knows.", 105, 107)]


def test_a_long_splice_ends_a_segment_and_a_short_one_does_not(tiny):
    found = segments(tiny.checkpoint, [" one two three"], [(10, 12), (13.5, 60)])
    assert found == [("one two three", 10, 14.5)]
    found = segments(tiny.checkpoint, [" one two three"], [(10, 12), (50, 60)])
    assert found == [("one two", 10, 12), ("three", 50, 51)]


def test_timestamps_end_segments_and_text_after_the_last_is_kept(tiny):
    parts = [0, " one two", 4, 6, " three"]
    found = segments(tiny.checkpoint, parts, [(0, 9)], aligned=False)
    assert found == [("one two", 0, 4), ("three", 6, 9)]


def test_a_timestamp_past_the_audio_ends_where_the_audio_does(tiny):
    found = segments(tiny.checkpoint, [0, " one", 29], [(30, 35)], aligned=False)
    assert found == [("one", 30, 35)]


def test_a_number_that_was_said_in_parts_has_a_word_for_each(tiny):
    found = segments(tiny.checkpoint, [" 15-7-9 again"], [(0, 1), (6, 8), (13, 17)])
    assert [text for text, *_ in found] == ["15", "7", "9 again"]


def test_an_ordinary_word_is_not_split_at_a_splice(tiny):
    found = segments(tiny.checkpoint, [" tapemill runs"], [(0, 1), (6, 12)])
    assert " ".join(text for text, *_ in found) == "tapemill runs"
