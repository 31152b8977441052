# ruff: noqa: RUF001
import csv
import html
import io
import itertools
import json
import re

import pytest
import srt
import webvtt
from hypothesis import given
from hypothesis import strategies as st

from tapemill.configs.settings import SubtitleSettings
from tapemill.formats.breaks import width
from tapemill.formats.cues import make_cues
from tapemill.formats.writers import render_cues, render_text
from tapemill.text.words import split_text


def segment(text, start=0.0, each=0.35, **more):
    words = [
        {"word": word, "start": start + n * each, "end": start + (n + 1) * each}
        for n, word in enumerate(split_text(text))
    ]
    return {"text": text, "start": start, "end": words[-1]["end"], "words": words, **more}


def written(kind, *segments, language="en", seconds=3600, **limits):
    ordered = sorted(segments, key=lambda each: each["start"])
    result, limits = {"segments": ordered, "language": language}, SubtitleSettings(**limits)
    if kind not in ("srt", "vtt"):
        return render_text(kind, result)
    return render_cues(kind, make_cues(result, seconds, limits, kind == "srt"), limits)


def cues(*segments, **given):
    parsed = srt.parse(written("srt", *segments, **given))
    return [(cue.start.total_seconds(), cue.end.total_seconds(), cue.content) for cue in parsed]


def test_cues_and_lines_end_where_the_sense_does():
    text = (
        " The wind came from the west during the night, but now the weather is calm again."
        " Seven fishing boats went out before the sun was up."
    )
    assert [content for _, _, content in cues(segment(text))] == [
        "The wind came from the west\nduring the night,",
        "but now the weather is calm again.",
        "Seven fishing boats went out\nbefore the sun was up.",
    ]


def test_a_short_cue_stays_to_be_read_but_spans_no_long_pause():
    found = cues(segment(" Yes,", 1), segment(" perhaps.", 9), seconds=9.5)
    assert found == [(1, 2, "Yes,"), (9, 9.5, "perhaps.")]


def test_text_without_spaces_is_half_as_long_and_no_line_starts_with_a_mark():
    text = "今天早上海面上有很浓的雾，但是我们仍然可以看到远处的灯塔。渔船都已经回到了港口。"
    lines = [
        line for *_, each in cues(segment(text, each=0.2), language="zh") for line in each.split()
    ]
    assert "".join(lines) == text
    assert all(len(line) <= 21 and line[-1] in "，。" for line in lines)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("boat", 4),
        ("cafe\u0301", 4),
        ("海灯。", 6),
        ("한국", 4),
        ("น้ำที่", 3),
        ("दिल्ली", 5),
        ("a\u200d", 1),
    ],
)
def test_width_counts_the_room_that_text_takes(text, expected):
    assert width(text) == expected


def test_a_word_longer_than_a_line_is_kept_whole():
    found = cues(segment(" The Donaudampfschifffahrtsgesellschaft sails."), line_length=12)
    assert " ".join(each for *_, each in found).split()[1] == "Donaudampfschifffahrtsgesellschaft"


def test_segments_without_word_times_are_cut_too():
    text = " One leg was too short, so I made a new one." * 4
    found = cues({"text": text, "start": 0, "end": 20})
    assert " ".join(each for *_, each in found).split() == text.split()
    assert max(end - start for start, end, _ in found) <= 7


def test_what_looks_like_markup_stays_text():
    said = segment(" a <b>c</b> & d --> {\\an8}e\n\nf", speaker="<Ann> & Bo")
    (cue,) = webvtt.from_string(written("vtt", said))
    assert (html.unescape(cue.voice), html.unescape(cue.text)) == (
        "<Ann> & Bo",
        "a <b>c</b> & d --> {\\an8}e  f",
    )
    ((*_, content),) = cues(said)
    assert not any(markup in content for markup in ("<b", "</", "<A", "-->", "{\\"))


def test_a_spreadsheet_gets_no_formula():
    table = written("tsv", segment(' =1+1 "x"\ty', speaker="@Ann"))
    rows = list(csv.reader(io.StringIO(table), delimiter="\t"))
    assert (rows[0], rows[1][2:]) == (
        ["start", "end", "text", "speaker"],
        ['\'=1+1 "x" y', "'@Ann"],
    )


def test_highlighting_underlines_each_word_from_its_start():
    assert cues(segment(" Good morning.", each=0.5), highlight_words=True) == [
        (0, 0.5, "<u>Good</u> morning."),
        (0.5, 1, "Good <u>morning.</u>"),
    ]


def test_a_spoken_timing_is_no_timing():
    ((*_, content),) = cues(segment(" 00:00:01,000 --> 00:00:02,000"))
    assert not re.search(r"\d+:\d+:\d+", content)


WIND = " The wind came from the west and the boats all stayed in the harbour that whole day."


def test_an_interjection_hides_nothing_that_is_said_after_it():
    found = cues(segment(WIND, speaker="A"), segment(" Okay.", 0.2, speaker="B"))
    assert found[-1][2].endswith("whole day.")
    assert found[-1][1] >= 0.35 * len(WIND.split())


def test_speakers_who_talk_at_once_share_cues_that_last():
    both = [segment(WIND * 3, 0.1 * n, channel=n, speaker=name) for n, name in enumerate("AB")]
    found = cues(*both)
    assert min(end - start for start, end, _ in found) >= 1
    assert all(re.fullmatch(r"A: .*\nB: .*", content) for *_, content in found)
    assert re.search(r"\n<v A>The wind.*</v>\n<v B>The wind.*</v>\n\n", written("vtt", *both))
    unnamed = [segment(WIND, 0.1 * n, channel=n) for n in (0, 1)]
    assert re.fullmatch(r"- The wind.*\n- The wind.*", cues(*unnamed)[0][2])


def test_no_speech_gives_valid_empty_files():
    assert [written(kind) for kind in ("srt", "vtt", "txt")] == ["", "WEBVTT\n\n", ""]
    assert json.loads(written("json"))["segments"] == []


WORDS = st.sampled_from([" a", " the", " boat,", " lighthouse.", " Njord", " and", "海", "灯。"])
TURNS = st.lists(
    st.tuples(st.floats(0, 4), st.floats(0.01, 1.5), st.lists(WORDS, min_size=1, max_size=25)),
    max_size=4,
)


@pytest.mark.parametrize(("lines", "line_length"), [(1, 20), (2, 42), (3, 30)])
@given(st.lists(TURNS, min_size=1, max_size=2))
def test_cues_keep_every_word_and_every_limit(lines, line_length, channels):
    segments = []
    for channel, turns in enumerate(channels):
        now = 0
        for pause, each, words in turns:
            segments.append(segment("".join(words), now + pause, each, speaker="AB"[channel]))
            now = segments[-1]["end"]
    seconds = max((each["end"] for each in segments), default=0)
    found = cues(*segments, seconds=seconds, lines=lines, line_length=line_length)
    times = [0, *itertools.chain.from_iterable(each[:2] for each in found), seconds]
    assert times == sorted(times)
    for start, end, content in found:
        assert 0 < round(end - start, 3) <= 7
        assert len(content.split("\n")) <= lines
        assert max(map(width, content.split("\n"))) <= line_length
    for name in "AB":
        turns = (turn for *_, each in found for turn in re.split(r"\n(?=[AB]: )", each))
        shown = "".join(turn[3:] for turn in turns if turn.startswith(f"{name}: "))
        said = "".join(each["text"] for each in segments if each["speaker"] == name)
        assert "".join(shown.split()) == "".join(said.split())
