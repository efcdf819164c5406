"""The docs' links lead somewhere, and the commands and configs that they name exist."""

import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def is_dead(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return not target.exists() or bool(anchor and anchor not in anchors(target))


def test_a_missing_page_or_heading_is_noticed():
    page = ROOT / "docs/configs.md"
    links = ["#the-papers-benchmarks", "../README.md", "#absent", "absent.md", "scoring.md#stages"]
    assert [is_dead(page, link) for link in links] == [False, False, True, True, True]


@each_page
def test_relative_links_lead_somewhere(page):
    links = [link for link in re.findall(r"\]\(([^)\s]+)\)", prose(page)) if "://" not in link]
    assert [link for link in links if is_dead(page, link)] == []


@each_page
def test_the_tools_and_configs_that_are_named_exist(page):
    text = page.read_text(encoding="utf-8")
    tools = {path.stem for path in (ROOT / "tools").rglob("*.py")}
    assert set(re.findall(r"mim run mmsrdet ([a-z_]+)", text)) <= tools
    configs = re.findall(r"(?:configs/|mmsrdet::)([a-z\d_/]+\.py)", text)
    assert [name for name in configs if not (ROOT / "configs" / name).exists()] == []
