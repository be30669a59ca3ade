"""The docs against the project: their figures and their links."""

import re
from pathlib import Path

import pytest

from bench import figures

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("page", figures.PAGES, ids=lambda page: page.name)
def test_figures_are_the_saved_ones(page):
    text = page.read_text()
    assert "<!-- end -->" in text
    assert figures.with_figures(text) == text, "run python -m bench.figures"


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\(([^):#]*)#?([^):]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.is_file()
        headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M) if anchor else []
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]
