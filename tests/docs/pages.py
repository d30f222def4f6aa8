"""The README and the pages of docs/, and the examples in them."""

import re
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.stack import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCED = re.compile(r"^ *```(\w*)[^\n]*\n(.*?)^ *```", re.DOTALL | re.MULTILINE)


@dataclass(frozen=True)
class Block:
    page: Path
    line: int
    text: str
    before: str
    """The page up to the block."""

    def __str__(self):
        return f"{self.page.name}:{self.line}"


def blocks(*languages):
    found = []
    for page in PAGES:
        text = page.read_text()
        for match in FENCED.finditer(text):
            if match[1] in languages:
                before = text[: match.start()]
                found.append(Block(page, before.count("\n") + 1, textwrap.dedent(match[2]), before))
    return found


def for_each(name, examples, ids=str):
    """Parametrize a test. Finding no example is an error, where pytest would skip."""
    assert examples, f"no {name} was found"
    return pytest.mark.parametrize(name, examples, ids=ids)


def prose(page):
    return FENCED.sub("", page.read_text())


def links(text):
    """The targets of links and images that stay in the repository."""
    text = re.sub(r"`[^`\n]*`", "", text)
    found = re.findall(r"""(?:\]\(|\b(?:src|href)="|^\[[^\]]+\]: +)([^)"\s]+)""", text, re.M)
    return [target for target in found if not re.match(r"[a-z]+:", target)]
