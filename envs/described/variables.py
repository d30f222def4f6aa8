"""A description's variables: how each is computed, and which ones a step has to compute."""

from collections.abc import Callable, Iterable
from graphlib import CycleError, TopologicalSorter
from typing import Any

import torch
from torch import Tensor

from rewardsmith.core.errors import InputError, RewardsmithError, unknown_name
from rewardsmith.core.schemas.environment import Annotation, Variable
from rewardsmith.envs.described.readings import build_reading
from rewardsmith.envs.described.world import World
from rewardsmith.envs.language.expression import Expression

Draw = Callable[[tuple[int, ...]], Tensor]
"""Gives uniform numbers in 0..1, (N, *shape)."""


class Frame(dict[str, Any]):
    """The variables at one instant. Each is computed when first asked for."""

    def __init__(self, compute: Callable[["Frame", str], Tensor], known: dict[str, Any]) -> None:
        super().__init__(known)
        self._compute = compute

    def __missing__(self, name: str) -> Tensor:
        value = self[name] = self._compute(self, name)
        return value


class Formula:
    """An expression of the description. It gives one row per environment."""

    def __init__(self, source: str, where: str, world: World) -> None:
        self._where, self._world = where, world
        try:
            self._expression = Expression(source)
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
        self.names = self._expression.names - {"dt"}
        known = [*world.description.variables, "action", "time"]
        for name in self.names:
            if name.removeprefix("prev_") not in known:
                raise InputError(f"{where}: {unknown_name('variable', name, known)}")
        self._constant: Tensor | None = None

    def __call__(self, frame: Frame) -> Tensor:
        if self._constant is not None:  # copying it to a GPU again would stall the host
            return self._constant
        try:
            value = self._expression(frame)
        except RewardsmithError as error:
            raise InputError(f"{self._where}: {error}") from None
        if not self.names:
            self._constant = value.to(self._world.device).expand(self._world.num_envs, *value.shape)
            return self._constant
        if value.shape[:1] != (self._world.num_envs,):
            raise InputError(f"{self._where} must give one row per environment; reduce with dim=-1")
        return value


class Variables:
    def __init__(self, world: World) -> None:
        self._world = world
        self._described = world.description.variables
        self.annotations: dict[str, Annotation] = {}
        self._reads: dict[str, Callable[[], Tensor]] = {}
        self._bounds: dict[str, tuple[Tensor, Tensor]] = {}
        self._at_start: dict[str, Formula] = {}
        self._on_step: dict[str, Formula] = {}
        for name, variable in self._described.items():
            self._define(name, variable)
        self._refuse_cycles()

    def on_step(self, frame: Frame, name: str) -> Tensor:
        if name in self._reads:
            return self._reads[name]()
        if name in self._on_step:
            return self._on_step[name](frame)
        held: Tensor = frame[f"prev_{name}"]
        return held

    def at_start(self, frame: Frame, name: str) -> Tensor:
        if name in self._reads:
            value = self._reads[name]()
            # The solver still holds the last episode's commands.
            return (
                torch.zeros_like(value) if self._described[name].read == "joint_torque" else value
            )
        if name in self._at_start:
            return self._at_start[name](frame)
        unchanged: Tensor = frame[name.removeprefix("prev_")]
        return unchanged

    def draw(self, draw: Draw) -> dict[str, Tensor]:
        """New values for every `uniform` variable."""
        return {
            name: torch.addcmul(low, draw(tuple(low.shape)), span)
            for name, (low, span) in self._bounds.items()
        }

    def carried(self, names: Iterable[str]) -> set[str]:
        """The variables to keep from one step to the next, so that `names` can be computed."""
        return {
            name.removeprefix("prev_")
            for name in self._reached(names, self._step_inputs)
            if name.startswith("prev_")
        }

    def reads_simulation(self, names: Iterable[str]) -> bool:
        """Whether computing `names` at an episode's start reads the simulation."""
        return not self._reached(names, self._start_inputs).isdisjoint(self._reads)

    def _define(self, name: str, variable: Variable) -> None:
        where = f"variable {name}"
        annotation = Annotation(**variable.model_dump(include=set(Annotation.model_fields)))
        if variable.read:
            try:
                self._reads[name], annotation = build_reading(self._world, variable)
            except InputError as error:
                raise InputError(f"{where}: {error}") from None
        elif variable.uniform:
            try:
                low, high = torch.broadcast_tensors(*map(self._world.tensor, variable.uniform))
                shape = low.shape if variable.shape is None else variable.shape
                self._bounds[name] = low.expand(shape), (high - low).expand(shape)
            except (RuntimeError, ValueError):
                raise InputError(f"{where}: its bounds and shape do not fit together") from None
        if source := variable.expr or variable.start:
            self._at_start[name] = Formula(source, where, self._world)
        if source := variable.expr or variable.update:
            self._on_step[name] = Formula(source, where, self._world)
        if not variable.hidden:
            self.annotations[name] = annotation

    def _step_inputs(self, name: str) -> Iterable[str]:
        if name.startswith("prev_"):
            return [name.removeprefix("prev_")]
        if name in self._on_step:
            return self._on_step[name].names
        return [f"prev_{name}"] if name in self._bounds or name in self._at_start else []

    def _start_inputs(self, name: str) -> set[str]:
        names = self._at_start[name].names if name in self._at_start else ()
        return {used.removeprefix("prev_") for used in names}

    @staticmethod
    def _reached(names: Iterable[str], inputs: Callable[[str], Iterable[str]]) -> set[str]:
        reached, pending = set(), list(names)
        while pending:
            if (name := pending.pop()) not in reached:
                reached.add(name)
                pending.extend(inputs(name))
        return reached

    def _refuse_cycles(self) -> None:
        on_step = {name: set(formula.names) for name, formula in self._on_step.items()}
        for graph in (on_step, {name: self._start_inputs(name) for name in self._at_start}):
            try:
                TopologicalSorter(graph).prepare()
            except CycleError as cycle:
                raise InputError(
                    f"variables depend on each other: {' -> '.join(cycle.args[1])}; one that "
                    "builds on its own past needs start, and an update that uses prev_<name>"
                ) from None
