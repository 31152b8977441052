"""A reading copy goes out to Word, is edited with tracked changes, and comes back."""

import zipfile

import docx
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls

from tapemill.commands.check import problems
from tapemill.commands.correct import correct, correct_edited
from tapemill.configs.settings import SubtitleSettings
from tapemill.formats.writers import RowRenderer
from tapemill.text.readers.transcripts import read_transcript
from tests.support import by_path, run_bare, run_directly, transcript

BY = f'{nsdecls("w")} w:id="1" w:author="Ann"'


def track(paragraph, old, new):
    """Replaces words in a paragraph's last run as Word does when it tracks changes."""
    run = paragraph.runs[-1]
    run.text, _, rest = run.text.partition(old)
    text = 'xml:space="preserve"'
    paragraph._p.append(parse_xml(f"<w:del {BY}><w:r><w:delText>{old}</w:delText></w:r></w:del>"))
    paragraph._p.append(parse_xml(f"<w:ins {BY}><w:r><w:t {text}>{new}</w:t></w:r></w:ins>"))
    paragraph.add_run(rest)


@pytest.fixture
def file(done):
    run_bare(done / "archive/0.wav", done, formats="docx,txt", publish=done / "copy")
    return done / "out/transcripts/0.wav.docx"


def test_tracked_changes_count_as_accepted_and_a_comment_is_no_speech(done, file):
    heard, document = by_path(done)["0.wav"]["text"], docx.Document(file)
    assert [each.text for each in document.paragraphs] == [
        "0.wav",
        "Length 0:00:04",
        f"[0:00:00] {heard}",
    ]
    track(document.paragraphs[2], "office", "old hut")
    document.add_comment(document.paragraphs[2].runs[0], "Is that right?")
    document.save(file)
    assert [each.path for each in correct_edited(done / "out")] == ["0.wav"]
    assert by_path(done)["0.wav"]["text"] == heard.replace("office", "old hut")


def test_a_deleted_paragraph_mark_joins_and_moved_text_counts_once(tmp_path):
    document = docx.Document()
    first, second = document.add_paragraph("It is "), document.add_paragraph("late.")
    first._p.get_or_add_pPr().append(parse_xml(f"<w:rPr {nsdecls('w')}><w:del {BY}/></w:rPr>"))
    for tag, paragraph in ("moveFrom", second), ("moveTo", first):
        moved = f'<w:{tag} {BY}><w:r><w:t xml:space="preserve">so </w:t></w:r></w:{tag}>'
        paragraph._p.append(parse_xml(moved))
    document.save(tmp_path / "a.docx")
    assert [each.text for each in read_transcript(tmp_path / "a.docx")] == ["It is so late."]


def test_a_secret_goes_from_an_edited_documents_text_changes_and_comments(done, file):
    document = docx.Document(file)
    track(document.paragraphs[2], "office", "Zam")
    document.paragraphs[2].runs[-1].text = "bezi by the water."
    document.add_comment(document.paragraphs[2].runs[0], "Which office?")
    document.save(file)
    (done / "names.txt").write_text("Zambezi\noffice")
    run_bare(done / "archive", done, redact=done / "names.txt")
    for each in file, done / "copy/transcripts/0.wav.docx":
        with zipfile.ZipFile(each) as archive:
            xml = archive.read("word/document.xml") + archive.read("word/comments.xml")
        assert [word for word in (b"Zam<", b"bezi", b"office<", b"office?") if word in xml] == []
    assert read_transcript(file)[0].text == "Good morning from the [REDACTED] by the water."
    assert problems(done / "out") == []


def test_the_same_rows_give_the_same_bytes_and_markup_stays_text(tmp_path, monkeypatch):
    rows = transcript("a.wav", ("<w:b/> & \x01so.", "<i>Ann"))
    first = RowRenderer(rows).render("docx", SubtitleSettings())
    monkeypatch.setattr("time.time", lambda: 2e9)
    assert RowRenderer(rows).render("docx", SubtitleSettings()) == first
    (tmp_path / "a.docx").write_bytes(first)
    assert (
        docx.Document(tmp_path / "a.docx").paragraphs[2].text == "[0:00:00] <i>Ann: <w:b/> &  so."
    )


def test_a_paragraph_never_ends_inside_a_sentence():
    rows = transcript("a.wav", "So " * 100, "and " * 100, "on.", "Next.")
    text = RowRenderer(rows).render("txt", SubtitleSettings(), paragraphs=True).decode()
    assert [line.split()[-1] for line in text.split("\n\n")] == ["on.", "Next."]


def test_a_persons_own_paragraphs_stay(examples, said, tmp_path):
    run_directly(examples / "harbour/morning.opus", tmp_path, formats="docx,txt")
    sentences = " ".join(said["morning"].split()).replace(". ", ".|").split("|")
    typed = [" ".join(sentences[:2]), " ".join(sentences[2:5]), " ".join(sentences[5:])]
    (tmp_path / "a.txt").write_text("\n\n".join(typed))
    correct(tmp_path / "out", "morning.opus", tmp_path / "a.txt")
    assert (tmp_path / "out/transcripts/morning.opus.txt").read_text().splitlines() == typed
    paragraphs = docx.Document(tmp_path / "out/transcripts/morning.opus.docx").paragraphs[2:]
    assert [each.runs[-1].text for each in paragraphs] == typed
