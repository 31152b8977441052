import json

import pytest

from tapemill.configs.errors import UsageError
from tapemill.correction.labels import split_labels
from tapemill.text.readers.transcripts import read_transcript


def read(tmp_path, name, text, known=(), heard="", unedited=(), encoding="utf-8"):
    (tmp_path / name).write_bytes(text.encode(encoding))
    lines = split_labels(read_transcript(tmp_path / name, unedited), known, heard.split())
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
        ("a.docx", "PK", "Save it as"),
        ("a.json", '{"text":\n "a"b"}', "line 2: this is not valid JSON"),
        ("a.json", '{"segments": [3]}', "is not a transcript"),
        ("a.json", '{"segments": [{"text": "a", "start": NaN, "end": 1}]}', "is not a transcript"),
    ],
)
def test_a_file_that_is_no_transcript_is_refused(tmp_path, name, text, message):
    with pytest.raises(UsageError, match=message):
        read(tmp_path, name, text)
