"""The scenes that a simulator child keeps warm, one for each size that it has needed."""

from pathlib import Path

import torch

from rewardsmith.core.schemas.environment import ResolvedEnv
from rewardsmith.core.schemas.job import Training
from rewardsmith.envs.opening import open_environment, save_kernels, start_genesis
from rewardsmith.envs.protocol import Environment
from rewardsmith.workers.child.notes import note

_KEPT = 6
# Past these sizes a scene gets no faster per environment.
_ENVS_PER_SCENE = {"cpu": 1000, "cuda": 32_768}
_MAX_LANES = 16


class Scenes:
    env: ResolvedEnv
    folder: Path | None
    device: str

    def __init__(self) -> None:
        self._by_size: dict[int, Environment] = {}

    def open(self, env: ResolvedEnv, folder: Path | None, device: str) -> None:
        start_genesis(device)
        self.env, self.folder, self.device = env, folder, device
        self._keep_newest(0)

    def most_lanes(self, training: Training) -> int:
        limit = self.env.python_class.lanes if self.env.python_class else None
        return max(1, min(_ENVS_PER_SCENE[self.device] // training.envs, limit or _MAX_LANES))

    def environment(self, num_envs: int) -> Environment:
        """A scene of exactly this size. An idle environment would cost as much as a busy one."""
        environment = self._by_size.pop(num_envs, None) or self._build(num_envs)
        self._by_size[num_envs] = environment
        return environment

    @torch.inference_mode(False)
    def _build(self, num_envs: int) -> Environment:
        # A GPU's memory is better spent on lanes.
        self._keep_newest(_KEPT - 1 if self.device == "cpu" else 0)
        first = "Building the scene. On its first use, compiling kernels takes a minute or two."
        note(slow=True, **({} if self._by_size else {"notice": first}))
        environment = open_environment(self.env, self.folder, num_envs)
        # The first reset and step compile kernels of their own.
        environment.reset([0], environment.annotations)
        actions = len(environment.action_names)
        environment.step(torch.zeros(num_envs, actions, device=environment.device))
        if not self._by_size:
            save_kernels()
        note()
        return environment

    def _keep_newest(self, count: int) -> None:
        while len(self._by_size) > count:
            self._by_size.pop(next(iter(self._by_size))).scene.destroy()


SCENES = Scenes()
