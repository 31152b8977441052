"""The manual names everything there is, and its links lead somewhere."""

import re
from pathlib import Path

import pytest

from tapemill.configs.loading import FIELDS
from tapemill.stages.output.tables import SCHEMAS

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def test_the_settings_page_lists_every_setting_and_no_other():
    listed = re.findall(r"^\| `(\w+\.\w+)` \|", (ROOT / "docs/settings.md").read_text(), re.M)
    assert sorted(listed) == sorted(FIELDS)


def test_the_tables_page_names_every_column():
    named = set(re.findall(r"`(\w+)`", (ROOT / "docs/tables.md").read_text()))
    assert {column for schema in SCHEMAS.values() for column in schema.names} <= named


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
