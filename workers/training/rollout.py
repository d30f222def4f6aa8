"""Collecting experience for every lane from one scene."""

from collections.abc import Collection
from typing import NamedTuple

import torch
from torch import Tensor

from rewardsmith.envs.protocol import Environment
from rewardsmith.workers.training.lanes import Lanes
from rewardsmith.workers.training.networks import forward


class Rollout(NamedTuple):
    """T steps of L lanes with E environments each. Flat sample axes run step by step."""

    observation: Tensor
    """(L, O, T * E), raw."""
    inputs: Tensor
    """(L, O, (T + 1) * E), normalised, with the state after the last step."""
    action: Tensor
    noise: Tensor
    """(L, A, T * E) each. The noise is in standard deviations."""
    failed: Tensor
    timed_out: Tensor
    broken: Tensor
    cause: Tensor
    """(L, T, E) each, as in `Step`."""
    own_reward: Tensor | None
    variables: dict[str, Tensor]
    """(L, T, E, ...) each."""


class Collector:
    """Runs the lanes' policies in `env`, going on from where the last rollout ended."""

    def __init__(
        self, env: Environment, lanes: Lanes, seeds: list[int], wanted: Collection[str]
    ) -> None:
        self._env, self._lanes = env, lanes
        self._randoms = [torch.Generator(env.device).manual_seed(seed) for seed in seeds]
        self._observation = self._by_lane(env.reset(seeds, wanted, stagger=True)).mT

    def collect(self, steps: int) -> Rollout:
        env, lanes = self._env, self._lanes
        envs = env.num_envs // lanes.count
        size = (len(env.action_names), steps * envs)
        noise = torch.stack(
            [torch.randn(size, generator=r, device=env.device) for r in self._randoms]
        )
        action = noise * lanes.log_std.exp()

        observations, inputs, outcomes = [], [], []
        for step_action in action.split(envs, dim=2):
            observations.append(self._observation)
            inputs.append(lanes.normalise(self._observation))
            step_action += forward(lanes.actors, inputs[-1])[-1]
            outcomes.append(env.step(step_action.mT.flatten(0, 1).contiguous()))
            self._observation = self._by_lane(outcomes[-1].observation).mT
        inputs.append(lanes.normalise(self._observation))

        own_rewards = [step.own_reward for step in outcomes if step.own_reward is not None]
        return Rollout(
            observation=torch.cat(observations, dim=2),
            inputs=torch.cat(inputs, dim=2),
            action=action,
            noise=noise,
            failed=self._stack([step.failed for step in outcomes]),
            timed_out=self._stack([step.timed_out for step in outcomes]),
            broken=self._stack([step.broken for step in outcomes]),
            cause=self._stack([step.cause for step in outcomes]),
            own_reward=self._stack(own_rewards) if own_rewards else None,
            variables={
                name: self._stack([step.variables[name] for step in outcomes])
                for name in outcomes[0].variables
            },
        )

    def _by_lane(self, rows: Tensor) -> Tensor:
        return rows.reshape(self._lanes.count, -1, *rows.shape[1:])

    def _stack(self, steps: list[Tensor]) -> Tensor:
        """T tensors of (N, ...) as (L, T, E, ...)."""
        return torch.stack([self._by_lane(step) for step in steps], dim=1)
