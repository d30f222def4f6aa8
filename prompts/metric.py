"""Asking the model for a task's metric, and reading its answer."""

import re
from dataclasses import replace

from rewardsmith.core.errors import InputError
from rewardsmith.core.schemas.base import parse
from rewardsmith.core.schemas.job import Metric
from rewardsmith.prompts.desk import Desk
from rewardsmith.prompts.models.base import Prompt

# Not read as YAML, where a slice's colon or a leading bracket means something else.
_FIELD = re.compile(r"[ \t]*(expr|over|worst|progress)[ \t]*[:=]\s*(?:[>|]-?\s*$)?(.*)", re.I)
_JOINING = re.compile(r"\s*([&|)\]]|[*/+<>]=? )")


def metric_prompt(desk: Desk) -> Prompt:
    prompt = desk.prompt("metric/system.j2", "metric/user.j2")
    return replace(prompt, reply_start="expr:", grammar=r"start: /[^\n]{3,240}/")


def read_metric(reply: str, variables: list[str]) -> Metric:
    """Raises `InputError` with what the model has to fix."""
    fields = _fields(reply)
    if "expr" not in fields:
        raise InputError("the reply has no line that starts with `expr:`")
    metric = parse(Metric, fields)
    used = {word.removeprefix("prev_") for word in re.findall(r"\w+", metric.expr)}
    if used.isdisjoint(variables):
        raise InputError("expr uses none of the environment's variables")
    return metric


def _fields(reply: str) -> dict[str, str]:
    """A value runs on over its continuation lines: its first alone may be valid, and mean less."""
    found: list[tuple[str, list[str]]] = []
    depth = None  # of the field that is still open
    for line in re.sub(r" #.*", "", reply).splitlines():
        indent = len(line) - len(line.lstrip())
        if field := _FIELD.match(line):
            found.append((field[1].lower(), [field[2].strip()]))
            depth = indent
        elif depth is not None and line.strip() and (indent > depth or _JOINING.match(line)):
            found[-1][1].append(line.strip())
        else:
            depth = None
    values = ((name, " ".join(lines).strip()) for name, lines in found)
    return {name: _unquoted(value) for name, value in values if value}


def _unquoted(value: str) -> str:
    return value[1:-1] if value[:1] in ("'", '"', "`") and value[0] == value[-1] else value
