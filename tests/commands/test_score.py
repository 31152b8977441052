# ruff: noqa: RUF001
import json
import random

import jiwer
import pytest

from tapemill.commands.correct import correct
from tapemill.commands.score import score
from tapemill.configs.errors import UsageError
from tapemill.scoring.errors import compare
from tapemill.scoring.significance import difference_interval
from tests.support import folder_of, run_directly, table, tapemill, transcript

SRT = "1\r\n00:00:01,000 --> 00:00:02,000\r\nAnn: We <i>sailed</i> to\r\nNjord today.\r\n"
VTT = "WEBVTT\n\nNOTE unchecked\n\n00:01.000 --> 00:02.000\n<v Ann>We sailed to Njord today.\n"


def references(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a/x.wav.txt", "We sailed to Njord today."),
        ("a/x.TXT", "[0:00:01] Ann: We sailed [laughs] to Njord, um, today.".encode("utf-16")),
        ("x.srt", SRT),
        ("other/X.vtt", VTT),
    ],
)
def test_a_reference_is_found_by_path_or_stem_and_only_its_speech_counts(tmp_path, name, content):
    out = folder_of(tmp_path / "out", transcript("a/x.wav", ("We sailed to Nord today!", "Bo")))
    (found,) = score([out], references(tmp_path / "truth", {name: content})).outputs
    assert (found.words, found.wer, found.cer) == (5, 1 / 5, 1 / 24)
    assert [(each.reference, each.written) for each in found.errors] == [("njord", "nord")]
    assert found.glossary == ["Njord"]


@pytest.mark.parametrize(
    ("reference", "text", "language", "errors", "words"),
    [
        ("It’s twenty-one colours", "it is 21 colors", "en", 0, 4),
        ("今天天气很好。", "今天 天汽很好", "zh", 1, 6),
        ("काम करो", "कम करो", "hi", 1, 2),
        ("\u202bשלום עולם.\u202c", "שלום עולם", "he", 0, 2),
        ("", "thank you", "en", 2, 0),
        ("thank you", "", "en", 2, 2),
    ],
)
def test_each_script_is_normalised_as_it_needs(reference, text, language, errors, words):
    found = compare(reference, text, language)
    assert (found.errors, len(found.reference)) == (errors, words)
    assert found.errors_by_stretch(2).sum() == errors


@pytest.mark.parametrize(
    ("language", "reference", "text"),
    [
        ("en", "OK, alright. O.K.", "Okay, all right. okay"),
        (
            "en",
            "call nine one nine five five five zero one four two today",
            "Call 919-555-0142 today",
        ),
        ("en", "It is 4111 1111, 22", "It is 41-11-11-11-22"),
        ("en", "one two three, 5,000", "1 2 3 5000"),
        ("en", "room 07 on 05/07/2024", "room 7 on 5/7/2024"),
        ("en", "at ten a m or three oh five pm", "At 10:00 AM or 3:05 p.m."),
        ("en", "nine thirty a m to five p m", "9.30 a.m. to 5.00 p.m."),
        ("en", "at ten o'clock, or 9am", "at 10:00, or nine a.m."),
        ("en", "room 01, then (617) 555-0142", "room 1, then 617.555.0142"),
        ("en", "mhmm, 0.5 of it", "mm-hmm, point five of it"),
        ("de", "um 10.00 Uhr, 1.000,5", "um 10 Uhr, 1000,5"),
        ("fr", "à 09h30", "à 9h30"),
        ("zh", "01月08日1,000元（笑）", "1月8日1000元"),
        ("de", "10 000 Euro", "10.000 Euro"),
        ("ar", "ذَهَبَ الوَلَدُ ٢١", "ذهب الولد 21"),
        ("tr", "istanbul ÇOK ILIK bugün", "İstanbul çok ılık bugün"),
        ("ru", "Ещё всё", "еще все"),
        ("zh", "广州这里", "廣州這裡"),
    ],
)
def test_the_same_speech_in_another_spelling_is_no_error(language, reference, text):
    assert compare(reference, text, language).differences == []


@pytest.mark.parametrize(
    ("reference", "text"), [("555-0142", "555-142"), ("10:00 AM", "10:00 PM"), ("10:30", "10")]
)
def test_another_number_is_an_error(reference, text):
    assert compare(reference, text).errors == 1


@pytest.mark.parametrize(("reference", "text"), [("0,5", "5"), ("1,5", "15"), ("0,5", "0,05")])
def test_a_decimal_point_counts_in_any_language(reference, text):
    assert compare(reference, text, "de").errors == 1


def test_references_for_single_channels_are_matched_where_the_channels_are_split(tmp_path):
    said = ("one fish", None, 0), ("red hat", None, 1), ("two fish", None, 0)
    split = transcript("x.wav", *said, settings='{"audio.channels": "split"}')
    out = folder_of(tmp_path / "out", split, transcript("y.wav", "mixed"))
    texts = {"x.ch0.txt": "one fish two fish", "x.ch1.txt": "red cat", "y.ch0.txt": "mixed"}
    found = score([out], references(tmp_path / "truth", texts))
    assert (found.outputs[0].words, found.outputs[0].wer) == (6, 1 / 6)
    assert "--channels split" in found.notes[0]


def test_a_reference_in_capitals_suggests_no_glossary_in_capitals(tmp_path):
    out = folder_of(tmp_path / "out", transcript("x.wav", "Morel met Morel"))
    (found,) = score([out], references(tmp_path / "t", {"x.txt": "MORREL MET MORREL"})).outputs
    assert found.glossary == ["Morrel"]


def test_a_stray_bracket_hides_no_page_of_text():
    assert len(compare(f"a ( {'word ' * 100}) b", "", "en").reference) == 102


def test_folders_are_compared_on_the_recordings_that_all_have(tmp_path):
    both = transcript("de.wav", "guten Tag", language="de")
    first = folder_of(
        tmp_path / "a", transcript("x.wav", "one fish"), both, transcript("y.wav", "no")
    )
    failed = transcript("x.wav", status="failed", language=None)
    second = folder_of(tmp_path / "b", failed, both)
    texts = {"x.txt": "red fish", "de.txt": "Guten Tag!", "y.txt": "yes", "z.txt": "lost"}
    done = tapemill(
        "score", first, second, "--references", references(tmp_path / "t", texts), "--json"
    )
    result = json.loads(done.stdout)
    assert [(each["output"], each["wer"]) for each in result["outputs"]] == [
        (str(first), 0.25),
        (str(second), 0.5),
    ]
    assert [(e["language"], e["wer"]) for e in result["outputs"][1]["languages"]] == [
        ("de", 0),
        ("en", 1),
    ]
    assert [each["path"] for each in result["outputs"][0]["recordings"]] == ["de.wav", "x.wav"]
    assert result["outputs"][1]["difference"] == {
        "wer": 0.25,
        "low": None,
        "high": None,
        "resampled": None,
    }
    notes = " ".join(result["notes"])
    assert all(word in notes for word in ("z.txt", "lacks the rows: y.wav", "1 failed recording"))


@pytest.mark.parametrize(("recordings", "words"), [(20, 100), (2, 1000)])
def test_the_interval_covers_the_true_difference_and_tells_it_from_none(recordings, words):
    chance, said = (
        random.Random(0),
        [f"w{chr(97 + n % 26)}{chr(97 + n % 23)}" for n in range(words)],
    )

    def system(rate):
        texts = (["x" if chance.random() < rate else w for w in said] for _ in range(recordings))
        return [compare(" ".join(said), " ".join(text), "de") for text in texts]

    intervals = [difference_interval(system(0.15), system(0.05)) for _ in range(20)]
    assert sum(each.low <= -0.1 <= each.high for each in intervals) >= 16
    assert all(-0.15 < each.low < each.high < -0.05 for each in intervals)
    assert {each.resampled for each in intervals} == {
        "recordings" if recordings > 9 else "stretches"
    }


def test_corrections_serve_as_references_for_the_text_that_they_replaced(examples, tmp_path):
    run_directly(examples / "orchard", tmp_path)
    out, edited = tmp_path / "out", tmp_path / "edited.txt"
    with pytest.raises(UsageError, match="has been corrected"):
        score([out])
    (row,) = table(out, "recordings")
    for word in ("full", "broken"):  # a second correction is still set against the model's text
        edited.write_text(row["text"].replace("empty", word))
        correct(out, "apples.flac", edited)
    other = folder_of(tmp_path / "other", transcript("apples.flac", edited.read_text()))
    own, perfect = score([out, other]).outputs
    assert (own.wer, perfect.wer, own.errors[0].reference) == (1 / own.words, 0, "broken")
    assert 0 < own.seconds < 120
    assert score([other], out).outputs[0].wer == 0
    run_directly(examples / "orchard", tmp_path, redact="digits")
    with pytest.raises(UsageError, match="lacks the model's text"):
        score([out])


def test_the_rate_on_a_real_conversation_is_that_of_jiwer(data, tmp_path):
    from whisper_normalizer.english import EnglishTextNormalizer

    run_directly(data / "speakers/ami-ES2004a.flac", tmp_path, language="en")
    normalise, (row,) = EnglishTextNormalizer(), table(tmp_path / "out", "recordings")
    pair = [
        normalise(text).strip()
        for text in ((data / "speakers/ami-ES2004a.txt").read_text(), row["text"])
    ]
    (found,) = score([tmp_path / "out"], data / "speakers").outputs
    assert (found.wer, found.cer) == pytest.approx((jiwer.wer(*pair), jiwer.cer(*pair)))


@pytest.mark.parametrize(
    ("files", "message"),
    [({}, "--references: .* cannot be listed"), ({"y.txt": "a"}, r"nothing to score.*a/x\.txt")],
)
def test_references_that_fit_nothing_are_refused(tmp_path, files, message):
    out = folder_of(tmp_path / "out", transcript("x.wav", "Hello"))
    with pytest.raises(UsageError, match=message):
        score([out], references(tmp_path / "truth", files))
