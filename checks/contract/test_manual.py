"""The manual's links lead somewhere, and the README lists every page."""

import re

from eval.flake import CHECKOUT
from eval.manual import pages


def anchors_of(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", it.lower()).replace(" ", "-") for it in headings}


def test_each_link_leads_to_a_file_and_a_heading():
    broken = []
    for page in pages():
        for file, anchor in re.findall(
            r'(?:\]\(|src=")(?!http)([^)#"]*)#?([^)"]*)', page.read_text()
        ):
            target = page.parent / file if file else page
            if not target.exists() or anchor and anchor not in anchors_of(target):
                broken.append(f"{page.name}: {file}#{anchor}")
    assert broken == []


def test_the_readme_lists_every_page():
    listed = re.findall(r"\(docs/([\w-]+\.md)\)", (CHECKOUT / "README.md").read_text())
    assert set(listed) == {it.name for it in CHECKOUT.glob("docs/*.md")}
