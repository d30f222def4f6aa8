"""A trained policy, without its learner."""

from typing import Self

import torch
from torch import Tensor

from rewardsmith.workers.training.lanes import OBSERVATION_CLIP, Lanes
from rewardsmith.workers.training.networks import ACTIVATION, forward


def mean_action(lanes: Lanes, observation: Tensor) -> Tensor:
    """(N, O) to (N, A). Each lane acts in its own share of the N environments."""
    inputs = lanes.normalise(observation.unflatten(0, (lanes.count, -1)).mT)
    return forward(lanes.actors, inputs)[-1].mT.flatten(0, 1)


class Policy:
    """`layers` applied to `clamp((observation - mean) / std, -clip, clip)`."""

    activation = ACTIVATION
    clip = OBSERVATION_CLIP

    def __init__(self, lane: Lanes) -> None:
        self._lane = lane
        self.mean = lane.observation_mean.flatten()  # (O,)
        self.std = lane.observation_std.flatten()
        # (in, out) and (out,)
        self.layers = [(w[0].T.contiguous(), b.flatten().clone()) for w, b in lane.actors]

    @classmethod
    def from_checkpoint(cls, checkpoint: bytes, device: torch.device | str = "cpu") -> Self:
        return cls(Lanes.join([Lanes.from_checkpoint(checkpoint)], device))

    def __call__(self, observation: Tensor) -> Tensor:
        return mean_action(self._lane, observation)
