"""An existing environment class, run as an `Environment`."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from rewardsmith.core.errors import InputError, unknown_name
from rewardsmith.core.schemas.environment import Annotation, PythonClass
from rewardsmith.envs.adapter import lasting
from rewardsmith.envs.adapter.loading import blamed_on, load_factory
from rewardsmith.envs.adapter.starts import LaneDraws
from rewardsmith.envs.adapter.tap import Tap, Tapped
from rewardsmith.envs.divergence import diverged
from rewardsmith.envs.protocol import Step

_REQUIRED = ("num_envs", "num_actions", "max_episode_length", "episode_length_buf", "step")
# Classes time out a step before, at, or a step after `max_episode_length`.
_HORIZON_SLACK = 2


class AdaptedEnvironment:
    """Implements `Environment`.

    To end an episode it moves `episode_length_buf` to the last step. The class then resets in its
    own way, so it does not matter whether that takes a mask or indices.
    """

    def __init__(self, python_class: PythonClass, num_envs: int) -> None:
        self._class, self.num_envs = python_class, num_envs
        self.failures = {"terminated": "the class ends the episode before its time limit"}
        with blamed_on(python_class):
            self._env = env = _checked(load_factory(python_class)(num_envs), num_envs)
        with self._user_code():
            self.device = torch.device(env.episode_length_buf.device)
            self.action_names = [f"action {index}" for index in range(env.num_actions)]
            self._still = torch.zeros(num_envs, env.num_actions, device=self.device)
            self._nobody = self._broken = self._still[:, 0] != 0
            if hasattr(env, "reset"):
                env.reset()
            self.horizon = int(env.max_episode_length)
            self._tap = Tap(env, dt=0.0, horizon=self.horizon)
            self.scene = self._tap.scene
            self._sound_qpos = self.scene.rigid_solver.get_qpos().clone()
            self._tap.after_physics = self._repair_physics
            self._tap.horizon = self.horizon = self._measure_horizon()
            self._tap.dt = self.dt = round(self._tap.physics_steps * self.scene.dt, 9)
            self.annotations = self._annotate()
            self._as_built = lasting.snapshot(env)

    def save_state(self) -> dict[str, Tensor]:
        # With several lanes, what the instance has built up belongs to no one policy.
        return lasting.snapshot(self._env) if self._class.lanes == 1 else {}

    def load_state(self, state: dict[str, Tensor]) -> None:
        with self._user_code():
            lasting.restore(self._env, state or self._as_built)

    def reset(self, seeds: list[int], wanted: Collection[str], stagger: bool = False) -> Tensor:
        with self._user_code():
            self._tap.want(())
            # A reset leaves some buffers as they were. The second time, those are fresh as well.
            for _ in range(2):
                self._env.episode_length_buf[:] = self.horizon - 1
                with LaneDraws(seeds, self.num_envs):
                    tapped = self._tap.step(self._still.clone())
                    offsets = torch.randint(self.horizon, (self.num_envs,), device=self.device)
            if stagger:
                self._env.episode_length_buf[:] = offsets
            self._tap.want(wanted)
            self._tap.begin()
            return _observation(tapped)

    def step(self, action: Tensor) -> Step:
        with self._user_code():
            self._broken = self._nobody
            tapped = self._tap.step(action.clone())
            broken = self._broken & tapped.done
            failed = tapped.failed & ~broken
            if "failed" in tapped.variables:
                tapped.variables["failed"] = failed
            return Step(
                observation=_observation(tapped),
                variables=tapped.variables,
                failed=failed,
                timed_out=tapped.done & ~failed,
                broken=broken,
                cause=self._nobody.long(),
                own_reward=_plain(tapped.returned[-3]).reshape(-1).masked_fill_(broken, 0),
            )

    @contextmanager
    def _user_code(self) -> Iterator[None]:
        # As under rsl_rl. Always, since a buffer made in this mode cannot be written outside it.
        with blamed_on(self._class), torch.inference_mode():
            yield

    def _repair_physics(self) -> None:
        """Put diverged environments at rest before the class reads them, and end their episodes."""
        solver = self.scene.rigid_solver
        broken = diverged(solver)
        if broken.any():
            solver.set_dofs_velocity(None, envs_idx=broken, skip_forward=True)
            solver.set_qpos(self._sound_qpos, envs_idx=broken)
            # The class may count this step before or after its physics.
            self._env.episode_length_buf.masked_fill_(broken, self.horizon + _HORIZON_SLACK)
            self._broken = self._broken | broken

    def _measure_horizon(self) -> int:
        """The step on which the class really times out."""
        first = max(self.horizon - _HORIZON_SLACK, 1)
        for step in range(first, self.horizon + _HORIZON_SLACK + 1):
            self._env.episode_length_buf[:] = step - 1
            if self._tap.step(self._still.clone()).done.all():
                return step
        raise ValueError("step() must end and restart an episode that reaches max_episode_length")

    def _unsteady(self) -> set[str]:
        """Variables such as `last_actions`, if they would depend on whether any episode ends."""
        tap = self._tap
        self._env.episode_length_buf.zero_()
        if not tap.step(self._still.clone()).copied_late:
            return set()
        tap.want(tap.sources)
        tap.begin()
        self._env.episode_length_buf[0] = self.horizon - 1
        tapped = tap.step(self._still + 0.5)
        ongoing = ~tapped.done
        return {
            name
            for name, early in tapped.variables.items()
            if (early != tap.sources[name].read().to(early.dtype))[ongoing].any()
        }

    def _annotate(self) -> dict[str, Annotation]:
        unsteady = self._unsteady()
        annotations = {
            name: Annotation(
                about=source.code,
                unit=source.unit,
                frame="world" if source.unit else "",
            )
            for name, source in self._tap.sources.items()
            if name not in unsteady and source.read().isfinite().all()
        } | {
            "action": Annotation(about="the policy's action, clipped to -1..1"),
            "time": Annotation(about="time since the episode began", unit="s"),
            "failed": Annotation(about="the class ends the episode early on this step"),
        }
        for name, note in self._class.variables.items():
            if name not in annotations:
                raise InputError(f"variables: {unknown_name('variable', name, annotations)}")
            given = note.model_dump(exclude_defaults=True)
            annotations[name] = annotations[name].model_copy(update=given)
        self.action_names = annotations["action"].labels or self.action_names
        if len(self.action_names) != self._env.num_actions:
            raise InputError(f"variables.action needs {self._env.num_actions} labels")
        return annotations


def _checked(env: Any, num_envs: int) -> Any:
    missing = [name for name in _REQUIRED if not hasattr(env, name)]
    if missing:
        raise ValueError(f"the factory's result lacks {', '.join(missing)}, which a VecEnv has")
    if env.num_envs != num_envs:
        raise ValueError(f"the factory was asked for {num_envs} environments, not {env.num_envs}")
    return env


def _observation(tapped: Tapped) -> Tensor:
    """(N, O), from a tensor or from the `policy` group of a dict or TensorDict."""
    observation = tapped.returned[0]
    if not isinstance(observation, Tensor):
        groups = list(observation.keys())
        if "policy" not in groups and len(groups) > 1:
            raise ValueError(f"of the observation groups {groups}, one must be named 'policy'")
        observation = observation["policy" if "policy" in groups else groups[0]]
    return _plain(observation).flatten(1)


def _plain(tensor: Tensor) -> Tensor:
    """A float32 copy, since the class goes on writing into its own."""
    return tensor.as_subclass(Tensor).to(torch.float32, copy=True)
