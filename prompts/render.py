"""The Jinja templates, and the filters with which they show measurements."""

import re
from collections.abc import Sequence
from typing import Any, TypeVar

from jinja2 import Environment, PackageLoader, StrictUndefined

from rewardsmith.core.schemas.preflight import MeasuredVariable

Item = TypeVar("Item")


def significant(value: float | None) -> str:
    """Three significant digits, so that a small term does not read as zero."""
    if value is None:
        return "unknown"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e10 else f"{value + 0.0:.3g}"


def shape(variable: MeasuredVariable) -> str:
    return f"(N, {', '.join(map(str, variable.shape))})" if variable.shape else "(N,)"


def spread(items: Sequence[Item], count: int) -> list[Item]:
    """At most `count` evenly spaced items, with the first and the last."""
    if len(items) <= count:
        return list(items)
    return [items[round(i * (len(items) - 1) / (count - 1))] for i in range(count)]


def one_line(text: str, limit: int = 2000) -> str:
    line = " ".join(text.split())
    return line if len(line) <= limit else line[: limit - 3] + "..."


def fenced(code: str) -> str:
    """A code block that no run of backticks inside the code can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", code))])
    return f"{fence}python\n{code.strip()}\n{fence}"


_TEMPLATES = Environment(
    loader=PackageLoader("rewardsmith.prompts"),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters.update(
    sig=significant,
    shape=shape,
    spread=spread,
    one_line=one_line,
    fenced=fenced,
    percent="{:.0%}".format,
    get=dict.get,
)


def render(template: str, /, **values: Any) -> str:
    return _TEMPLATES.get_template(template).render(values).strip()
