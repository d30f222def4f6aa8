"""A checked reward, ready to be called."""

import traceback
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from rewardsmith.core.schemas.check import Finding
from rewardsmith.envs.language.allowlist import FILENAME
from rewardsmith.envs.language.helpers import Memory
from rewardsmith.envs.language.outline import Outline, Refusal, error
from rewardsmith.envs.language.runtime import ShapeError, call_reward
from rewardsmith.envs.language.scope import explain, new_scope

MAX_TERMS = 64
MAX_TERM_NAME = 80


class Reward:
    """Reward code as a function of the variables. Its mistakes raise `RewardError`."""

    def __init__(self, code: str) -> None:
        self.outline = Outline(code)
        self.inputs = self.outline.inputs
        self.uses_memory = "memory" in self.outline.parameters

    def __call__(
        self, variables: Mapping[str, Tensor], dt: float, memory: Memory | None = None
    ) -> tuple[Tensor, dict[str, Tensor]]:
        """The total and the terms, each (N,) float32, for variables of shape (N, ...)."""
        try:
            total, terms = call_reward(self.define, self.outline.parameters, variables, dt, memory)
        except Exception as failure:
            raise Refusal(self._finding(failure)) from failure
        if len(terms) > MAX_TERMS or not all(map(_is_plain, terms)):
            fix = f"return at most {MAX_TERMS} terms, named in 1 to {MAX_TERM_NAME} characters"
            raise Refusal(error("bad-terms", self.outline.term_line("total"), fix))
        return total, terms

    def define(self, device: torch.device) -> Callable[..., Any]:
        """Run the top level afresh, so that nothing but `memory` outlives a call."""
        scope = new_scope()
        exec(self.outline.compiled, scope)
        function: Callable[..., Any] = scope[self.outline.function.name]
        return function

    def _finding(self, failure: Exception) -> Finding:
        if isinstance(failure, ShapeError):
            return error("wrong-shape", self.outline.term_line(failure.term), str(failure))
        frames = traceback.walk_tb(failure.__traceback__)
        lines = [line for frame, line in frames if frame.f_code.co_filename == FILENAME]
        kind, message = explain(failure)
        return error(kind, lines[-1] if lines else self.outline.term_line("total"), message)


def _is_plain(name: str) -> bool:
    return 0 < len(name) <= MAX_TERM_NAME and name.isprintable()
