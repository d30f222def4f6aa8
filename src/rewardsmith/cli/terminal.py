"""Writing to the terminal. Users' and models' text is never read as markup or escape codes."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from rich.console import Console
from rich.table import Table

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_PIPE_COLUMNS = 200


def console(stderr: bool = False) -> Console:
    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    width = None if is_terminal else _PIPE_COLUMNS
    return Console(stderr=stderr, width=width, markup=False, emoji=False, highlight=False)


def plain(text: object) -> str:
    return _CONTROL.sub("\ufffd", str(text).replace("\r\n", "\n"))


def one_line(text: object) -> str:
    return " ".join(plain(text).split())


def say(text: str) -> None:
    """Progress, on standard error."""
    print(one_line(text), file=sys.stderr, flush=True)


def write(text: str = "") -> None:
    """Data, on standard output."""
    print(plain(text), flush=True)


def write_json(data: Any) -> None:
    print(json.dumps(data, indent=2), flush=True)


def write_code(code: str) -> None:
    if sys.stdout.isatty():
        from rich.syntax import Syntax

        syntax = Syntax(plain(code), "python", theme="ansi_dark", word_wrap=True)
        console().print(syntax)
    else:
        write(code)


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    grid = Table(*headings, box=None, pad_edge=False)
    for column in grid.columns:
        column.overflow = "fold"
    grid.columns[0].no_wrap = True
    for row in rows:
        grid.add_row(*("" if cell is None else one_line(cell) for cell in row))
    return grid


def write_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    screen = console()
    with screen.capture() as captured:
        screen.print(table(headings, rows))
    print("\n".join(line.rstrip() for line in captured.get().splitlines()), flush=True)


def score(value: float | None) -> str:
    return "" if value is None else f"{value:.3f}"


def clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes}:{rest:02}"
