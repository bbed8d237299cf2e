"""The manual's links lead somewhere, and so do the pages that the source names."""

import re
from pathlib import Path

ROOT = Path(__file__).parents[1]
PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("examples/*/README.md")]


def prose(page):
    """Return the page's text without its code blocks, whose comments look like headings."""
    return re.sub(r"(?ms)^ *```.*?^ *```", "", page.read_text(encoding="utf-8"))


def anchors(page):
    """Return the anchors that GitHub gives the page's headings."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def links(page):
    """Return each relative link as the path that it leads to, and its anchor."""
    found = re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", prose(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


def exists(path, anchor):
    return path.exists() and (not anchor or anchor in anchors(path))


def test_every_relative_link_and_anchor_exists():
    found = [(page, *link) for page in PAGES for link in links(page)]
    assert found
    assert [f"{page}: {to}#{anchor}" for page, to, anchor in found if not exists(to, anchor)] == []


def test_the_readme_links_to_every_page():
    linked = {path for path, _ in links(ROOT / "README.md")}
    assert {page.resolve() for page in ROOT.glob("docs/**/*.md")} - linked == set()


def test_every_page_that_the_source_names_exists():
    patterns = ["*.yaml", "examples/*/*.yaml", "examples/*/*.py", "benchmarks/**/*.py"]
    patterns += ["inference_assets/**/*.py", "inference_assets/**/*.yaml"]
    named = {
        found
        for pattern in patterns
        for file in ROOT.glob(pattern)
        for found in re.findall(r"(?<![\w/])(docs/[\w/-]+\.md)#?([\w-]*)", file.read_text("utf-8"))
    }
    assert named
    assert [(page, anchor) for page, anchor in named if not exists(ROOT / page, anchor)] == []
