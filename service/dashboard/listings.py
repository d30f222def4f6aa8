"""Reward code as highlighted lines, and the difference between two rewards."""

from difflib import SequenceMatcher
from typing import Literal, NamedTuple

from markupsafe import Markup
from pygments import highlight
from pygments.formatters.html import HtmlFormatter
from pygments.lexers.python import PythonLexer


class DiffLine(NamedTuple):
    kind: Literal["same", "removed", "added", "gap"]
    html: Markup


def highlighted(code: str) -> list[Markup]:
    """One item for each line. Pygments escapes the text, and closes its tags on every line."""
    html = highlight(code, PythonLexer(stripnl=False), HtmlFormatter(nowrap=True))
    return [Markup(line) for line in html.removesuffix("\n").split("\n")]


def diff(before: str, after: str) -> list[DiffLine]:
    """The changed lines, with three lines of context. Empty if nothing changed."""
    old, new = highlighted(before), highlighted(after)
    lines: list[DiffLine] = []
    for group in SequenceMatcher(a=old, b=new).get_grouped_opcodes(3):
        if lines:
            lines.append(DiffLine("gap", Markup()))
        for change, old_start, old_end, new_start, new_end in group:
            if change == "equal":
                lines += [DiffLine("same", line) for line in new[new_start:new_end]]
            else:
                lines += [DiffLine("removed", line) for line in old[old_start:old_end]]
                lines += [DiffLine("added", line) for line in new[new_start:new_end]]
    return lines
