"""The state of L independent learners, stacked along a leading axis."""

import math
from dataclasses import dataclass, fields
from typing import Self

import safetensors.torch
import torch
from torch import Tensor

from rewardsmith.core.schemas.job import Training
from rewardsmith.workers.training.networks import Layers, initial_parameters, layers_of

CHECKPOINT_FORMAT = {"format": "1"}
_ENV_STATE = "environment"
OBSERVATION_CLIP = 10.0
# Keeps an input that hardly varies from being blown up.
_STD_FLOOR = 0.01


@dataclass
class Lanes:
    """Nothing is shared between lanes, so any of them can be saved and joined to others."""

    parameters: Tensor
    """(L, 2, P): the actor and the critic, each followed by A log standard deviations.

    The critic has the actor's shape, so that one product serves both. Only its first output counts.
    """
    gradient_mean: Tensor
    gradient_square: Tensor
    """(L, 2, P) each: Adam's moments."""
    optimizer_steps: Tensor
    learning_rate: Tensor
    """(L, 1, 1) each."""
    observation_mean: Tensor
    observation_variance: Tensor
    """(L, O, 1) each."""
    value_mean: Tensor
    value_std: Tensor
    """(L, 1, 1) each. The critic predicts in these units, so a reward's size does not matter."""
    updates: Tensor
    """(L, 1, 1)."""
    sizes: Tensor
    """(L, layers + 1): the widths, from observation to action."""

    @classmethod
    def fresh(cls, observations: int, actions: int, training: Training, seed: int) -> Self:
        """One untrained lane, on the CPU."""
        sizes = [observations, *training.hidden, actions]
        random = torch.Generator().manual_seed(seed)
        log_std = torch.full((actions,), math.log(training.action_std), device="cpu")
        both = [torch.cat([initial_parameters(sizes, random), log_std]) for _ in range(2)]
        parameters = torch.stack(both)[None]
        return cls(
            parameters=parameters,
            gradient_mean=torch.zeros_like(parameters),
            gradient_square=torch.zeros_like(parameters),
            optimizer_steps=parameters.new_zeros(1, 1, 1),
            learning_rate=parameters.new_full((1, 1, 1), training.learning_rate),
            observation_mean=parameters.new_zeros(1, observations, 1),
            observation_variance=parameters.new_ones(1, observations, 1),
            value_mean=parameters.new_zeros(1, 1, 1),
            value_std=parameters.new_zeros(1, 1, 1),
            updates=parameters.new_zeros(1, 1, 1),
            sizes=torch.tensor([sizes], device="cpu"),
        )

    @classmethod
    def from_checkpoint(cls, checkpoint: bytes) -> Self:
        saved = safetensors.torch.load(checkpoint)
        return cls(**{field.name: saved[field.name] for field in fields(cls)})

    @classmethod
    def join(cls, lanes: list[Self], device: torch.device | str) -> Self:
        columns = {f.name: [getattr(lane, f.name) for lane in lanes] for f in fields(cls)}
        return cls(**{name: torch.cat(column).to(device) for name, column in columns.items()})

    def checkpoint(self, lane: int, env_state: dict[str, Tensor]) -> bytes:
        rows = {f.name: getattr(self, f.name)[lane : lane + 1].cpu() for f in fields(self)}
        rows |= {_ENV_STATE + name: value for name, value in env_state.items()}
        return safetensors.torch.save(rows, metadata=CHECKPOINT_FORMAT)

    def __post_init__(self) -> None:
        self.widths = sizes = self.sizes[0].tolist()
        self.count = len(self.parameters)
        self.actors: Layers = layers_of(self.parameters[:, 0], sizes)
        self.critics: Layers = layers_of(self.parameters[:, 1], sizes)
        self.log_std = self.parameters[:, 0, -sizes[-1] :, None]  # (L, A, 1)
        self._refresh_observation_std()

    def normalise(self, observation: Tensor) -> Tensor:
        """(L, O, B) in and out."""
        scaled = (observation - self.observation_mean).div_(self.observation_std)
        return scaled.clamp_(-OBSERVATION_CLIP, OBSERVATION_CLIP)

    def track_observations(self, observation: Tensor) -> None:
        """Add this update's raw observations, (L, O, B), to the running moments."""
        weight = 1 / (self.updates + 1)
        _blend(self.observation_mean, self.observation_variance, observation, weight)
        self._refresh_observation_std()

    def track_returns(self, returns: Tensor) -> None:
        """Move the critics' units towards `returns`, (L, 1, B), keeping their predictions."""
        mean, variance = self.value_mean.double(), self.value_std.double().square()
        _blend(mean, variance, returns.double(), (1 / (self.updates + 1)).clamp(min=0.05))
        std = variance.sqrt().clamp(min=1e-20).float()
        weight, bias = self.critics[-1]
        weight[:, :1].mul_(self.value_std / std)
        bias[:, :1].mul_(self.value_std).add_(self.value_mean - mean.float()).div_(std)
        self.value_mean, self.value_std = mean.float(), std

    def _refresh_observation_std(self) -> None:
        self.observation_std = self.observation_variance.sqrt() + _STD_FLOOR


def env_state_in(checkpoint: bytes | None) -> dict[str, Tensor]:
    saved = safetensors.torch.load(checkpoint) if checkpoint else {}
    return {k.removeprefix(_ENV_STATE): v for k, v in saved.items() if k.startswith(_ENV_STATE)}


def _blend(mean: Tensor, variance: Tensor, samples: Tensor, weight: Tensor) -> None:
    """In place, the moments of a mixture in which `samples`, (L, F, B), have that weight."""
    sample_mean = samples.mean(dim=2, keepdim=True)
    sample_variance = (samples - sample_mean).square_().mean(dim=2, keepdim=True)
    shift = sample_mean - mean
    variance += weight * (sample_variance - variance + (1 - weight) * shift.square())
    mean += weight * shift
