"""Running a reward over stretches of time."""

import torch
from torch import Tensor

from rewardsmith.envs.language.helpers import Memory
from rewardsmith.envs.language.reward import Reward
from rewardsmith.envs.recording import Recording

Paid = tuple[Tensor, dict[str, Tensor]]
"""The total and the named terms, (T, E) each."""


def pay(
    reward: Reward, variables: dict[str, Tensor], ended: Tensor, dt: float, memory: Memory
) -> Paid:
    """Variables are (T, E, ...); `ended`, (T, E), marks each episode's last step."""
    if not reward.uses_memory:
        total, terms = reward({name: variables[name].flatten(0, 1) for name in reward.inputs}, dt)
        return total.reshape_as(ended), {k: term.reshape_as(ended) for k, term in terms.items()}

    steps = []
    for step, mask in enumerate(ended):
        steps.append(reward({name: variables[name][step] for name in reward.inputs}, dt, memory))
        memory.reset(mask)
    totals = torch.stack([total for total, _ in steps])
    absent = torch.zeros_like(totals[0])
    names = dict.fromkeys(name for _, terms in steps for name in terms)
    return totals, {name: torch.stack([t.get(name, absent) for _, t in steps]) for name in names}


def replay_reward(reward: Reward, recording: Recording, dt: float) -> Paid:
    """What the reward pays on recorded episodes. It is zero after an episode's end."""
    alive = recording.alive
    memory = Memory(alive.shape[1], alive.device)
    total, terms = pay(reward, recording.variables, ~alive, dt, memory)
    return total.where(alive, 0), {name: term.where(alive, 0) for name, term in terms.items()}
