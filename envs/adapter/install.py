"""Paying an exported reward from inside the user's own environment. The drop-in ends with this."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from rewardsmith.envs.adapter.tap import Tap


def pay_reward(env: Any, reward: dict[str, Any], dt: float, horizon: int, scale: float) -> None:
    """Make `env.step` return the reward whose module's globals are `reward`, times `scale`."""
    tap = Tap(env, dt, horizon)
    tap.want([name for name in reward["PARAMETERS"] if name not in ("dt", "memory")])
    tap.begin()
    device = env.episode_length_buf.device
    memory = reward["Memory"](env.num_envs, device) if "memory" in reward["PARAMETERS"] else None

    def step(actions: Tensor) -> tuple[Any, ...]:
        tapped = tap.step(actions)
        total, terms = reward["reward_terms"](tapped.variables | {"dt": dt}, memory)
        if memory is not None:
            memory.reset(tapped.done)
        *observations, own, done, extras = tapped.returned
        paid = (scale * total).reshape(own.shape)
        if hasattr(env, "rew_buf"):
            env.rew_buf.copy_(paid.reshape(env.rew_buf.shape))
        extras["reward_terms"] = terms
        return *observations, paid, done, extras

    def restarting(reset: Callable[..., Any], everywhere: bool) -> Callable[..., Any]:
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            result = reset(*args, **kwargs)
            if not tap.stepping:  # the tap sees to the resets within a step
                rows = (env.episode_length_buf == 0) | everywhere
                tap.begin(rows)
                if memory is not None:
                    memory.reset(rows)
            return result

        return wrapper

    env.step = step
    for name in ("reset", "reset_idx", "_reset_idx"):
        if hasattr(env, name):
            setattr(env, name, restarting(getattr(env, name), everywhere=name == "reset"))
