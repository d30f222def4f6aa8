"""The states on which rewards are probed: recorded ones, and extreme ones made from them."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate

import torch
from torch import Tensor

from rewardsmith.core.errors import InputError
from rewardsmith.core.schemas.preflight import MeasuredVariable, Preflight
from rewardsmith.envs.language.expression import Expression
from rewardsmith.envs.recording import Recording

Rows = dict[str, Tensor]
"""Each variable over a few consecutive steps, (WINDOW, rows, ...). The last step is probed."""

WINDOW = 3
PLACES = {
    "typical": "on recorded states",
    "edges": "on recorded states",
    "rest": "at rest, when velocities and actions are exactly zero",
    "failing": "on a failing step",
    "near": "near the goal",
    "goal": "exactly at the goal",
    "held": "at rest exactly at the goal",
    "arrival": "on arriving at the goal",
    "far": "far away",
    "fast": "at high speed",
}

_TYPICAL_ROWS = 1024
_MADE_ROWS = 192
_REPLAYED_EPISODES, _REPLAYED_STEPS = 13, 150
_FARTHEST_METRES = 10
_MOTION = re.compile(r"vel|speed|torque|action|/s\b", re.IGNORECASE)


class States:
    """All probe states as one batch. `parts` says which rows are which of the `PLACES`."""

    def __init__(self, recording: Recording, preflight: Preflight) -> None:
        self.preflight = preflight
        self._random = torch.Generator().manual_seed(0)
        self._changing = [v for v in preflight.variables if _changes(v.name, recording)]

        going_on = (recording.alive & ~recording.variables["failed"]).nonzero()
        typical = going_on[self._draw(len(going_on), _TYPICAL_ROWS)]
        edges = _edge_steps(recording)
        self.progress = recording.progress[typical[:, 0], typical[:, 1]]
        before = recording.progress[(typical[:, 0] - 1).clamp(min=0), typical[:, 1]]
        self.advance = self.progress - before
        """(rows,) each, on the `typical` states: the progress, and its gain on the step before."""
        sets = {"typical": _windows(recording, typical), "edges": _windows(recording, edges)}
        # Made states start from the first typical rows, so each has a twin to be compared with.
        bounds = edges[~sets["edges"]["failed"][-1]][-_MADE_ROWS // 6 :]
        self.twins = _MADE_ROWS - len(bounds)
        sets |= self._made(_windows(recording, torch.cat([typical[: self.twins], bounds])))

        # A batch that is as long as another axis could hide a mistake in broadcasting.
        self.sizes_in_use = {size for variable in preflight.variables for size in variable.shape}
        counts = [rows["time"].shape[1] for rows in sets.values()]
        self.parts = {
            name: slice(end - count, end)
            for name, count, end in zip(sets, counts, accumulate(counts), strict=True)
        }
        self.rows = {n: torch.cat([s[n] for s in sets.values()], 1) for n in recording.variables}
        self.count = sum(counts)
        self.episodes = self._whole_episodes(recording)

    def place_of(self, row: int) -> str:
        return next(PLACES[name] for name, part in self.parts.items() if row < part.stop)

    def evaluate(self, source: str, rows: Rows) -> Tensor | None:
        """A formula on every step of `rows`. None if it is prose or needs a hidden variable."""
        steps = rows["time"].shape
        flat = {name: value.flatten(0, 1) for name, value in rows.items()}
        with contextlib.suppress(InputError, KeyError):
            value = Expression(source)(flat | {"dt": self.preflight.dt})
            return value.unflatten(0, steps) if value.shape[:1] == (steps.numel(),) else value
        return None

    def wild(self) -> Rows:
        """Values of every size and sign, physical or not. They show what a reward depends on."""
        wild: Rows = {}
        for name, value in take(self.rows, self.parts["typical"]).items():
            noise = torch.randn(value.shape, generator=self._random.manual_seed(len(wild)))
            sizes = torch.logspace(-3, 2, value.shape[1]).view(-1, *[1] * (value.ndim - 2))
            wild[name] = noise > 0 if value.dtype == torch.bool else (noise * sizes).to(value.dtype)
        return wild

    def _draw(self, among: int, count: int) -> Tensor:
        return torch.randint(among, (count,), generator=self._random)

    def _whole_episodes(self, recording: Recording) -> Recording:
        """A few as recorded, then the same ones as if they neared the goal and stayed there."""
        stride = max(1, len(recording.scores) // _REPLAYED_EPISODES)
        few = recording.episodes(slice(None, None, stride))
        steps = {name: values[:_REPLAYED_STEPS] for name, values in few.variables.items()}
        few = replace(few, variables=steps, alive=few.alive[:_REPLAYED_STEPS])
        left = torch.logspace(0, -8, len(few.alive)).clamp(min=0.01)[:, None]
        moved = _moved_to(steps, self._goal(steps), left)
        return Recording.join([few, replace(few, variables=moved)])

    def _made(self, base: Rows) -> dict[str, Rows]:
        made = {"rest": self._slowed(base, 0.0)}
        if self.preflight.failures:
            made["failing"] = base | {"failed": base["failed"].clone()}
            made["failing"]["failed"][-1] = True
        if goal := self._goal(base):
            left = torch.logspace(-0.3, -2.3, _MADE_ROWS)
            made["near"] = _moved_to(base, goal, left)
            made["goal"] = _moved_to(base, goal, 0 * left)
            made["held"] = _settled(self._slowed(base, 0.0) | goal)
            made["arrival"] = base | {n: torch.cat([base[n][:-1], v[-1:]]) for n, v in goal.items()}
        made["far"] = self._reachable(self._far(base))
        made["fast"] = self._reachable(self._slowed(base, 3.0))
        return {name: rows for name, rows in made.items() if rows["time"].numel()}

    def _slowed(self, base: Rows, factor: float) -> Rows:
        """With motion multiplied by `factor`. A command is constant, so it is no motion."""
        rows = dict(base)
        for variable in self._changing:
            stays_in_range = factor < 1 or "action" not in variable.name
            moves = _MOTION.search(f"{variable.name} {variable.unit}")
            if moves and stays_in_range and variable.dtype == "float":
                rows |= {name: base[name] * factor for name in _with_previous(variable.name, base)}
        return rows if factor else _settled(rows)

    def _goal(self, base: Rows) -> Rows:
        goal: Rows = {}
        for name, source in self.preflight.goal.items():
            value = self.evaluate(source, base | goal)
            if name in base and value is not None:
                with contextlib.suppress(RuntimeError):  # a goal of another shape names no state
                    goal[name] = value.to(base[name].dtype).expand_as(base[name])
        return goal

    def _far(self, base: Rows) -> Rows:
        """Everything that moves, carried off together. Nothing goes below the ground."""
        heading = torch.randn(_MADE_ROWS, 3, generator=self._random)
        heading[:, 2] = heading[:, 2].abs() * (torch.arange(_MADE_ROWS) % 2)
        metres = torch.linspace(0.7, _FARTHEST_METRES**0.5, _MADE_ROWS).square()
        offset = heading / heading.norm(dim=1, keepdim=True) * metres[:, None]
        rows = dict(base)
        for variable in filter(_is_position, self._changing):
            if variable.shape[-1:] in ([2], [3]):
                shift = offset[:, : variable.shape[-1]]
                shift = shift.reshape(_MADE_ROWS, *[1] * (len(variable.shape) - 1), -1)
            else:
                shift = offset[:, 0].abs() if variable.low >= 0 else offset[:, 0]
                shift = shift.reshape(_MADE_ROWS, *[1] * len(variable.shape))
            rows |= {name: base[name] + shift for name in _with_previous(variable.name, base)}
        return rows

    def _reachable(self, rows: Rows) -> Rows:
        """Without the states that lie beyond a failure rule."""
        beyond = torch.zeros_like(rows["failed"])
        for rule in self.preflight.failures.values():
            if (holds := self.evaluate(rule, rows)) is not None:
                beyond |= holds.bool()
        return take(rows, ~beyond[-1])


def take(rows: Rows, which: Tensor | slice) -> Rows:
    return {name: value[:, which] for name, value in rows.items()}


def _changes(name: str, recording: Recording) -> bool:
    values = recording.variables[name]
    return bool((values != values[0])[recording.alive].any())


def _is_position(variable: MeasuredVariable) -> bool:
    by_name = variable.shape[-1:] == [3] and "pos" in variable.name and "dof" not in variable.name
    return variable.dtype == "float" and (variable.unit == "m" if variable.unit else by_name)


def _edge_steps(recording: Recording) -> Tensor:
    """(rows, 2): where each variable is extreme, then first and last steps of episodes."""
    steps = recording.alive.nonzero()
    extremes = []
    for name, values in recording.variables.items():
        if not name.startswith("prev_"):
            flat = values[recording.alive].reshape(len(steps), -1)[:, :16].float()
            extremes += [flat.argmin(dim=0), flat.argmax(dim=0)]
    lengths = recording.alive.sum(dim=0)
    # The longest come last: states that are made from them then include the end of the horizon.
    bounds = [(t, int(n)) for n in lengths.argsort(stable=True) for t in (0, int(lengths[n]) - 1)]
    return torch.cat([steps[torch.cat(extremes).unique()], torch.tensor(bounds)])


def _windows(recording: Recording, steps: Tensor) -> Rows:
    times = (steps[:, 0] + torch.arange(1 - WINDOW, 1)[:, None]).clamp(min=0)
    return {name: values[times, steps[:, 1]] for name, values in recording.variables.items()}


def _with_previous(name: str, rows: Rows) -> Iterator[str]:
    return (each for each in (name, f"prev_{name}") if each in rows)


def _settled(rows: Rows) -> Rows:
    """The last step, repeated, with no change from the step before. Only the clock runs."""
    clock = {name: rows[name] for name in _with_previous("time", rows)}
    now = {name: rows.get(name.removeprefix("prev_"), value) for name, value in rows.items()}
    return {name: value[-1].expand_as(value) for name, value in now.items()} | clock


def _moved_to(base: Rows, goal: Rows, left: Tensor) -> Rows:
    """With only the part `left`, (rows,) or (steps, 1), of the way to the goal still to go."""
    rows = dict(base)
    for name, target in goal.items():
        for each in _with_previous(name, base):
            part = left.view(*left.shape, *[1] * (target.ndim - 2))
            blends = target.is_floating_point()
            rows[each] = target + (base[each] - target) * part if blends else target
    return rows
