import itertools
from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from tapemill.configs.settings import Settings
from tapemill.model.whisper.alignment import Alignment
from tapemill.model.whisper.decoding.fallback import DecodingResult
from tapemill.stages.regions import label_regions, merge_regions
from tapemill.stages.whisper.decode import DecodedText, DecodedWindow
from tapemill.stages.whisper.postprocess.aligned_words import time_words
from tapemill.stages.whisper.second_pass import WindowWords
from tapemill.stages.whisper.segments import make_segments
from tapemill.stages.windows import to_recording_time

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
    alignment = Alignment(starts, (0.9,) * count, starts, (0.9,) * count) if aligned else None
    length = sum(b - a for a, b in spans) * RATE
    words = time_words(checkpoint, decoded, alignment, None, length)
    merged = WindowWords(words, [DecodedWindow(DecodedText(decoded.tokens, "en"), decoded)], [])
    found = make_segments(merged, [(a * RATE, b * RATE) for a, b in spans], Settings())
    return [(each.text, each.words[0].start / RATE, each.words[-1].end / RATE) for each in found]


def test_a_segment_ends_with_a_sentence_but_not_with_an_abbreviation(tiny):
    found = segments(tiny.checkpoint, [" Ask Mr. Green. He knows."], [(100, 130)])
    assert found == [("Ask Mr. Green.", 100, 104), ("He knows.", 105, 107)]


def test_a_splice_ends_a_segment(tiny):
    found = segments(tiny.checkpoint, [" one two three"], [(10, 12), (50, 60)])
    assert found == [("one two", 10, 12), ("three", 50, 51)]


def test_timestamps_end_segments_and_text_after_the_last_is_kept(tiny):
    parts = [0, " one two", 4, 6, " three"]
    found = segments(tiny.checkpoint, parts, [(0, 9)], aligned=False)
    assert found == [("one two", 0, 4), ("three", 6, 9)]


def test_a_timestamp_past_the_audio_ends_where_the_audio_does(tiny):
    found = segments(tiny.checkpoint, [0, " one", 29], [(30, 35)], aligned=False)
    assert found == [("one", 30, 35)]


@given(
    st.lists(st.integers(0, 40_000), min_size=2, max_size=60),
    st.lists(st.tuples(st.integers(1, 9999), st.integers(480, 9999)), min_size=1, max_size=4),
)
def test_placed_words_have_a_length_an_order_and_one_span(marks, sizes):
    edges = list(itertools.accumulate(size for pair in sizes for size in pair))
    spans = list(zip(edges[::2], edges[1::2], strict=True))
    placed = to_recording_time(list(itertools.pairwise(sorted(marks))), spans)
    assert len(placed) == len(marks) - 1
    assert all(spans[home][0] <= start < end <= spans[home][1] for home, (start, end) in placed)
    assert all(a[1][1] <= b[1][0] for a, b in itertools.pairwise(placed))


def test_sound_without_words_gets_a_reason():
    spans, words = (
        [(0, 20 * RATE), (30 * RATE, 31 * RATE)],
        [(RATE, 2 * RATE), (3 * RATE, 9 * RATE)],
    )
    found = merge_regions(
        label_regions(spans, words, missed=[(12 * RATE, 15 * RATE)]), damaged=[(4 * RATE, 5 * RATE)]
    )
    assert [(each.start // RATE, each.end // RATE, each.kind) for each in found] == [
        (0, 4, "speech"),
        (4, 5, "damaged"),
        (5, 9, "speech"),
        (9, 12, "not_speech"),
        (12, 15, "missed"),
        (15, 20, "not_speech"),
        (30, 31, "not_speech"),
    ]
