import re
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tapemill.configs.errors import UsageError
from tapemill.configs.loading import load_settings
from tapemill.text.manifest import Manifest
from tests.support import by_path, run_bare, run_directly

CLEAN = 'path,language,track,channel_names,show\n2024/café.wav,de,1,"Anruf,Büro",News\nb.wav,,,,\n'
WANTED = (
    (("audio.channel_names", ("Anruf", "Büro")), ("audio.track", 1), ("decode.language", ("de",))),
    (("show", "News"),),
)


def found(tmp_path, content, path="2024/café.wav"):
    (tmp_path / "m.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    row = Manifest(tmp_path / "m.csv").find(path, f"{tmp_path}/in/{path}")
    return row and (row.overrides, row.metadata)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        *(CLEAN.replace("\n", "\r\n").encode(name) for name in ("utf-8-sig", "utf-16", "cp1252")),
        "sep=;\nTapes of 2024;;\n\n Path ;LANGUAGE;Track;Channel "
        "Names;Show;\n;;;;\n2024\\café.wav;German;1,0;Anruf, Büro;News;\n",
        CLEAN.replace(",", "\t").replace("\tde\t", "\tdeu\t").replace("f\tB", "f|B"),
        CLEAN.replace("2024/café", ".\\2024\\CAFE\u0301"),
        CLEAN.replace("2024/", "D:\\Tapes\\2024\\"),
        CLEAN.replace("2024/", "in/2024/"),
        CLEAN + CLEAN,
        CLEAN.replace("Büro", "Büro\0"),
    ],
    ids=range(11),
)
def test_a_manifest_as_people_save_it_reads_like_a_clean_one(tmp_path, content):
    assert found(tmp_path, content) == WANTED
    assert found(tmp_path, content, "other.wav") is None


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_the_only_accent_may_be_on_the_last_line_of_a_large_file(tmp_path, encoding):
    rows = "".join(f"{number}.wav,{'News' * 250}\n" for number in range(1000))
    content = f"path,show\n{rows}2024/café.wav,Büro\n".encode(encoding)
    assert found(tmp_path, content) == ((), (("show", "Büro"),))


@pytest.mark.parametrize(
    ("text", "encoding", "warns"),
    [
        ("News", "ascii", False),
        ("Büro", "utf-8", False),
        ("Büro", "cp1252", True),
        ("Новости", "cp1251", True),
    ],
)
def test_only_a_legacy_code_page_gets_a_warning(tmp_path, caplog, text, encoding, warns):
    found(tmp_path, f"path,show\na.wav,{text}".encode(encoding))
    assert (
        bool(re.search(r"m\.csv .* read as Windows-125.* save the file as UTF-8", caplog.text))
        == warns
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("term", ["BMW", "OTTO", "Dex", "Njörd", "渔船"])
def test_a_short_glossary_is_text_whatever_it_starts_with(tmp_path, term, encoding):
    (tmp_path / "names.txt").write_bytes(f"{term}\nSea Swift\n\x1a".encode(encoding))
    assert load_settings(glossary=tmp_path / "names.txt").decode.glossary == (term, "Sea Swift")


def test_a_parquet_manifest_reads_like_a_csv(tmp_path):
    columns = {
        "path": ["2024/café.wav"],
        "Language": ["de"],
        "track": [1.0],
        "channel_names": [["Anruf", "Büro"]],
        "show": ["News"],
        "note": [None],
    }
    pq.write_table(pa.table(columns), tmp_path / "m.parquet")
    assert found(tmp_path, (tmp_path / "m.parquet").read_bytes()) == WANTED


def test_a_glossary_is_a_file_beside_it_or_terms_in_the_cell(tmp_path):
    (tmp_path / "names.txt").write_bytes(
        "# boats\r\nSea  Swift\r\n\r\nNjörd;Sea Swift\r\n".encode("utf-16")
    )
    wanted = ("Sea Swift", "Njörd")
    for cell in ("names.txt", "Sea Swift; Njörd"):
        assert found(tmp_path, f"path,glossary\na.wav,{cell}", "a.wav") == (
            (("decode.glossary", wanted),),
            (),
        )
    assert load_settings(glossary=tmp_path / "names.txt").decode.context == "Sea Swift, Njörd."


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("name,language\na.wav,de", "line 1: no column is named path"),
        ("path,language\n\na.wav,germn", "line 3: language cannot be 'germn'"),
        ("path,track\na.wav,1.5", "line 2: track cannot be '1.5'"),
        ("path,language\na.wav,de\na.wav,en", "line 3: a.wav is on line 2 too"),
        ("path,language\na.wav,de,en", "line 2: it has 3 cells"),
        ("path,language\n,de", "line 2: it has no path"),
        ("path,Show,show\n", "line 1: two columns are named show"),
        ('path,show\na.wav,"News\nb.wav,Talk\n', "line 2: a quotation mark is never closed"),
        ("path,glossary\na.wav,lost.txt", "lost.txt cannot be read"),
        ("path,show\n2024/CAFÉ.wav,a\n2024/Café.wav,b", "line 2 and line 3 could both mean"),
        (b"path,caf\xc3\xa9\na.wav,caf\xe9\n", "line 2: its encoding is unclear"),
        (bytes(range(256)), "or it is not text"),
        (b"PK\3\4", "is a workbook"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named_with_its_line(tmp_path, content, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        found(tmp_path, content)


def test_a_prompt_that_is_too_long_is_refused_with_its_line(examples, tmp_path):
    terms = ";".join(f"Name{number}" for number in range(200))
    (tmp_path / "list.csv").write_text(f"path,decode.prompt\napples.flac,{terms}")
    with pytest.raises(UsageError, match=r"list.csv, line 2: The prompt .* Whisper takes 223"):
        run_directly(examples / "orchard", tmp_path, manifest=tmp_path / "list.csv")


def test_a_bare_name_is_matched_while_it_is_unique(done):
    for number, day in enumerate(("01", "02")):
        (done / f"archive/2024/{day}").mkdir(parents=True)
        (done / f"archive/{number}.wav").rename(done / f"archive/2024/{day}/call{number}.wav")
    shutil.copy(done / "archive/2.wav", done / "archive/2024/01")
    (done / "m.csv").write_text("file,agent\nCall0.wav,Ann\n2.wav,Bo\n")
    run_bare(done / "archive", done, manifest=done / "m.csv")
    found = {path: row["metadata"][0][1] for path, row in by_path(done).items() if row["metadata"]}
    assert found == {"2024/01/call0.wav": "Ann", "2.wav": "Bo"}
    shutil.copy(done / "archive/3.wav", done / "archive/2024/02/call0.wav")
    with pytest.raises(
        UsageError, match=r"line 2: Call0.wav could mean 2024/01/call0.wav or 2024/02"
    ):
        run_bare(done / "archive", done)


def test_a_column_that_is_no_setting_after_all_is_told_how_to_stay(tmp_path):
    (tmp_path / "m.csv").write_text("file,track\na.wav,inbound\n")
    with pytest.raises(UsageError, match=r"line 2: track .* as metadata, .* such as track_note"):
        Manifest(tmp_path / "m.csv")
