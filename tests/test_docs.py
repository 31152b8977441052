"""The manual names everything there is, and its links lead somewhere."""

import re
from pathlib import Path

import duckdb
import pytest

from tapemill.configs.loading import FIELDS
from tapemill.stages.parakeet.recogniser import PARAKEET
from tapemill.stages.pipeline import graph
from tapemill.store.tables.schemas import all_tables
from tests.support import run_directly

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def test_the_settings_page_lists_every_setting_and_no_other():
    listed = re.findall(r"^\| `(\w+\.\w+)` \|", (ROOT / "docs/settings.md").read_text(), re.M)
    assert sorted(listed) == sorted(FIELDS)


def test_the_readme_links_to_every_page():
    linked = re.findall(r"\]\((docs/[^)#]*\.md)", PAGES[0].read_text())
    assert {ROOT / name for name in linked} == set(PAGES[1:])


def test_the_tables_page_names_every_column():
    named = set(re.findall(r"`(\w+)`", (ROOT / "docs/tables.md").read_text()))
    assert {column for table in all_tables() for column in table.schema.names} <= named


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_every_query_finds_something_in_the_examples(examples, tmp_path, monkeypatch):
    turns = [("A", 0, 5), ("B", 4, 3), ("A", 10, 2)]
    lines = (f"SPEAKER x 1 {at} {long} <NA> <NA> {who} <NA> <NA>\n" for who, at, long in turns)
    (tmp_path / "apples.rttm").write_text("".join(lines))
    run_directly(examples, tmp_path, speakers_from=tmp_path, passages=True)
    monkeypatch.chdir(tmp_path)
    text = "".join(page.read_text() for page in PAGES)
    for query in re.findall(r"```sql\n(.*?)```", text, re.S):
        assert duckdb.connect().sql(query).fetchall(), query
    programs = re.findall(r"```python\n(import pandas.*?)```", text, re.S)
    for program in programs:
        exec(program, names := {})
        assert len(names["result"]), program
    assert len(programs) == 2


def test_the_diagram_shows_the_stage_graph():
    drawn = re.findall(r"(\w+) --> (\w+)", (ROOT / "docs/architecture.md").read_text())
    named = {each: type(each).__name__.removesuffix("Stage").lower() for each in graph().stages}
    whisper = {each for each in named if each not in PARAKEET.stages}  # the diagram shows that one
    edges = [
        (named[need], name)
        for stage, name in named.items()
        for need in stage.needs
        if {stage, need} <= whisper
        if (need.name, stage.name) != ("audio", "export")  # a sentence under the diagram has these
    ]
    assert sorted(drawn) == sorted(edges)
