import pytest
from hypothesis import given
from hypothesis import strategies as st

from tapemill.configs.errors import RunError, UsageError
from tapemill.configs.loading import load_settings
from tapemill.text.readers.patterns import load_redaction
from tapemill.text.redaction.edited_files import redact_content
from tapemill.text.redaction.markers import MARKER, redact_texts

DIGITS = load_redaction(["digits:4"])


def redacted(text, language="en", redaction=DIGITS):
    """Bars part the segments, and # stands for the marker."""
    return "|".join(redact_texts(text.split("|"), language, redaction)).replace(MARKER, "#")


@pytest.mark.parametrize(
    ("language", "text", "wanted"),
    [
        ("en", "It is 4111-1111-1111-1111, thanks.", "It is #, thanks."),
        ("en", "It is 4, 1, 1, 1.", "It is #."),
        ("en", "It is 41.|11.|Thanks.", "It is #.|#.|Thanks."),
        ("en", "Four one, um, one 1 please", "# please"),
        ("en", "four-one-one-one", "#"),
        ("en", "forty-one eleven", "#"),
        ("en", "double five oh nine is it", "# is it"),
        ("en", "oh one two oh", "#"),
        ("en", "3 for 1 7", "#"),
        ("en", "It is for one one niner", "It is #"),
        ("en", "It is for 7195283 too.", "It is #."),
        ("en", "It ran from 1990 to 1995.", "It ran from # to #."),
        ("en", "555, I mean, 123", "#"),
        ("en", "411 four zeros 22", "#"),
        ("ja", "ゼロキュウゼロイチです", "#です"),
        ("en", "5 5.|Okay.|Mm-hmm.|1 2", "#.|#.|#.|#"),
        ("en", "two thousand and five", "#"),
        ("en", 'He said "AB12CD34".', 'He said "#".'),
        ("en", "It is 53, bravo, 29, kilo, 7. Thanks.", "It is #. Thanks."),
        ("en", "Alpha Bravo 1 2 x-ray 3 4 zulu, yes", "#, yes"),
        ("en", "It is 72, B as in boy, 41, see as in cat. Thanks.", "It is #. Thanks."),
        ("en", "7-2, be as in boy for 19, tango, for 8. Bye.", "#. Bye."),
        ("en", "5 3 N as in New York, 2 Adam 9", "#"),
        ("en", "In 1999, just as in Paris", "In #, just as in Paris"),
        ("en", "12 M for mother 34", "#"),
        ("de", "12, B wie Berlin, 34", "#"),
        ("en", "In November 2024 we left.", "In November # we left."),
        ("en", "It was $1,250.", "It was #."),
        ("de", "Die Nummer ist viertausendeinhundertelf.", "Die Nummer ist #."),
        ("de", "einundvierzig, elf, danke", "#, danke"),
        ("fr", "C'est quatre-vingt-dix-sept, zéro, deux.", "C'est #."),
        ("es", "Es cuarenta y uno, once.", "Es #."),
        ("ru", "Номер сорок один, одиннадцать.", "Номер #."),
        ("zh", "卡号是四幺幺幺。", "卡号是#。"),
        ("ja", "番号は４１１１です", "番号は#です"),
        ("ar", "الرقم ٤١١١", "الرقم #"),
        ("haw", "four one one one", "#"),
    ],
)
def test_runs_of_digits_go_however_they_are_written(language, text, wanted):
    assert redacted(text, language) == wanted


@pytest.mark.parametrize(
    "text",
    [
        "I have 2 dogs and 3 cats, and one more for two days.",
        "It costs $89, or one hundred twenty-one with tax.",
        "Oh, oh, oh, oh, someone is often too late.",
        "From 10 to 20.",
        "I gave 5 to Mary, 3 to John and 2 to Paul.",
        "It was 100 for Mike. She is 45, Mary is 47.",
    ],
)
def test_short_numbers_stay(text):
    assert redacted(text) == text


NAMES = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]


@given(
    st.lists(
        st.tuples(
            st.integers(0, 9), st.booleans(), st.sampled_from([" ", ", ", "-", ".|", " uh "])
        ),
        min_size=4,
        max_size=20,
    )
)
def test_no_grouping_leaves_a_digit_and_a_second_pass_changes_nothing(digits):
    number = "".join((NAMES[n] if spelled else str(n)) + gap for n, spelled, gap in digits)
    once = redact_texts(f"Card {number} thanks".split("|"), "en", DIGITS)
    assert not any(word in "".join(once) for word in [*NAMES, *"0123456789"])
    assert redact_texts(once, "en", DIGITS) == once


def test_patterns_ignore_case_run_across_segments_and_take_whole_words(tmp_path):
    (file := tmp_path / "p.txt").write_text(
        "# names\r\nann\\W+o'hara\r\n\r\n@\\w+\r\nx*\r\n", "utf-16"
    )
    text = "Ask Ann.|O\u2019Hara's at me@home, she is."
    assert redacted(text, redaction=load_redaction([str(file)])) == "Ask #.|# at #, she is."


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a\n(secret", "line 2: this is not a regular"),
        ("# no\n", "has no patterns"),
        ("a{99999}", "9,999"),
        ("(?:a{9999}){9999}", "too much memory"),
        ("(" * 40 + "a" + ")+" * 40, "too much memory"),
        ("a{9999}\n" * 200, "line 10\\d: .* too much memory"),
    ],
)
def test_a_bad_file_is_refused_without_quoting_it(tmp_path, content, message):
    (tmp_path / "p.txt").write_text(content)
    with pytest.raises(UsageError, match=message) as error:
        load_settings(redact=tmp_path / "p.txt")
    assert "secret" not in str(error.value)


@pytest.mark.parametrize("rule", ["digits:0", "digits:x", "digits:"])
def test_a_bad_count_is_refused(rule):
    with pytest.raises(UsageError, match="N from 1 to 99"):
        load_settings(redact=rule)


def test_a_pattern_that_never_ends_is_stopped(tmp_path, monkeypatch):
    monkeypatch.setattr("tapemill.text.redaction.markers._SECONDS", 0.05)
    (tmp_path / "p.txt").write_text(r"(\w|\w\w| )+(?<!a)$")
    with pytest.raises(RunError, match="line 1: the pattern took over"):
        redacted("aaaaaaaa " * 99 + "a", redaction=load_redaction([str(tmp_path / "p.txt")]))


@pytest.mark.parametrize(
    ("text", "wanted"),
    [
        (
            "1001\n00:00:01,000 --> 00:00:02,000\nAnn: <i>It is 4 1</i>\n\n"
            "1002\n00:00:02,000 --> 00:00:03,000\nAnn: one one, yes\n",
            "1001\n00:00:01,000 --> 00:00:02,000\nAnn: <i>It is #</i>\n\n"
            "1002\n00:00:02,000 --> 00:00:03,000\nAnn: #, yes\n",
        ),
        (
            "start\tend\ttext\tspeaker\n0\t9\tPin 411\tAnn\n9\t99\t739\tAnn\n",
            "start\tend\ttext\tspeaker\n0\t9\tPin #\tAnn\n9\t99\t#\tAnn\n",
        ),
        (
            "Ann: Pin 411.\nBo: Go ahead please.\nAnn: 739\n",
            "Ann: Pin #\nBo: Go ahead please.\nAnn: #\n",
        ),
        ("4111 -> 2222 ok\n", "# ok\n"),
        ("start\tend\ttext\n1000\t2000\tPin 4111\n", "start\tend\ttext\n1000\t2000\tPin #\n"),
        (
            '{"text": " Pin", "segments": [{"start": 1234, "text": " Pin", "tokens": [1], '
            '"words": [{"word": " 4111"}]}]}',
            '{"text": " Pin", "segments": [{"start": 1234, "text": " Pin", "tokens": []}]}\n',
        ),
    ],
)
def test_an_edited_file_loses_its_secrets_and_keeps_its_times(tmp_path, text, wanted):
    redacted = redact_content(tmp_path, text.encode(), "en", DIGITS)
    assert redacted.decode() == wanted.replace("#", MARKER)
    assert redact_content(tmp_path, redacted, "en", DIGITS) is redacted


@pytest.mark.parametrize(
    ("language", "names", "text", "wanted"),
    [
        (
            "en",
            "Ian|Al|Ed|Don",
            "All physicians edit, don't they?",
            "All physicians edit, don't they?",
        ),
        ("en", "Ian|Al", "IAN'S here, and Al\u2019s too.", "# here, and # too."),
        ("en", "García|Zoe|Rene\u0301e", "Garcia met Zoë and Renée.", "# met # and #."),
        ("en", "Anne Marie|Dr. Li", "Anne-Marie, or Annemarie, saw Dr Li.", "#, or #, saw #."),
        ("en", "Ann Lee", "Ask Ann.|Lee knows, and Ann too.", "Ask #.|# knows, and Ann too."),
        ("en", "Al", "It is a L.", "It is a L."),
        ("en", "ann@x.org|Ivanov\\w*", "Mail ann@x.org or Ivanova.", "Mail # or #."),
        ("en", "1. Ian|2) Al|- Ed", "Ian, or Al or Ed", "#, or # or #"),
        ("en", "Shell|Adams|OBrien", "She'll see Adam's O'Brien.", "She'll see Adam's #."),
        ("en", "Li, Bo|J.Roe|Cy Wu (patient)", "Bo Li saw J. Roe and Cy Wu.", "# saw # and #."),
        ("en", "(617) 555|Ann, Bo, Cy", "Call (617) 555, or Bo.", "Call (#, or #."),
        ("de", "Al", "als", "als"),
        ("ar", "محمد", "ومحمد", "#"),
        ("de", "Anna", "Annas Haus", "# Haus"),
        ("sv", "Far", "Han får gå.", "Han får gå."),
        ("fr", "Anne", "Le livre d'Anne.", "Le livre #."),
        ("zh", "陈明", "我是陳明。", "我是#。"),
        ("ko", "김철수", "김철수는 왔다", "# 왔다"),
    ],
)
def test_a_name_matches_whole_words_however_written(tmp_path, language, names, text, wanted):
    (tmp_path / "p.txt").write_text(names.replace("|", "\n"))
    assert redacted(text, language, load_redaction([str(tmp_path / "p.txt")])) == wanted
