"""One PPO update for every lane at once. Nothing here waits for the device."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import torch
from torch import Tensor

from rewardsmith.core.schemas.job import Training
from rewardsmith.workers.training.lanes import Lanes
from rewardsmith.workers.training.networks import backward, forward, layers_of, product_dtype
from rewardsmith.workers.training.rollout import Rollout

CLIP = 0.2
MAX_GRADIENT_NORM = 1.0
_BETAS = (0.9, 0.999)
_LEARNING_RATES = (1e-5, 3e-3)


class Batch(NamedTuple):
    inputs: Tensor
    """(2L, O, B): normalised observations, once for the actor and once for the critic.

    The networks run in this tensor's type.
    """
    action: Tensor
    """(L, A, B)."""
    log_probability: Tensor
    advantage: Tensor
    target: Tensor
    """(L, 1, B) each. The first omits constants; the last is in the critic's units."""


def advantages(
    reward: Tensor, value: Tensor, failed: Tensor, timed_out: Tensor, gamma: float, lam: float
) -> Tensor:
    """Generalised advantage estimates, (L, T, E). `value` has one more step than the others.

    A failure is worth nothing afterwards. After a time-out the episode could have gone on, and
    the value of its last state stands in for the rest.
    """
    following = torch.where(timed_out, value[:, :-1], value[:, 1:]) * ~failed
    advantage = reward + gamma * following - value[:, :-1]
    steps, carries = advantage.unbind(1), (gamma * lam * ~(failed | timed_out)).unbind(1)
    for step in reversed(range(len(steps) - 1)):
        steps[step].addcmul_(carries[step], steps[step + 1])
    return advantage


@contextmanager
def _flushing_denormals() -> Iterator[None]:
    """Adam's moments decay into denormal numbers, which a CPU handles very slowly.

    The mode must not outlast the update: SciPy's k-d trees crash in it, on ordinary meshes.
    """
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


@_flushing_denormals()
def update(lanes: Lanes, rollout: Rollout, reward: Tensor, training: Training) -> None:
    """Learn from a rollout and its rewards, (L, T, E)."""
    batches = _minibatches(lanes, rollout, reward, training)
    for _ in range(training.epochs):
        for batch in batches:
            gradient, log_ratio = loss_gradient(lanes, batch, training.entropy)
            _adam_step(lanes, gradient)
    _adapt_learning_rate(lanes, log_ratio, training)
    lanes.track_observations(rollout.observation)
    lanes.updates += 1


def loss_gradient(lanes: Lanes, batch: Batch, entropy: float) -> tuple[Tensor, Tensor]:
    """The gradient, (L, 2, P), of each lane's loss, and the log probability ratios, (L, 1, B).

    The loss is the clipped surrogate, less the entropy bonus, plus half the squared value error.
    """
    layers = layers_of(lanes.parameters.flatten(0, 1).to(batch.inputs.dtype), lanes.widths)
    activations = forward(layers, batch.inputs)
    output = activations[-1].float().unflatten(0, (-1, 2))
    size = output.shape[-1]
    precision = (-lanes.log_std).exp()
    deviation = (batch.action - output[:, 0]).mul_(precision)
    squared = deviation.square()
    log_ratio = _log_probability(squared, lanes.log_std).sub_(batch.log_probability)
    ratio = log_ratio.clamp(max=10).exp_()
    unclipped = (ratio - 1).mul_(batch.advantage.sign()) < CLIP
    pull = ratio.mul_(batch.advantage).mul_(unclipped).div_(-size)  # d loss / d log probability

    slope = torch.zeros_like(output)
    torch.mul(deviation.mul_(precision), pull, out=slope[:, 0])
    slope[:, 1, :1] = (output[:, 1, :1] - batch.target).div_(size)
    log_std_slope = output.new_zeros(output.shape[:3])
    log_std_slope[:, 0] = squared.sub_(1).mul_(pull).sum(dim=2) - entropy
    gradients = backward(layers, activations, slope.flatten(0, 1).to(batch.inputs.dtype))
    flat = torch.cat([*gradients, log_std_slope.flatten(0, 1)], dim=1)
    return flat.view_as(lanes.parameters), log_ratio


def _log_probability(squared_deviation: Tensor, log_std: Tensor) -> Tensor:
    return squared_deviation.sum(1, keepdim=True).mul_(-0.5).sub_(log_std.sum(1, keepdim=True))


def _minibatches(lanes: Lanes, rollout: Rollout, reward: Tensor, training: Training) -> list[Batch]:
    count, steps, envs = reward.shape
    predicted = forward(lanes.critics, rollout.inputs)[-1][:, :1]
    value = torch.addcmul(lanes.value_mean, predicted, lanes.value_std).view(count, steps + 1, envs)
    # The step on which the physics diverged teaches nothing.
    reward = torch.where(rollout.broken, (1 - training.gamma) * value[:, :-1], reward)
    advantage = advantages(
        reward, value, rollout.failed, rollout.timed_out, training.gamma, training.gae_lambda
    )
    returns = (advantage + value[:, :-1]).view(count, 1, -1)
    lanes.track_returns(returns)
    advantage = advantage.view(count, 1, -1) / lanes.value_std
    std, mean = torch.std_mean(advantage, dim=2, keepdim=True)

    inputs = rollout.inputs[:, :, : steps * envs].to(product_dtype(reward.device))
    whole = Batch(
        inputs=inputs.repeat_interleave(2, dim=0),
        action=rollout.action,
        log_probability=_log_probability(rollout.noise.square(), lanes.log_std),
        advantage=(advantage - mean) / (std + 1e-6),
        target=(returns - lanes.value_mean) / lanes.value_std,
    )
    # Each minibatch takes every n-th step of all environments, so no shuffle is needed.
    parts = min(training.minibatches, steps)
    by_step = [column.unflatten(2, (steps, envs)) for column in whole]
    return [Batch(*(c[:, :, part::parts].flatten(2) for c in by_step)) for part in range(parts)]


def _adam_step(lanes: Lanes, gradient: Tensor) -> None:
    norm = torch.linalg.vector_norm(gradient, dim=2, keepdim=True)
    gradient.mul_(MAX_GRADIENT_NORM / norm.clamp_(min=MAX_GRADIENT_NORM))
    lanes.optimizer_steps += 1
    lanes.gradient_mean.lerp_(gradient, 1 - _BETAS[0])
    lanes.gradient_square.lerp_(gradient.square_(), 1 - _BETAS[1])
    first, second = (1 - beta**lanes.optimizer_steps for beta in _BETAS)
    rate = lanes.learning_rate * second.sqrt_() / first
    lanes.parameters.addcdiv_(
        lanes.gradient_mean * rate, lanes.gradient_square.sqrt().add_(1e-9), value=-1
    )


def _adapt_learning_rate(lanes: Lanes, log_ratio: Tensor, training: Training) -> None:
    """Steer each lane's step towards `target_kl`. At a fixed rate, policies collapse late.

    The target falls over the second half, so that the last checkpoint, which is scored, is settled.
    """
    target_kl = training.target_kl * (2 - 2 * lanes.updates / training.updates).clamp(0.05, 1)
    kl = (log_ratio.clamp(max=10).expm1() - log_ratio).mean(dim=2, keepdim=True)
    factor = (target_kl / kl).sqrt().clamp(1 / 1.5, 1.25)
    lanes.learning_rate.mul_(factor).clamp_(*_LEARNING_RATES)
