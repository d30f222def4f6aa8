"""The calls that a Reward Coder may make. Each adds terms, with weights that are set here.

The primitives' docstrings are the model's manual. Every term is positive, so going on always
pays more than failing.
"""

import math
import re
from collections.abc import Callable
from typing import Annotated, NamedTuple

from pydantic import Field

from rewardsmith.core.errors import RewardError, unknown_name
from rewardsmith.prompts.motion.body import Body, Quantity, spellings

Positive = Annotated[float, Field(gt=0)]
Target = float | str
SECONDARY_WEIGHT = 0.2


class Term(NamedTuple):
    weight: float
    value: str
    """Code that gives about 1 when the aim is met."""
    secondary: bool = False


class Motion:
    """The reward terms that a series of calls has asked for."""

    def __init__(self, body: Body) -> None:
        self._body = body
        self.terms: dict[str, Term] = {}
        self.gait = ""
        """The arguments of the compiled code's `gait` helper, once stepping is set."""

    @property
    def primitives(self) -> dict[str, Callable[..., None]]:
        """The calls that this body supports."""
        body = self._body
        supported: list[tuple[Callable[..., None], object]] = [
            (self.set_torso, body.torso),
            (self.set_stepping, body.feet),
            (self.set_foot, body.foot_positions),
            (self.bring_together, len(body.points) > 1),
            (self.set_height, body.points and not body.feet),
            (self.set_orientation, body.loose_frames),
            (self.hold, True),
            (self.track, True),
            (self.maximize, True),
            (self.minimize, True),
        ]
        return {call.__name__: call for call, possible in supported if possible}

    def set_torso(
        self,
        forward_speed: Target | None = None,
        sideways_speed: Target | None = None,
        turn_rate: Target | None = None,
        height: Target | None = None,
        roll: Target | None = None,
        pitch: Target | None = None,
        heading: Target | None = None,
    ) -> None:
        """Targets for the torso, each a number or a quantity. Those left out stay free."""
        for name, target, kind, axis, weight, tolerance in (
            ("forward_speed", forward_speed, "lin_vel", 0, 2.0, 0.25),
            ("sideways_speed", sideways_speed, "lin_vel", 1, 0.6, 0.25),
            ("turn_rate", turn_rate, "ang_vel", 2, 0.5, 0.5),
            ("height", height, "pos", 2, 0.3, 0.04),
            ("roll", roll, "quat", 0, 0.15, 0.15),
            ("pitch", pitch, "quat", 1, 0.15, 0.15),
            ("heading", heading, "quat", 2, 0.5, 0.3),
        ):
            if target is None:
                continue
            error = f"{self._torso(kind, name)}[:, {axis}] - {self._target(target, [])}"
            error = f"wrap_angle({error})" if kind == "quat" else error
            reach = math.pi if name == "heading" else 6 * tolerance
            if isinstance(target, float) and kind != "pos":
                reach = max(reach, 1.5 * abs(target))
            self._add(name, _closeness(error, tolerance, reach), weight)

    def set_stepping(
        self,
        frequency: Annotated[float, Field(ge=0.1, le=10)],
        air_ratio: Annotated[float, Field(ge=0.05, le=0.95)],
        phases: dict[str, float],
        lift: Positive | None = None,
    ) -> None:
        """A gait of `frequency` cycles a second, with each foot in the air for `air_ratio` of a
        cycle. `phases` maps each stepping foot to the point of the cycle, 0 to 1, at which it
        lifts. `lift` is the swing height."""
        if self.gait or not phases:
            raise RewardError("call set_stepping once, with the phases of all stepping feet")
        assert self._body.contacts is not None
        feet = [self._foot(foot) for foot in phases]
        contacts = self._body.contacts.name
        self.gait = (
            f"{contacts}[:, {feet}], prev_{contacts}[:, {feet}], memory, dt, "
            f"{frequency}, {air_ratio}, {[phase % 1 for phase in phases.values()]}"
        )
        self._add("step_timing", "step_timing.mean(dim=-1)", 1.0)
        self._add("step_order", "step_order.square()", 2.0)
        if lift and self._body.foot_positions:
            raised = f"({self._body.foot_positions}[:, {feet}, 2] / {lift}).clamp(0, 1)"
            swinging = f"step_timing * ~{contacts}[:, {feet}]"
            self._add("step_lift", f"({raised} * {swinging}).mean(dim=-1)", 1.0)

    def set_foot(self, foot: str, height: float) -> None:
        """Keep one foot at a steady height above the ground; 0 plants it."""
        error = f"{self._body.foot_positions}[:, {self._foot(foot)}, 2] - {height}"
        self._add(
            f"{foot}_height", _closeness(error, 0.04, 0.2 + abs(height)), secondary=height <= 0
        )

    def bring_together(
        self, point: str, other: str, within: Positive = 0.05, secondary: bool = False
    ) -> None:
        """Make two points meet."""
        self.track(point, other, within, secondary)

    def set_height(
        self, point: str, height: float, within: Positive = 0.05, secondary: bool = False
    ) -> None:
        """Bring a point to a height above the ground."""
        self.hold(f"{point}.z", height, within, secondary)

    def set_orientation(
        self,
        frame: str,
        roll: float | None = None,
        pitch: float | None = None,
        yaw: float | None = None,
    ) -> None:
        """Turn a quaternion variable to these angles. Those left out stay free."""
        if frame not in self._body.frames:
            raise RewardError(unknown_name("frame", frame, self._body.frames))
        for axis, (name, angle) in enumerate({"roll": roll, "pitch": pitch, "yaw": yaw}.items()):
            if angle is not None:
                error = f"wrap_angle(quat_to_euler({frame})[:, {axis}] - {angle})"
                self._add(f"{frame}_{name}", _closeness(error, 0.3, math.pi), 0.3)

    def hold(
        self,
        quantity: str,
        value: float | list[float],
        within: Positive | None = None,
        secondary: bool = False,
    ) -> None:
        """Keep a quantity at a fixed value. Holding a velocity at 0 damps it."""
        self._match(quantity, value, within, secondary)

    def track(
        self, quantity: str, other: str, within: Positive | None = None, secondary: bool = False
    ) -> None:
        """Keep a quantity equal to another of the same shape."""
        self._match(quantity, other, within, secondary)

    def maximize(self, quantity: str, secondary: bool = False) -> None:
        """Make a single-valued quantity as large as possible."""
        scaled = self._scaled(quantity)
        self._add(f"more_{quantity}", f"(1 + {scaled}).clamp(min=0)", secondary=secondary)

    def minimize(self, quantity: str, secondary: bool = False) -> None:
        """Make a single-valued quantity as small as possible."""
        scaled = self._scaled(quantity)
        self._add(f"less_{quantity}", f"(1 - torch.tanh({scaled}))", secondary=secondary)

    def _match(
        self, path: str, target: Target | list[float], within: float | None, secondary: bool
    ) -> None:
        quantity = self._body.quantity(path)
        goal = self._target(target, quantity.shape)
        if goal == quantity.code:
            raise RewardError(f"{path!r} always equals itself; name two different quantities")
        error = f"{quantity.code} - {goal}"
        # The largest error that an untrained policy makes.
        variable, reach = quantity.variable, quantity.span
        if isinstance(target, float):
            reach = max(abs(target - variable.low), abs(target - variable.high)) or reach
        if variable.unit == "rad":
            error, reach = f"wrap_angle({error})", min(reach, math.pi)
        if quantity.shape:
            error = f"({error}){'.flatten(1)' if len(quantity.shape) > 1 else ''}.norm(dim=-1)"
            reach *= math.sqrt(math.prod(quantity.shape))
        self._add(path, _closeness(error, within or reach / 10, reach), secondary=secondary)

    def _target(self, target: Target | list[float], shape: list[int]) -> str:
        if isinstance(target, str):
            return self._shaped(target, shape).code
        if isinstance(target, list):
            if [len(target)] != shape:
                raise RewardError(f"{len(target)} values were given for {_values(shape)}")
            return f"torch.tensor({target})"
        return str(target)

    def _shaped(self, path: str, shape: list[int]) -> Quantity:
        quantity = self._body.quantity(path)
        if quantity.shape != shape:
            raise RewardError(
                f"{path!r} has {_values(quantity.shape)} where {_values(shape)} is needed; "
                "pick components, as in 'name.x' or 'name[0]'"
            )
        return quantity

    def _scaled(self, path: str) -> str:
        quantity = self._shaped(path, [])
        return f"{quantity.code} / {quantity.span / 2:.3g}"

    def _torso(self, kind: str, wanted_for: str) -> str:
        torso = self._body.torso
        if kind not in torso:
            raise RewardError(f"this environment does not measure {wanted_for}; leave it out")
        if kind == "quat":
            return f"quat_to_euler({torso[kind]})"
        in_world = self._body.variables[torso[kind]].frame == "world"
        if kind == "lin_vel" and in_world and "quat" in torso:
            return f"quat_rotate_inverse({torso['quat']}, {torso[kind]})"
        return torso[kind]

    def _foot(self, foot: str) -> int:
        feet = spellings(self._body.feet)
        if foot not in feet:
            raise RewardError(unknown_name("foot", foot, self._body.feet))
        return feet[foot]

    def _add(self, name: str, value: str, weight: float = 1.0, secondary: bool = False) -> None:
        name = re.sub(r"\W+", "_", name).strip("_")
        while name in self.terms:
            name += "_again"
        self.terms[name] = Term(SECONDARY_WEIGHT if secondary else weight, value, secondary)


def _closeness(error: str, tolerance: float, reach: float) -> str:
    error = re.sub(r" - 0\.0(?=\)|$)", "", error)
    return f"closeness({error}, {tolerance:.3g}, {reach:.3g})"


def _values(shape: list[int]) -> str:
    return f"{' x '.join(map(str, shape))} values" if shape else "one value"
