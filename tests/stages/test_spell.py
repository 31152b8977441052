# ruff: noqa: RUF001
import itertools
import time
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tapemill.configs.loading import load_settings
from tapemill.stages.spell import respell
from tapemill.stages.transcript import TimedText
from tapemill.text.scripts import is_spoken
from tapemill.text.words import Scores, Segment, Word, split_text


def heard(text, language="en", length=1000, pause=0):
    """Segments are parted by |. Every word is as long as the others."""
    segments, now = [], 0
    for part in text.split("|"):
        words = []
        for word in split_text(part):
            words.append(Word(word, now, now + length, 0.5))
            now += length
        segments.append(Segment(tuple(words), language, (), Scores(((1, 2),))))
        now += pause
    return segments


def written(segments):
    return "|".join("".join(word.text for word in each.words) for each in segments)


def timed(segments):
    return [[(word.text, word.start, word.end) for word in each.words] for each in segments]


def respelled(chosen, *channels):
    """Returns the first channel's segments."""
    text = TimedText(channels, (), tuple(range(len(channels))), None, None)
    return list(respell(text, chosen.export, Counter()).segments[0])


def corrected(segments, rules=(), script="auto"):
    return respelled(load_settings(replace=rules, settings={"export.script": script}), segments)


@pytest.mark.parametrize(
    ("rules", "before", "after"),
    [
        ({"nyord": "Njord"}, ' "NYORD," (nyord).', ' "Njord," (Njord).'),
        ({"mail": "post"}, " e-mail mailbox mail.com mail", " e-mail mailbox mail.com post"),
        (
            {"3": "three", "c": "see"},
            " 3.14 3,000 3:30 C++ C# 3,",
            " 3.14 3,000 3:30 C++ C# three,",
        ),
        ({"gonna": "going to"}, " Gonna go. Gonna, I Gonna", " Going to go. Going to, I going to"),
        ({"i phone": "iPhone"}, " I phone", " iPhone"),
        ({"nyord": "Njord"}, " Nyord's nyord’s d'Nyord", " Njord's Njord’s d'Njord"),
        ({"james": "Jim"}, " James' boat, 'to James' now", " Jim's boat, 'to Jim' now"),
        ({"macdonald": "McDonald's"}, " at MacDonald's.", " at McDonald's."),
        ({"don": "Dawn", "it": "IT"}, " don't, it's it", " don't, it's IT"),
        ({"don’t": "do not", "STRASSE": "Weg"}, " don't Straße", " do not Weg"),
        ({"a b": "x", "b c d": "y", "a": "z"}, " a b c d a b a", " z y x z"),
        ({"a": "b", "b": "c"}, " a b", " b c"),
        ({"see swift": "Sea Swift"}, " I see. Swift birds", " I see. Swift birds"),
        ({"dr. who": "Doctor Who"}, " with Dr.| Who?", " with Doctor| Who?"),
        ({"inc": "Inc."}, " Acme inc.", " Acme Inc."),
        ({"a.*": r"\1", "(b": "c"}, " ab a.* (b)", r" ab \1 c)"),
        ({"um": ""}, " Um, well, um, I see, um.", " Well, I see."),
        ({"um": ""}, ' "Um, um, so (um) yes, um," no', ' "So yes," no'),
        ({"um": ""}, " Yes.| Um.| No. Um. Um's go", " Yes.| No. Go"),
        ({"you know": ""}, " so you| know, then", " so| then"),
        ({"东经": "东京"}, "我去东经了。", "我去东京了。"),
        ({"嗯": "", "手机": "phone"}, "嗯，好的iPhone手机。", "好的iPhone phone。"),
        ({"iphone": "苹果", "ai": "AI"}, "用iPhone和ai的", "用苹果和AI的"),
        ({"き": "木", "コピ": "x"}, "きょうのき、コピー", "きょうの木、コピー"),
        ({"กรุงเทบ": "กรุงเทพ"}, "ไปกรุงเทบ|กัน", "ไปกรุงเทพ|กัน"),
        ({"b": "c"}, " a|b", " a| c"),
    ],
)
def test_rules(rules, before, after):
    assert written(corrected(heard(before), rules)) == after


def test_as_many_words_keep_their_times_and_others_share_the_span():
    rules = {"see swift": "Sea Swift", "tape mill": "tapemill", "gonna": "going to"}
    (words,) = timed(corrected(heard(" see swift tape mill gonna go"), rules))
    assert words == [
        (" Sea", 0, 1000),
        (" Swift", 1000, 2000),
        (" tapemill", 2000, 4000),
        (" going", 4000, 4714),
        (" to", 4714, 5000),
        (" go", 5000, 6000),
    ]


def test_no_new_word_spans_a_long_pause_between_segments():
    def times(right, pause):
        return timed(corrected(heard(" a b| c d", pause=pause), {"b c": right}))

    assert times("x", 100) == [[(" a", 0, 1000), (" x", 1000, 3100)], [(" d", 3100, 4100)]]
    assert times("x", 40_000)[0] == [(" a", 0, 1000), (" x", 1000, 2000)]
    assert times("x y z", 40_000)[1][:2] == [(" y", 42_000, 42_500), (" z", 42_500, 43_000)]
    assert times("x", 100_000) == timed(heard(" a b| c d", pause=100_000))


PHRASES = st.lists(st.sampled_from([" a", " B", "'s", ",", ".", '"', " (", ")", "猫", "犬", "ー"]))
SPOKEN = PHRASES.map("".join).filter(is_spoken)


@settings(max_examples=150)
@given(st.lists(SPOKEN, min_size=1, max_size=4), st.data(), st.sampled_from([1, 1000]))
def test_words_stay_in_order_and_inside_their_time(parts, data, length):
    before = heard("|".join(parts), length=length, pause=data.draw(st.sampled_from([0, 9000])))
    texts = [word.text for each in before for word in each.words]
    first = data.draw(st.integers(0, len(texts) - 1))
    wrong = "".join(texts[first : first + data.draw(st.integers(1, 3))])[:200]
    after = corrected(before, {wrong: data.draw(PHRASES.map("".join))[:200]})
    words = [word for each in after for word in each.words]
    assert all(each.words and each.tokens == (1, 2) for each in after)
    assert all(0 <= w.start < w.end <= before[-1].words[-1].end for w in words)
    assert all(a.end <= b.start for a, b in itertools.pairwise(words))
    assert all(is_spoken(word.text) for word in words)
    assert corrected(before, {"absent": "x"}) == before


def test_many_rules_take_no_longer_than_reading_them():
    chosen = load_settings(replace={f"w{n} x": f"y{n}" for n in range(10_000)})
    segments = heard("|".join(f" Some w{n} x here." for n in range(2500)))
    started = time.process_time()
    assert written(respelled(chosen, segments)).endswith("| Some y2499 here.")
    assert time.process_time() - started < 3


@pytest.mark.parametrize(
    ("script", "before", "after"),
    [
        ("auto", "你好|我们出发|頭髮很長|以後", "你好|我们出发|头发很长|以后"),
        ("auto", "我們走|头发很长，出发|以后|皇后在这里", "我們走|頭髮很長，出發|以後|皇后在這裡"),
        ("auto", "这是什么，他看著我們", "这是什么，他看着我们"),
        ("traditional", "我们为了OK", "我們為了OK"),
        ("traditional", "以后去台北", "以後去台北"),
        ("simplified", "乾隆的乾淨衣服", "乾隆的干净衣服"),
    ],
)
def test_chinese_keeps_one_script(script, before, after):
    segments = heard(before, "zh")
    found = corrected(segments, script=script)
    assert written(found) == after
    assert [[word[1:] for word in each] for each in timed(found)] == [
        [word[1:] for word in each] for each in timed(segments)
    ]


@pytest.mark.parametrize(
    ("script", "language", "text"),
    [
        ("traditional", "zh", "台灣的里長姓范，后妃在床上吃麵|干預了几案|裏面看着"),
        ("traditional", "yue", "佢哋食晒啲嘢，睇吓先"),
        ("simplified", "zh", "著名的乾隆为什么瞭望|显著"),
        ("simplified", "ja", "東京の図書館で勉強"),
        ("traditional", "ja", "学校の国語"),
    ],
)
def test_text_that_is_right_is_left_alone(script, language, text):
    for chosen in (script, "auto"):
        assert corrected(heard(text, language), script=chosen) == heard(text, language)


def test_japanese_does_not_choose_the_script_and_rules_come_after_it():
    segments = heard("東京", "ja") + heard("我们去|東經", "zh")
    assert written(corrected(segments, {"东经": "北京"})) == "東京|我们去|北京"


def test_channels_agree_on_a_script():
    first, second = heard("我們|我们", "zh")
    assert written(respelled(load_settings(), [second], [first])) == "我們"
