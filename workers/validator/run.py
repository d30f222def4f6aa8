"""One watched run of a reward on a batch of states."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor

from rewardsmith.envs.language.helpers import Memory
from rewardsmith.envs.language.reward import Reward
from rewardsmith.workers.validator.states import WINDOW, Rows
from rewardsmith.workers.validator.trace import Trace


@dataclass
class Run:
    """A reward with memory goes through the whole window of steps, others only the last."""

    reward: Reward
    rows: Rows
    dt: float
    replayed: tuple[Tensor, dict[str, Tensor]] | None = None
    """With memory: the total and the terms on the steps of some whole episodes."""

    def __post_init__(self) -> None:
        self._steps = range(WINDOW) if self.reward.uses_memory else [WINDOW - 1]
        self.trace = Trace(self.rows["time"].shape[1], len(self._steps))

    def go(self) -> "Run":
        """Raises the reward's `Refusal`. The trace then holds what ran before it."""
        memory, totals = Memory(self.trace.rows), []
        for step in self._steps:
            variables = {name: self.rows[name][step] for name in (*self.reward.inputs, "time")}
            with self.trace:
                self.total, self.terms = self.reward(variables, self.dt, memory)
            totals.append(self.total)
        self.totals = torch.stack(totals)
        """(steps, N). `total` and `terms` are those of the last step, (N,) each."""
        return self

    @cached_property
    def trained_terms(self) -> dict[str, Tensor]:
        """The terms if they add up to the total. Otherwise they are only shown, and it trains."""
        summed = torch.stack(list(self.terms.values())).sum(dim=0)
        adds_up = torch.allclose(summed, self.total, rtol=1e-4, atol=1e-6, equal_nan=True)
        return self.terms if adds_up else {"total": self.total}
