"""A description, run as a batch of episodes."""

from collections.abc import Collection
from pathlib import Path

import torch
from torch import Tensor

from rewardsmith.core.errors import InputError
from rewardsmith.core.schemas.environment import Annotation, Description
from rewardsmith.envs.described.actuators import build_actuator
from rewardsmith.envs.described.starts import Starts
from rewardsmith.envs.described.variables import Draw, Formula, Frame, Variables
from rewardsmith.envs.described.world import World
from rewardsmith.envs.protocol import Step

# Staggered episodes end in this many groups, so that most steps have nothing to reset.
_STAGGER_GROUPS = 10


class DescribedEnvironment:
    """Implements `Environment`. Only the variables that somebody uses are computed."""

    def __init__(self, description: Description, folder: Path | None, num_envs: int) -> None:
        self._world = world = World(description, folder, num_envs)
        self.scene, self.device, self.num_envs = world.scene, world.device, num_envs
        self.dt = description.dt
        self.horizon = round(description.episode_seconds / description.dt)
        self.failures = dict(description.failures)

        self._actuators = [build_actuator(world, control) for control in description.control]
        self._action_widths = [len(actuator.names) for actuator in self._actuators]
        self.action_names = [name for actuator in self._actuators for name in actuator.names]
        self._variables = Variables(world)
        self._starts = Starts(world, self._variables)
        self._observed = [Formula(part, "observation", world) for part in description.observation]
        self._rules = [Formula(rule, f"failure {n}", world) for n, rule in self.failures.items()]
        self.annotations = self._variables.annotations | {
            "action": Annotation(about="the policy's action, in -1..1", labels=self.action_names),
            "time": Annotation(about="time since the episode began", unit="s"),
            "failed": Annotation(about="a failure rule ends the episode on this step"),
        }

        self._random = torch.Generator(self.device)
        self._nobody = torch.zeros(num_envs, dtype=torch.bool, device=self.device)
        self._initial = {
            "dt": self.dt,
            "action": torch.zeros(num_envs, len(self.action_names), device=self.device),
            "time": torch.zeros(num_envs, device=self.device),
            "failed": self._nobody,
        }

    @torch.inference_mode()
    def reset(self, seeds: list[int], wanted: Collection[str], stagger: bool = False) -> Tensor:
        self._wanted = list(wanted)
        observed = {name for formula in self._observed for name in formula.names}
        ruled = {name for rule in self._rules for name in rule.names}
        self._carried = self._variables.carried({*wanted, *observed, *ruled})
        self._outlasting = sorted(self._carried | observed)

        lanes = [torch.Generator(self.device).manual_seed(seed) for seed in seeds]
        rows = self.num_envs // len(seeds)

        def draw(shape: tuple[int, ...]) -> Tensor:
            size = (rows, *shape)
            return torch.cat([torch.rand(size, generator=g, device=self.device) for g in lanes])

        frame = self._restart(~self._nobody, draw)
        self._random.manual_seed(hash(tuple(seeds)))
        self._age = torch.zeros(self.num_envs, dtype=torch.long, device=self.device)
        self._deadline = self._age + self.horizon
        if stagger:
            group = (draw(()) * _STAGGER_GROUPS).long()
            self._deadline -= group * (self.horizon // _STAGGER_GROUPS)
        return self._observe(frame)

    @torch.inference_mode()
    def step(self, action: Tensor) -> Step:
        action = action.clamp(-1, 1)
        shares = action.split(self._action_widths, dim=1)
        for actuator, share in zip(self._actuators, shares, strict=True):
            actuator.apply(share)
        broken = self._world.step()
        self._age += 1
        known = {"dt": self.dt, "action": action, "time": self._age * self.dt}
        frame = Frame(self._variables.on_step, self._previous | known)

        failed, cause = self._failure(frame)
        frame["failed"] = failed = failed & ~broken
        timed_out = ((self._age >= self._deadline) | broken) & ~failed
        variables = {name: frame[name] for name in self._wanted}

        ended = failed | timed_out
        if self._may_hold(ended):
            ongoing = [frame[name] for name in self._outlasting]
            fresh = self._restart(ended, self._draw)
            for name, value in zip(self._outlasting, ongoing, strict=True):
                frame[name] = _select(ended, fresh[name], value)
            if self._may_hold(broken):
                variables = {k: _select(broken, fresh[k], v) for k, v in variables.items()}
            self._age.masked_fill_(ended, 0)
            self._deadline.masked_fill_(ended, self.horizon)
        return Step(self._observe(frame), variables, failed, timed_out, broken, cause)

    def save_state(self) -> dict[str, Tensor]:
        return {}

    def load_state(self, state: dict[str, Tensor]) -> None:
        """Nothing outlasts a reset here."""

    def _may_hold(self, mask: Tensor) -> bool:
        # On a GPU, looking would stall the host for longer than a masked no-op takes.
        return self.device.type != "cpu" or bool(mask.any())

    def _draw(self, shape: tuple[int, ...]) -> Tensor:
        return torch.rand((self.num_envs, *shape), generator=self._random, device=self.device)

    def _failure(self, frame: Frame) -> tuple[Tensor, Tensor]:
        """(N,) each: whether a rule holds, and the first one that does."""
        if not self._rules:
            return self._nobody, self._nobody.long()
        held = [rule(frame) for rule in self._rules]
        for name, value in zip(self.failures, held, strict=True):
            if value.dtype != torch.bool or value.ndim != 1:
                raise InputError(f"failure {name} must be one true or false per environment")
        failed, cause = torch.stack(held, dim=1).max(dim=1)
        return failed, cause

    def _restart(self, mask: Tensor, draw: Draw) -> Frame:
        """Begin new episodes where `mask` holds. The frame is valid for those rows only."""
        frame = Frame(self._variables.at_start, self._initial | self._variables.draw(draw))
        qpos = self._starts.qpos(frame, draw)
        self._world.place(qpos, mask)
        for actuator in self._actuators:
            actuator.restart(qpos, mask)
        return frame

    def _observe(self, frame: Frame) -> Tensor:
        """The observation, (N, O). What the next step needs of this one is kept."""
        self._previous = {f"prev_{name}": frame[name] for name in self._carried}
        parts = [formula(frame).reshape(self.num_envs, -1) for formula in self._observed]
        return torch.cat(parts, dim=1).float()


def _select(mask: Tensor, chosen: Tensor, other: Tensor) -> Tensor:
    return torch.where(mask.view(-1, *[1] * (other.ndim - 1)), chosen, other)
