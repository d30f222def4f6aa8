"""The parts of an environment that motions can refer to: quantities, points, torso and feet."""

import re
from dataclasses import dataclass

from rewardsmith.core.errors import RewardError, unknown_name
from rewardsmith.core.schemas.preflight import MeasuredVariable
from rewardsmith.prompts.brief import Brief

# For variables that no description explains, the name tells what they are.
_KIND_BY_NAME = re.compile(r"(?!.*(?:dof|joint))(?:.*_)?(pos|quat|lin_vel|ang_vel|contact)")
_TORSO_NAME = re.compile(r"(base|torso|trunk|body)_")


@dataclass(frozen=True)
class Quantity:
    """A variable, or one of its components."""

    variable: MeasuredVariable
    indices: tuple[int, ...] = ()

    @property
    def shape(self) -> list[int]:
        return self.variable.shape[len(self.indices) :]

    @property
    def code(self) -> str:
        index = f"[:, {', '.join(map(str, self.indices))}]" if self.indices else ""
        return self.variable.name + index + ("" if self.variable.dtype == "float" else ".float()")

    @property
    def span(self) -> float:
        return self.variable.high - self.variable.low or 1.0


class Body:
    def __init__(self, brief: Brief) -> None:
        self.variables = {v.name: v for v in brief.preflight.variables if v.name != "failed"}
        self.can_fail = bool(brief.preflight.failures) or brief.description is None
        self._description = brief.description

        self.points = [v.name for v in self._of_kind("pos") if v.shape in ([2], [3])]
        self.frames = [v.name for v in self._of_kind("quat") if v.shape == [4]]
        self.torso = {
            kind: variable.name
            for kind, size in (("pos", 3), ("quat", 4), ("lin_vel", 3), ("ang_vel", 3))
            for variable in reversed(self._of_kind(kind))
            if variable.shape == [size] and self._is_torso(variable.name)
        }
        self.loose_frames = [name for name in self.frames if name not in self.torso.values()]
        contacts = [v for v in self._of_kind("contact") if v.dtype == "bool" and len(v.shape) == 1]
        contacts.sort(key=lambda v: not re.search("foot|feet", v.name))
        self.contacts = contacts[0] if contacts and self.torso else None
        self.feet = components(self.contacts) if self.contacts else []
        foot_positions = (
            v.name
            for v in self._of_kind("pos")
            if v.shape == [len(self.feet), 3] and components(v) == self.feet
        )
        self.foot_positions = next(foot_positions, None)

    @property
    def single_values(self) -> list[str]:
        """The quantities that a small model is offered: scalars, and parts of short vectors."""
        names = []
        for name, variable in self.variables.items():
            if name in ("time", "action"):
                continue
            if not variable.shape:
                names.append(name)
            elif variable.shape in ([2], [3]):
                names += [f"{name}.{label}" for label in components(variable)]
        return names

    def quantity(self, path: str) -> Quantity:
        """Read `name`, `name.label`, `name[2]` or `name.label.z`."""
        name, *steps = re.findall(r"[^.\[\]:,]+", re.sub(r"\[\s*:\s*,\s*", "[", path)) or [""]
        if name not in self.variables:
            raise RewardError(unknown_name("quantity", name, self.variables))
        variable = self.variables[name]
        if len(steps) > len(variable.shape):
            raise RewardError(f"{path!r} has too many components for {name!r}")
        indices = []
        for axis, step in enumerate(step.strip() for step in steps):
            size = variable.shape[axis]
            known = {label: i for i, label in enumerate("xyz"[:size] if size <= 3 else "")}
            known |= {str(i): i for i in range(size)}
            if axis == 0:
                known |= spellings(components(variable))
            if step not in known:
                raise RewardError(unknown_name(f"component of {name}", step, known))
            indices.append(known[step])
        return Quantity(variable, tuple(indices))

    def _of_kind(self, kind: str) -> list[MeasuredVariable]:
        return [v for v in self.variables.values() if self._kind(v) == kind]

    def _kind(self, variable: MeasuredVariable) -> str | None:
        source = self._description.variables.get(variable.name) if self._description else None
        if source and source.read:
            return source.read
        if match := _KIND_BY_NAME.fullmatch(variable.name):
            return match[1]
        return "pos" if variable.unit == "m" and variable.frame == "world" else None

    def _is_torso(self, name: str) -> bool:
        if self._description is None:
            return bool(_TORSO_NAME.match(name))
        source = self._description.variables.get(name)
        robot = self._description.control[0].entity
        if source is None or not source.read or self._description.entities[robot].fixed:
            return False
        return source.entity == robot and (source.link is None or bool(_TORSO_NAME.match(name)))


def components(variable: MeasuredVariable) -> list[str]:
    """Names along a variable's first axis."""
    size = variable.shape[0] if variable.shape else 0
    if len(variable.labels) == size:
        return variable.labels
    return list("xyz"[:size]) if size in (2, 3) else [str(i) for i in range(size)]


def spellings(labels: list[str]) -> dict[str, int]:
    """Each label's position. `FL` stands for `FL_foot`, where that is unambiguous."""
    short = [label.partition("_")[0] for label in labels]
    positions = {name: i for i, name in enumerate(short) if short.count(name) == 1}
    return positions | {label: i for i, label in enumerate(labels)}
