"""Equal starts for equal seeds, in a class that knows nothing of lanes."""

import random
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

_DRAWS = {
    torch.rand, torch.randn, torch.randint, torch.rand_like, torch.randn_like, torch.randint_like,
    Tensor.uniform_, Tensor.normal_, Tensor.random_, Tensor.exponential_,
}  # fmt: skip


class LaneDraws(TorchFunctionMode):
    """While active, a random tensor with one row per environment is drawn lane by lane.

    A lane's rows depend on its seed alone, whether the class resets by mask or by indices.
    """

    def __init__(self, seeds: list[int], num_envs: int) -> None:
        super().__init__()
        self._seeds, self._num_envs = seeds, num_envs
        self._draws = 0
        # Whatever else the class draws is at least repeatable.
        together = hash(tuple(seeds)) % 2**32
        random.seed(together)
        np.random.seed(together)
        torch.manual_seed(together)

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: Any,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        kwargs = kwargs or {}
        result = function(*args, **kwargs)
        if function not in _DRAWS or result.shape[:1] != (self._num_envs,):
            return result
        self._draws += 1
        rows = self._num_envs // len(self._seeds)
        lanes = {}
        for seed in set(self._seeds):
            generator = torch.Generator(result.device).manual_seed(hash((seed, self._draws)))
            lanes[seed] = function(*args, **kwargs | {"generator": generator})[:rows].clone()
        return result.copy_(torch.cat([lanes[seed] for seed in self._seeds]))
