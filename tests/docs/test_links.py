"""Every relative link leads to a file, and to a heading where it names one."""

import re
from urllib.parse import unquote

from tests.docs.pages import PAGES, for_each, links, prose


def anchors(page):
    """As GitHub derives them from the headings."""
    headings = re.findall(r"^#+ (.+)$", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(page, link):
    name, _, anchor = unquote(link).partition("#")
    target = page.parent / name if name else page
    return target.exists() and (not anchor or target.suffix != ".md" or anchor in anchors(target))


@for_each("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    assert [link for link in links(prose(page)) if not resolves(page, link)] == []
