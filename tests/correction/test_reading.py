import json

import pytest

from tapemill.configs.errors import UsageError
from tapemill.correction.labels import split_labels
from tapemill.correction.titles import without_title
from tapemill.text.readers.transcripts import Heard, read_transcript


def read(tmp_path, name, text, known=(), heard="", unedited=(), encoding="utf-8"):
    (tmp_path / name).write_bytes(text.encode(encoding))
    lines, terms = read_transcript(tmp_path / name, unedited or [heard]), Heard([heard]).terms
    lines = split_labels(without_title(name, lines, terms), known, terms)
    return [f"{line.speaker}|{line.text}" if line.speaker else line.text for line in lines]


CUE = "00:00:01,000 --> 00:00:02,000\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_an_srt_as_editors_save_it(tmp_path, encoding):
    text = (
        f"1\n{CUE}{{\\an8}}<font color=red>Zoë: <i>Good</i></font>\nmorning.\n2\n"
        f"0:00:02.5-->0:00:03.0 X1:0\nIt is\n\nlate.\n\n\n{CUE}Dr. Bo Li: 1984"
        f"\n\n7\n{CUE}42\n\n8\n{CUE}"
    )
    assert read(tmp_path, "a.SRT", text.replace("\n", "\r\n"), encoding=encoding) == [
        "Zoë|Good morning.",
        "Zoë|It is late.",
        "Dr. Bo Li|1984",
        "Dr. Bo Li|42",
    ]


@pytest.mark.parametrize(
    ("name", "text", "wanted"),
    [
        (
            "a.vtt",
            "WEBVTT - x\n\nSTYLE\n::cue {}\n\nintro\n00:01.000 --> 00:02.000 line:0\n"
            "<v.loud Ann &amp; co>a &lt;b&gt;</v> <v Bo>c<00:01.500> d\n\nNOTE hm\n\nnext\n"
            "00:02.000 --> 00:03.000\n<c.red>e</c>\n",
            ["Ann & co|a <b>", "Bo|c d", "Bo|e"],
        ),
        ("a.srt", f"1\n{CUE}- Yes.\n- No <\u2060i>.\n", ["Yes.", "No <i>."]),
        ("a.srt", f"1\n{CUE}早上\n好。\n", ["早上好。"]),
        ("a.srt", f"1\n{CUE}It goes as\nfollows: so.\n", ["It goes as follows: so."]),
        (
            "a.srt",
            "".join(
                f"00:00:0{n},000 --> 00:00:0{n + 1},000\n{text}\n\n"
                for n, text in enumerate(
                    ["<u>a</u> b c", "a <u>B</u> c", "a b <u>c</u>", "<u>a</u> b"]
                )
            ),
            ["a B c", "a b"],
        ),
        ("a.txt", f"{CUE}a cue\n", ["a cue"]),
        ("a.txt", "[00:01.000 --> 00:02.000]  As whisper prints.\n", ["As whisper prints."]),
        (
            "a.txt",
            "[0:00:01] agent: Hi.\n\ncaller:\nHo.\ncaller: 10:30 it is",
            ["agent|Hi.", "caller|Ho.", "caller|10:30 it is"],
        ),
        (
            "a.txt",
            "[SPEAKER_01]: Hi.\nAnn (01:02): Ho.\n张三\uff1a好",
            ["SPEAKER_01|Hi.", "Ann|Ho.", "张三|好"],
        ),
        ("a.txt", "Hello.\nWarning: it is hot.", ["Hello.", "Warning: it is hot."]),
        ("a.txt", "Ann: Hi.\nshe told me: go", ["Ann|Hi.", "Ann|she told me: go"]),
        ("a.tsv", "start\tend\ttext\tspeaker\n0\t9\t'=1 \"x\tAnn\n", ['Ann|=1 "x']),
        ("a.tsv", 'speaker\ttext\nAnn\t"So" it is\nBo\t"a ""b"""', ['Ann|"So" it is', 'Bo|a "b"']),
        ("a.txt", "Dr.\xa0Bo:\xa0Et\xa0toi\xa0?", ["Dr. Bo|Et toi\xa0?"]),
        ("a.txt", "\x1b[32mAnn: Hi.\x1b[0m", ["Ann|Hi."]),
        ("a.txt", "Li, Bo: a\nLi, Bo: b", ["Li, Bo|a", "Li, Bo|b"]),
        ("a.json", '[{"words": [{"word": "a"}, {"word": "b"}], "speaker": "Bo"}]', ["Bo|a b"]),
    ],
)
def test_text_and_speakers_come_through_and_markup_does_not(tmp_path, name, text, wanted):
    assert read(tmp_path, name, text) == wanted


def test_words_that_the_model_heard_are_no_label(tmp_path):
    assert read(tmp_path, "a.txt", "Note: it is.", heard="note it is") == ["Note: it is."]
    text = "My dear Americans: ask."
    assert read(tmp_path, "a.txt", text, heard="my fellow americans ask") == [text]


def test_edits_in_any_repeat_of_a_highlighted_cue_are_all_taken(tmp_path):
    def cues(*texts):
        timed = (
            f"00:00:0{n},000 --> 00:00:0{n + 1},000\n{text}\n\n" for n, text in enumerate(texts)
        )
        return read(tmp_path, "a.srt", "".join(timed), unedited=["so what you can"])

    assert cues("<u>so</u> what we can", "so <u>what</u> we can", "so what <u>you</u> can") == [
        "so what we can"
    ]
    assert cues("<u>So</u> what you can", "so <u>that</u> you can", "so what <u>you</u> can") == [
        "So that you can"
    ]
    with pytest.raises(UsageError, match='change "you" in different ways'):
        cues("<u>so</u> what we can", "so <u>what</u> I can", "so what <u>you</u> can")


def test_edits_to_jsons_whole_text_join_those_to_its_segments_and_keep_the_speakers(tmp_path):
    segments = [{"text": " a b", "speaker": "Ann"}, {"text": " c D", "speaker": "Bo"}]
    text = json.dumps({"text": " a x y c d", "segments": segments})
    assert read(tmp_path, "a.json", text, unedited=["a b", "c d"]) == ["Ann|a x y", "Bo|c D"]


@pytest.mark.parametrize("edited", ["whole", "text", "word"])
def test_json_may_be_edited_in_any_of_its_copies(tmp_path, edited):
    whole, text, word = (" new" if each == edited else " old" for each in ("whole", "text", "word"))
    result = {"text": whole, "segments": [{"text": text, "words": [{"word": word}]}]}
    assert read(tmp_path, "a.json", json.dumps(result), unedited=["old"]) == ["new"]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.srt", "", "holds no words"),
        ("a.vtt", "WEBVTT\n\n", "holds no words"),
        ("a.srt", f"1\n{CUE}a\n\n2\n00:00:0x --> 1\nb", "line 6: the cue's times"),
        ("a.txt", "{\\rtf1 hello}", "Save it as"),
        ("a.docx", "PK", "not a Word document"),
        ("a.doc", "x", "Save it as"),
        ("a.srt", f"1\n00:00:00,000\na\n\n2\n{CUE}b", "line 2: the cue's times"),
        ("a.csv", "0,3000,Hello\n", "line 1: no column is named text"),
        ("a.csv", 'start,text\n0,a\n1,"b\n2,c', "line 3: .* quotes"),
        ("a.csv", "start,text,speaker\n0,a, b,Ann", "line 2: its cells do not fit"),
        ("a.csv", "start,text\n0,#NAME?", "line 2: a spreadsheet took"),
        ("a.json", '{"text":\n "a"b"}', "line 2: this is not valid JSON"),
        ("a.json", '{"segments": [3]}', "is not a transcript"),
        ("a.json", '{"segments": [{"text": "a", "start": NaN, "end": 1}]}', "is not a transcript"),
    ],
)
def test_a_file_that_is_no_transcript_is_refused(tmp_path, name, text, message):
    with pytest.raises(UsageError, match=message):
        read(tmp_path, name, text)


A, B = "Hello, this is the bank. How can I help?", "Hi. We met at 10:30"
HEARD = "hello this is the bank how can i help hi we met at 1030"
TITLE = "Interview with Dave Roe\nDate: 3 May 2024\n\n"


@pytest.mark.parametrize("title", ["", TITLE])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("otter.txt", "{a}  0:05  \n{A}\n\n{b}  0:10  \n{B}\n\nTranscribed by https://otter.ai\n"),
        ("word.txt", "00:00:05 {a}\n{A}\n00:00:10 {b}\n{B}\n"),
        ("zoom.txt", "[{a}] 14:02:05\n{A}\n\n[{b}] 14:02:10\n{B}\n"),
        ("teams.txt", "{a} started transcription\n\n{a}   0:05\n{A}\n\n{b}   0:10\n{B}\n"),
        ("rev.txt", "{a} (00:05):\n{A}\n\n{b} (00:10):\n{B}\n"),
        ("f4.txt", "{a}: {A} #00:00:09-6#\n\n{b}: {B} #00:00:14-6#\n"),
        ("after.txt", "{a}: 00:00:05 {A}\n{b}: [00:10] {B}\n"),
        ("between.txt", "{a} 00:00:05 {A}\n{b} 00:00:10 {B}\n"),
        ("end.txt", "{a}: {A} 00:00:09\n{b}: {B} (0:14)\n"),
        ("short.txt", "0:05 {a}: {A}\n0:10 {b}: {B}\n"),
        ("youtube.txt", "0:05\n{a}: {A}\n0:10\n{b}: {B}\n"),
        ("range.txt", "[00:00:05 - 00:00:09] {a}: {A}\n\n[00:00:10 - 00:00:14] {b}: {B}\n"),
        ("cells.txt", "00:05\t{a}\t{A}\n00:10\t{b}\t{B}\n"),
        ("teams.txt", "0:0:5.7 --> 0:0:9.6\n{a}\n{A}\n0:0:10.8 --> 0:0:14.6\n{b}\n{B}\n"),
        ("a.sbv", "0:00:05.720,0:00:09.650\n{a}: {A}\n\n0:00:10.820,0:00:14.690\n{b}: {B}\n"),
        (
            "a.srt",
            f"1\n00:00:00,000 00:00:03,000\n{{a}}: {{A}}&nbsp;\n\n2\n{CUE}{{b}}:&nbsp;{{B}}\n",
        ),
        ("a.srt", f"1\n{{a}}: {{A}}\n\n2\n{CUE}{{b}}: {{B}}\n"),
        ("a.srt", f"1\n{CUE}{{a}}: {{A}}\n\n2\n{{b}}: {{B}}\n"),
        ("a.srt", f"{CUE.strip()} {{a}}: {{A}}\n{CUE.strip()} {{b}}: {{B}}\n"),
        ("a.csv", 'Start,Speaker,Text\n0,{a},"{A}"\n,,\n9,{b},{B},\n'),
        ("a.csv", "start;speaker;text\n0;{a};{A}\n9;{b};{B}\n"),
        ("a.csv", "start,speaker,text\n0,{a},{A}\n9,{b},{B}\n"),
    ],
)
@pytest.mark.parametrize(
    "names", [("Pat Doe", "Speaker 2"), ("Pat Doe | Valley Bank", "Dr. David van der Roe")]
)
def test_what_other_tools_save_gives_only_speech_and_speakers(tmp_path, title, name, text, names):
    text = title + text.format(A=A, B=B, a=names[0], b=names[1])
    if title and f"\n1\n{names[0]}" in text:
        text = text.removeprefix(title)  # a cue without times cannot be told from a title above it
    assert read(tmp_path, name, text, heard=HEARD) == [f"{names[0]}|{A}", f"{names[1]}|{B}"]


@pytest.mark.parametrize(
    "text",
    [
        "We met at 10:30\nand left at noon.\nIt rained.",
        "Good Morning\n\nIt is late.",
        "CHAPTER ONE\nIT WAS LATE",
        "Okay\nIt is late.\nOkay\nGo home.\nOr stay.",
        "She said that it was\nlate, and she went.\nSo did I.",
    ],
)
def test_speech_that_looks_like_a_heading_a_title_or_a_time_stays(tmp_path, text):
    found = read(tmp_path, "a.txt", text, heard="good morning it is late")
    assert found == list(filter(None, text.split("\n")))


def test_a_line_with_a_time_and_one_word_is_speech_where_every_line_has_a_time(tmp_path):
    text = "00:00:01 Hello there.\n00:00:05 Okay\n00:00:09 Bye."
    assert read(tmp_path, "a.txt", text) == ["Hello there.", "Okay", "Bye."]


@pytest.mark.parametrize("separator", ",;\t")
def test_a_cell_may_hold_line_breaks_and_quotes(tmp_path, separator):
    text = 'start|end|text\n0|9|"One,\n""two""."\n9|12|Three\nand more'.replace("|", separator)
    assert read(tmp_path, "a.csv", text) == ['One, "two".', "Three", "and more"]


def test_rolling_captions_give_each_line_once_and_a_true_repeat_twice(tmp_path):
    shown, lines = [], ["and so", "ask not", "ask not", "what"]
    for before, line in zip([" ", *lines], lines, strict=False):
        shown += [f"{before}\n{line.replace(' ', '<00:00:01.100><c> ')}</c>", f"{line}\n "]
    text = "".join(f"00:01.000 --> 00:02.000 align:start position:0%\n{each}\n\n" for each in shown)
    assert read(tmp_path, "a.vtt", f"WEBVTT\nKind: captions\nLanguage: en\n\n{text}") == lines
    assert read(tmp_path, "a.srt", f"{CUE}No.\n\n" * 4) == ["No."] * 4


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("Иванов пришёл домой.", "cp1251"),
        ("我们今天在家里吃饭。", "gbk"),
        ("今日は天気がいいですね。", "cp932"),
    ],
)
def test_a_code_page_is_read_and_named(tmp_path, caplog, text, encoding):
    assert read(tmp_path, "a.txt", text, encoding=encoding) == [text]
    assert "a.txt is not Unicode, so it is read as" in caplog.text


@pytest.mark.parametrize(
    ("name", "text", "heard", "wanted"),
    [
        ("a.txt", "[0:00:00] And So\n\nask not.\n\n[0:00:08] Ask.", "", "And So/ask not./Ask."),
        ("a.txt", "[0:00:00] And So\n\nask not.", "and so ask not", "And So/ask not."),
        ("a.txt", "Guten Tag #00:00:03-2#\nWie geht es?", "guten tag", "Guten Tag/Wie geht es?"),
        ("a.txt", "Duration: 00:00:11\n\nAnn: So.\nBo: No.", "", "Ann|So./Bo|No."),
        ("a.txt", "[0:00:00] Ann:\nHello.\n\n[0:00:12] Bo: Fine.", "", "Ann|Hello./Bo|Fine."),
        ("a.txt", "对\n是吗。\n对\n好。", "", "对/是吗。/对/好。"),
        (
            "a.txt",
            "Speaker 1\nHo.\nSpeaker 2\nYeah\nSpeaker 1\nSo.",
            "",
            "Speaker 1|Ho./Speaker 2|Yeah/Speaker 1|So.",
        ),
        ("a.txt", "Ann\nHo.\nBo\nHi.\nAnn\nSo.\nBo\nNo.", "", "Ann|Ho./Bo|Hi./Ann|So./Bo|No."),
        (
            "a.txt",
            "Hello.\nSo, name, time, content, all.",
            "",
            "Hello./So, name, time, content, all.",
        ),
        (
            "a.txt",
            "Good morning, Doctor.\n\n[0:00:00] Ann: So.\nAnn: No.",
            "so",
            "Good morning, Doctor./Ann|So./Ann|No.",
        ),
        ("a.txt", "Ann: Siobhan speaking\n\nBo: So.", "shivon so", "Ann|Siobhan speaking/Bo|So."),
        (
            "a.txt",
            "A: When?\nB: 10:30\nA: 10:30 it is.",
            "when 10:30",
            "A|When?/B|10:30/A|10:30 it is.",
        ),
        ("a.txt", "I:Hello.\nB:Fine.\nI:Good.", "", "I|Hello./B|Fine./I|Good."),
        (
            "a.txt",
            "[bo.li] 10:00:04\nHi.\n[1617555] 10:00:09\nHo.\n[Cy] 10:00:11",
            "",
            "bo.li|Hi./1617555|Ho.",
        ),
        (
            "a.txt",
            "A: Hi.\n2nd nurse: Ho.\n+1 617-555: So.\nA: No.",
            "",
            "A|Hi./2nd nurse|Ho./+1 617-555|So./A|No.",
        ),
        (
            "a.txt",
            "I: Ann Lee\nP: P01, female\nDate: 8 May\n\nI: Hi.\nP: Ho.",
            "hi ho",
            "I|Hi./P|Ho.",
        ),
        ("a.txt", "Audio file\nx.mp3\nTranscript\nHello there.", "hello there", "Hello there."),
        ("a.txt", "0:03\n3 seconds\nhi\n1:05\n1 minute, 5 seconds\nho", "", "hi/ho"),
        (
            "a.srt",
            f"{CUE}WE GO\nHOME\n\n{CUE}AND SO\nON",
            "we go home and so on",
            "WE GO HOME/AND SO ON",
        ),
        (
            "a.srt",
            f"{CUE}So.\n\n{CUE}So. No.\n\n{CUE}Hi.\n\n{CUE}Hi. Ho.",
            "",
            "So./So. No./Hi./Hi. Ho.",
        ),
        ("a.srt", f"{CUE}It was in\n1984\n{CUE}or so.", "", "It was in 1984/or so."),
        (
            "a.vtt",
            f"{CUE}Li, Ann\nHi.\n{CUE}Li, Ann\n{CUE}Li, Ann\nSo.\n{CUE}bo (Guest)\nHo.",
            "",
            "Li, Ann|Hi./Li, Ann|So./bo (Guest)|Ho.",
        ),
        ("a.csv", "Who,Text\nAnn,Hi.", "", "Ann|Hi."),
    ],
)
def test_speech_and_what_is_only_printed_are_told_apart(tmp_path, name, text, heard, wanted):
    assert "/".join(read(tmp_path, name, text, heard=heard)) == wanted
