import json
import pickle

import pytest

from tapemill.configs.errors import UsageError
from tapemill.configs.loading import load_settings, overrides, parse_assignments
from tapemill.text.manifest import Manifest
from tapemill.text.readers.rules import as_rules
from tests.support import result_key

WANTED = as_rules({"nyörd": "Njörd", "see swift": "Sea Swift", "um": ""})


def read(folder, text, encoding="utf-8"):
    (folder / "fix.txt").write_bytes(text.encode(encoding))
    return load_settings(replace=folder / "fix.txt").export.replace


@pytest.mark.parametrize(
    "text",
    [
        "nyörd -> Njörd\nsee swift -> Sea Swift\num ->",
        "# ships, mostly\n\nUM=>\n see  swift → Sea Swift  # a boat\nnyörd = Njörd\num ->\n",
        'wrong -> right\n"nyörd"\t-->\t“Njörd”\nsee\u00a0swift\u200b -> Sea Swift\num -> ""',
        "nyo\u0308rd=Njo\u0308rd\nsee swift=Sea Swift\num=",
        "nyörd,Njörd\nsee swift, Sea Swift\num,\n,\n",
        "sep=;\nFalsch;Richtig\nnyörd;Njörd\nsee swift;Sea Swift\num;\n",
        "nyörd\tNjörd\t\nsee swift\tSea Swift\t\num\t\t",
        "```csv\nnyörd,Njörd\nsee swift,Sea Swift\num,\n```",
        "# from a fixed-width export, with a stray NUL\nnyörd,Njörd\0\nsee swift,Sea Swift\num,",
        ",nyörd,Njörd\n,see swift,Sea Swift\n,um,",
        'Fixes,,\n,,\nNote,Replace with,Find\n"a -> b",Njörd,nyörd\n,Sea Swift,see swift\n,,um',
        "| from | to |\n|---|---|\n| nyörd | Njörd |\n| see swift | Sea Swift |\n| um | |",
    ],
)
def test_a_file_counts_by_its_rules_however_it_is_written(tmp_path, text):
    assert read(tmp_path, text) == WANTED


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
def test_files_saved_on_windows_are_read(tmp_path, encoding):
    assert read(tmp_path, "nyörd;Njörd\r\nsee swift;Sea Swift\r\num;\r\n", encoding) == WANTED


@pytest.mark.parametrize(
    ("text", "rules"),
    [
        ("one thousand -> 1,000", {"one thousand": "1,000"}),
        ("#1 -> number one", {"#1": "number one"}),
        ("1,5;1.5", {"1,5": "1.5"}),
        (
            "c sharp -> C#\nhash -> #\nno one -> no #1",
            {"c sharp": "C#", "hash": "#", "no one": "no #1"},
        ),
        ('"#1" -> "a -> b"\nemc -> E = mc2', {"#1": "a -> b", "emc": "E = mc2"}),
        ('"well, then","a;b"', {"well, then": "a;b"}),
        ("a,b\nold,new", {"a": "b", "old": "new"}),
        ("old -> new", {"old": "new"}),
        ("# nothing yet\n", {}),
    ],
)
def test_a_separator_or_hash_can_be_part_of_a_rule(tmp_path, text, rules):
    assert read(tmp_path, text) == as_rules(rules)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "a -> b\n# note\nhello, world",
            "line 3: 'hello, world' has no replacement. Write wrong -> ",
        ),
        ("a,b\nc", "line 2: 'c' has no replacement. Write wrong,right"),
        ("a,b\nc,1,000", "line 2: it has more than 2 cells. Put text that contains , in"),
        ("Fixes,\n,\na,b", "line 1: 'Fixes' could be a title, or words to delete"),
        ("a -> b -> c", "line 1: it has -> twice"),
        ("a -> b\n -> c", "line 2: the text to replace, '', has no letter"),
        ("a -> b\nA -> c", "line 2: 'A' becomes 'c', but line 1 makes it 'b'"),
        ('a,b\nc,"d\ne,f', "line 2: a quotation mark is never closed"),
        ("1,000=thousand", "line 1: either = or , could"),
        pytest.param("a -> " + "b" * 201, "line 1: a side is over 200", id="long"),
        pytest.param("#" * 10_000_001, "over the limit of 10,000,000 bytes", id="large"),
        ("PK\3\4", "is a workbook"),
        ('{"a": "b",\n"c": "d"}', "is JSON"),
    ],
)
def test_a_bad_line_is_named(tmp_path, text, message):
    with pytest.raises(UsageError, match=r"fix\.txt") as error:
        read(tmp_path, text)
    assert message in str(error.value)


def test_rules_come_from_python_and_toml(tmp_path):
    rules = {"Nyörd": "Njörd", "See swift": "Sea Swift", "um": ""}
    read(tmp_path, "\n".join(f"{wrong} -> {right}" for wrong, right in rules.items()))
    (tmp_path / "a.toml").write_text('[export]\nreplace = "fix.txt"')
    table = [f'"{wrong}" = "{right}"' for wrong, right in rules.items()]
    (tmp_path / "b.toml").write_text("\n".join(["[export.replace]", *table]))
    for chosen in (
        load_settings(replace=rules),
        load_settings(replace=list(rules.items())),
        load_settings(settings={"export": {"replace": rules}}),
        load_settings(settings=json.loads(json.dumps(overrides(replace=rules)))),
        load_settings(settings=parse_assignments([f"export.replace={{{','.join(table)}}}"])),
        load_settings(tmp_path / "a.toml"),
        pickle.loads(pickle.dumps(load_settings(tmp_path / "b.toml"))),
    ):
        assert chosen.export.replace.pairs == WANTED.pairs


def test_a_manifest_column_named_replace_is_metadata(tmp_path):
    (tmp_path / "list.csv").write_text("path,replace\na.wav,yes")
    assert Manifest(tmp_path / "list.csv").rows["a.wav"].metadata == (("replace", "yes"),)


@pytest.mark.parametrize("value", [5, ["ab"], [("a", "b", "c")], {"a": None}, {"dr": {"who": "x"}}])
def test_other_values_are_refused(value):
    with pytest.raises(UsageError, match=r"--replace .* (it takes a file|not two texts)"):
        load_settings(replace=value)


def test_rows_hold_only_a_summary_of_the_rules():
    many = {f"w{number}": "x" for number in range(1000)}
    assert len(json.dumps(load_settings(replace=many).affecting_rows()["export.replace"])) < 100
    assert result_key(replace=many) != result_key(replace=many | {"w0": "X"})
    assert result_key(replace={}) == result_key()


def test_more_rules_than_a_flow_can_be_given_need_a_file():
    many = {f"w{number}": "x" * 200 for number in range(2000)}
    assert len(load_settings(replace=many).export.replace.pairs) == 2000
    with pytest.raises(UsageError, match="Write them to a file"):
        overrides(replace=many)


def test_an_edited_file_is_read_anew(tmp_path):
    assert read(tmp_path, "a -> b") != read(tmp_path, "a -> c")


@pytest.mark.parametrize(
    ("text", "rules", "warning"),
    [
        ("um ->\nbefore -> after\na -> b", {"um": "", "before": "after", "a": "b"}, ""),
        ("a -> b\n\nold -> new\nc -> d", {"a": "b", "old": "new", "c": "d"}, ""),
        ('"before" -> after\na -> b', {"before": "after", "a": "b"}, ""),
        ("before -> after\na -> b", {"a": "b"}, "line 1: 'before -> after' is taken for a heading"),
        ("um,\nfrom,to\na,b", {"a": "b"}, "line 1: 'um,' is taken for a heading"),
    ],
)
def test_no_rule_is_dropped_in_silence_for_a_header(tmp_path, caplog, text, rules, warning):
    assert read(tmp_path, text) == as_rules(rules)
    assert (warning in caplog.text, bool(caplog.text)) == (True, bool(warning))
