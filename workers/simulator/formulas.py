"""Checking that a description's formulas and the metric treat each environment by itself.

One that does not would let the candidates in a scene change each other's episodes and scores.
"""

from collections.abc import Iterator, Mapping

import torch
from torch import Tensor

from rewardsmith.core.errors import InputError
from rewardsmith.core.schemas.environment import Description
from rewardsmith.core.schemas.job import Metric
from rewardsmith.envs.language.expression import Expression

_EVERY_NTH_ROW = 7


class Formulas:
    def __init__(self, description: Description | None, metric: Metric | None, dt: float) -> None:
        self._dt = dt
        parsed = [(where, Expression(source)) for where, source in _sources(description, metric)]
        self._formulas = [(where, formula) for where, formula in parsed if formula.names - {"dt"}]
        variables = description.variables if description else {}
        self._updated = [name for name, variable in variables.items() if variable.update]
        used = {name for _, formula in self._formulas for name in formula.names} - {"dt"}
        self.names = {*used, *self._updated, *(f"prev_{name}" for name in self._updated)}
        """The variables that `check` needs."""

    def check(self, variables: Mapping[str, Tensor]) -> None:
        """Compare each formula on all rows, (N, ...), with the same on a few of them."""
        for name in self._updated:
            start, update = (tuple(variables[n].shape[1:]) for n in (f"prev_{name}", name))
            if start != update:
                raise InputError(
                    f"variable {name}: for each environment, start has the shape {start} but "
                    f"update has {update}"
                )
        rows = list(range(len(variables["time"]) - 1, 0, -_EVERY_NTH_ROW))
        few = {name: variables[name][rows] for name in self.names}
        for where, formula in self._formulas:
            try:
                together, apart = (formula({**v, "dt": self._dt}) for v in (variables, few))
            except InputError as error:
                raise InputError(f"{where} cannot be evaluated: {error}") from None
            if apart.shape[:1] != (len(rows),):
                raise InputError(f"{where} must give one value per environment; use dim=-1")
            if together.shape[1:] != apart.shape[1:]:
                raise InputError(
                    f"{where} pairs every environment with every other, as happens when a value "
                    "of shape (N,) meets one of shape (N, 1); index the second with [:, 0]"
                )
            expected = together[rows].float()
            if not torch.allclose(apart.float(), expected, rtol=1e-3, atol=1e-4, equal_nan=True):
                raise InputError(
                    f"{where} mixes environments: its value in one depends on the others; "
                    "give every sum, mean, norm and max a dim=-1"
                )


def _sources(description: Description | None, metric: Metric | None) -> Iterator[tuple[str, str]]:
    if description:
        for name, variable in description.variables.items():
            own = (variable.expr, variable.start, variable.update)
            yield from ((f"variable {name}", source) for source in own if source)
        for name, entity in description.entities.items():
            start = (entity.start.pos, entity.start.euler, *entity.start.joint_pos.values())
            yield from ((f"the start of entity {name}", source) for source in start if source)
        yield from (("the observation", source) for source in description.observation)
        yield from ((f"failure {name}", rule) for name, rule in description.failures.items())
    if metric:
        yield "the metric", metric.expr
    if metric and metric.progress:
        yield "the metric's progress", metric.progress
