"""Reading an environment object's variables in mid-step, before a reset hides them.

The exported drop-in holds a copy of this module, so that it computes what training did.
"""

import inspect
import re
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

import torch
from torch import Tensor

from rewardsmith.envs.adapter.discovery import Source, discover, holders

REWARD_OR_RESET = re.compile(r"_*(rewards?|reset)(_\w+)?|_*(calc\w*|compute|get)_rewards?")


class Tapped(NamedTuple):
    returned: tuple[Any, ...]
    """What the class's `step()` returned. It ends with reward, done and extras."""
    variables: dict[str, Tensor]
    done: Tensor
    failed: Tensor
    """(N,) bool each."""
    copied_late: bool
    """The step called no reward or reset method, so its variables were copied after it."""


class Tap:
    """Watches one instance, whose class stays as it is.

    Variables are copied at the first call, after the physics, of a reward or a reset method.
    """

    def __init__(self, env: Any, dt: float, horizon: int) -> None:
        self.env, self.dt, self.horizon = env, dt, horizon
        self.sources: dict[str, Source] = {}
        self.physics_steps = 0
        """In the last step, up to the copy."""
        self.after_physics: Callable[[], None] = lambda: None
        self._step = env.step
        self.stepping = self._stepped = False
        self._copies: dict[str, Tensor] | None = None
        self._age = torch.zeros_like(env.episode_length_buf, dtype=torch.long)
        self._previous: dict[str, Tensor] = {}
        self._at_start = {
            "action": self._age.new_zeros((env.num_envs, env.num_actions), dtype=torch.float32),
            "time": self._age.float(),
            "failed": self._age.bool(),
        }
        self.want(())

        values = [value for _, owner in holders(env) for value in vars(owner).values()]
        scenes = [value for value in values if hasattr(value, "rigid_solver")]
        if not scenes:
            raise ValueError("the environment must keep its Genesis scene in an attribute")
        self.scene = scenes[0]
        self.scene.step = self._counting(self.scene.step)
        for name, _ in inspect.getmembers(type(env), inspect.isfunction):
            if REWARD_OR_RESET.fullmatch(name):
                setattr(env, name, self._copying_first(getattr(env, name)))
        # These were bound before the methods above were wrapped.
        terms: Any = getattr(env, "reward_functions", [])
        for key in terms if isinstance(terms, dict) else range(len(terms)):
            terms[key] = self._copying_first(terms[key])

    def want(self, names: Collection[str]) -> None:
        """Choose the variables that steps report. Call `begin` before the next step."""
        self._wanted = list(names)
        self._carried = {name.removeprefix("prev_") for name in names if name.startswith("prev_")}
        needed = {name.removeprefix("prev_") for name in names}
        self._needed = needed - self._at_start.keys()

    def begin(self, rows: Tensor | None = None) -> None:
        """Note that episodes have just begun, in the masked `rows` or everywhere."""
        self.sources = self.sources or discover(self.env)
        starts = {name: self._read(name) for name in self._carried & self.sources.keys()}
        starts |= {name: self._at_start[name] for name in self._carried & self._at_start.keys()}
        if rows is None:
            self._age, self._previous = torch.zeros_like(self._age), starts
            return
        self._age = self._age * ~rows
        for name, start in starts.items():
            mask = rows.view(-1, *[1] * (start.ndim - 1))
            self._previous[name] = torch.where(mask, start, self._previous.get(name, start))

    def step(self, action: Tensor) -> Tapped:
        """Run the class's own `step()` on the unclipped `action`, (N, A)."""
        last_step = self.env.episode_length_buf + 1 >= self.horizon
        clipped = action.clamp(-1, 1)
        self._copies, self.stepping, self.physics_steps = None, True, 0
        try:
            returned = tuple(self._step(action))
        finally:
            self.stepping = False
        if len(returned) not in (4, 5) or returned[-3].dtype == torch.bool:
            raise ValueError("step() must return observations, rewards, dones and extras")
        done, extras = returned[-2].reshape(-1) != 0, returned[-1]
        ended = bool(done.any())
        if self._copies is None and ended:
            raise ValueError(
                "step() restarts episodes before their last state can be read; after "
                "scene.step(), it must reset through a method whose name starts with reset"
            )

        self._age = self._age + 1
        failed = done & (extras.get("time_outs", last_step).reshape(-1) == 0)
        now = self._copy() if self._copies is None else self._copies
        now |= {"action": clipped, "time": self._age * self.dt, "failed": failed}
        # A buffer that the very first step creates has no earlier value.
        known = now | {f"prev_{n}": self._previous.get(n, now[n]) for n in self._carried}
        self._previous = {name: now[name] for name in self._carried}
        if ended:
            self.begin(done)
        variables = {name: known[name] for name in self._wanted}
        return Tapped(returned, variables, done, failed, copied_late=self._copies is None)

    def _copy(self) -> dict[str, Tensor]:
        if not self._stepped or self._needed - self.sources.keys():
            self.sources, self._stepped = discover(self.env), True
        for name in self._needed - self.sources.keys():
            raise ValueError(f"the environment has no variable {name!r}")
        return {name: self._read(name) for name in self._needed}

    def _read(self, name: str) -> Tensor:
        value = self.sources[name].read().detach().as_subclass(Tensor)
        return value.to(torch.float32 if value.is_floating_point() else value.dtype, copy=True)

    def _counting(self, physics: Callable[..., Any]) -> Callable[..., Any]:
        def step(*args: Any, **kwargs: Any) -> Any:
            result = physics(*args, **kwargs)
            if self.stepping and self._copies is None:
                self.physics_steps += 1
                self.after_physics()
            return result

        return step

    def _copying_first(self, method: Callable[..., Any]) -> Callable[..., Any]:
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            if self.stepping and self.physics_steps and self._copies is None:
                self._copies = {}  # a property that is read may call a wrapped method itself
                self._copies = self._copy()
            return method(*args, **kwargs)

        return wrapper
