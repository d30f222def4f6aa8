"""A small grammar of rewards over an environment's variables.

It settles what a small model gets wrong: names, shapes, the batch axis, and the sign of an error.
The model chooses what to measure, what to compare it with, the form of each term and every number.
"""

import json
import re
from collections import Counter
from itertools import permutations

from rewardsmith.core.schemas.preflight import MeasuredVariable, Preflight

MOST_VARIABLES = 20
MOST_TERMS = 4
NUMBER = r"/0\.0{0,3}[1-9][0-9]?|[1-9][0-9]?\.[0-9]/"


def offered_variables(preflight: Preflight) -> list[MeasuredVariable]:
    """What a small model is shown. Of too many, the metric's go first, then those that vary."""
    in_metric = set(re.findall(r"\w+", preflight.metric.expr)) if preflight.metric else set()
    # A small model takes `failed` for success, and pays for it.
    usable = [v for v in preflight.variables if v.name not in ("time", "failed")]
    ranked = sorted(usable, key=lambda v: (v.name not in {"action", *in_metric}, v.low == v.high))
    return [variable for variable in usable if variable in ranked[:MOST_VARIABLES]]


def reward_start(variables: list[MeasuredVariable], signs_only: bool = False) -> str:
    """The reply up to the point where the grammar takes over."""
    names = [variable.name for variable in variables]
    if signs_only:
        names += [f"prev_{variable.name}" for variable in variables if variable.dtype == "float"]
    return f"```python\ndef reward({', '.join(names)}):\n    return {{"


def reward_grammar(variables: list[MeasuredVariable], parent: str = "") -> str:
    """The rest of a reply of weighted terms, which cannot be a plain copy of `parent`."""
    floats = [variable for variable in variables if variable.dtype == "float"]
    counts = [f"{v.name}.float(){_reduce('sum', v.shape)}" for v in variables if v not in floats]
    cosines = [f"torch.cos({v.name})" for v in floats if not v.shape and v.unit == "rad"]
    # Left alone, a small model returns the reward that it was asked to improve.
    used = re.search(r"exp\(-([0.]*[1-9])", parent)
    return _grammar(
        floats,
        SHARPNESS=f'NUMBER & ~("{used[1]}" /[0-9.]*/)' if used else "NUMBER",
        SIGNED=_any_of(counts + cosines, "SCALAR"),
        BONUS='"torch.exp(-" SHARPNESS " * " SIZE ")"',
        VALUE='(NUMBER " * ")? (BONUS | SIGNED) | "-" (NUMBER " * ")? (SIZE | SIGNED)',
        TERM=r'"\n        \"" /[a-z][a-z_]{1,30}[a-z]/ "\": " VALUE ","',
        TERMS=f"TERM{{2,{MOST_TERMS}}}",
    )


def signs_grammar(variables: list[MeasuredVariable]) -> str:
    """The rest of a reply of two terms: `dense`, the gain since the last step, and `sparse`."""
    floats = [variable for variable in variables if variable.dtype == "float"]
    names = re.compile(rf"(?<![\w.])({'|'.join(v.name for v in floats)})\b(?!=)")
    lengths = [f"{quantity}{_length(shape)}" for quantity, shape in _quantities(floats)]
    return _grammar(
        floats,
        GAIN=_any_of([f"-{length} + " + names.sub(r"prev_\1", length) for length in lengths]),
        TEST='"(" SIZE " < " NUMBER ").float()"',
        TERMS=r'"\n        \"dense\": " GAIN ",\n        \"sparse\": " TEST ","',
    )


def tidy_reward(reply: str) -> str:
    """Drop the offered parameters that went unused, and number a term's name when it repeats."""
    head, signature, body = re.split(r"(?<=def reward\()(.*)(?=\):)", reply, maxsplit=1)
    used = set(re.findall(r'(?<![\w."])\w+\b(?!=)', body))
    seen: Counter[str] = Counter()

    def numbered(match: re.Match[str]) -> str:
        seen[name := match[1]] += 1
        return f'"{name}_{seen[name]}":' if seen[name] > 1 else match[0]

    parameters = ", ".join(name for name in signature.split(", ") if name in used)
    return head + parameters + re.sub(r'"(\w+)":', numbered, body)


def _grammar(floats: list[MeasuredVariable], **terms: str) -> str:
    """`terms` defines TERMS from NUMBER, SCALAR (any sign) and SIZE (never negative)."""
    scalars = [v.name for v in floats if not v.shape]
    scalars += [
        f"{v.name}[:, {i}]" for v in floats if v.shape in ([1], [2], [3]) for i in range(v.shape[0])
    ]
    sizes = [
        f"{quantity}{form}"
        for quantity, shape in _quantities(floats)
        for form in (_length(shape), f".square(){_reduce('sum', shape)}")
    ]
    rules = {
        "start": "REPLY",
        "REPLY": r'TERMS "\n    }\n```"',
        "NUMBER": NUMBER,
        "SCALAR": _any_of(scalars or ["action[:, 0]"]),
        "SIZE": _any_of(sizes, '"(" SCALAR " - " NUMBER ")" (".abs()" | ".square()")'),
    }
    return "".join(f"{name}: {rule}\n" for name, rule in (rules | terms).items())


def _quantities(floats: list[MeasuredVariable]) -> list[tuple[str, list[int]]]:
    """Each variable, and the difference of each two that can be compared, with its shape."""
    parts = [(v.name, v.shape, v.unit) for v in floats]
    parts += [(f"{v.name}[:, :2]", [2], v.unit) for v in floats if v.shape == [3]]
    differences = [
        (f"({a} - {b})", shape)
        for (a, shape, unit), (b, other_shape, other_unit) in permutations(parts, 2)
        if shape == other_shape and _comparable(unit, other_unit) and "action" not in (a, b)
    ]
    return [(text, shape) for text, shape, _ in parts] + differences


def _comparable(unit: str, other: str) -> bool:
    """A unit may be unknown, or a list with one for each component."""
    return not unit or not other or not set(unit.split(", ")).isdisjoint(other.split(", "))


def _length(shape: list[int]) -> str:
    return _reduce("norm", shape) if len(shape) == 1 else f".abs(){_reduce('sum', shape)}"


def _reduce(method: str, shape: list[int]) -> str:
    """The call that leaves one value per environment."""
    axes = "-1" if len(shape) == 1 else str(tuple(range(1, len(shape) + 1)))
    return f".{method}(dim={axes})" if shape else ""


def _any_of(texts: list[str], *rules: str) -> str:
    return " | ".join([*map(json.dumps, texts), *rules])
