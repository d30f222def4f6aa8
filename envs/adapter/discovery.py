"""Finding the tensors and poses that an environment object holds."""

import inspect
import re
from collections.abc import Callable, Iterator
from functools import partial
from keyword import iskeyword
from typing import Any, NamedTuple

from torch import Tensor

MAX_VALUES = 1024  # for one environment; anything larger is an image or a map
MAX_CONSTANT_VALUES = 64
# These are outputs of step(), and so are out of date while it runs.
BOOKKEEPING = re.compile(r"(\w+_)?(obs|rew|reward|reset|time_out|episode_length)_buf")
RESERVED = re.compile(r"action|dt|time|failed|memory|torch|math|prev_\w*")
POSES = {
    "pos": ("get_pos", "m"),
    "quat": ("get_quat", "w, x, y, z"),
    "lin_vel": ("get_vel", "m/s"),
    "ang_vel": ("get_ang", "rad/s"),
    "dof_pos": ("get_dofs_position", ""),
    "dof_vel": ("get_dofs_velocity", ""),
}


class Source(NamedTuple):
    """Where a variable comes from."""

    code: str
    """How the class itself would write it, such as `self.cube.get_pos()`."""
    read: Callable[[], Tensor]
    """Gives (N, ...). The class may overwrite the result later."""
    unit: str = ""


def discover(env: Any) -> dict[str, Source]:
    """The tensors of `env` and of the objects that it holds, then their entities' poses."""
    tensors, poses = [], []
    for path, owner in holders(env):
        for attribute, value in _members(owner):
            names, code = [*path, attribute], ".".join(["self", *path, attribute])
            if isinstance(value, Tensor) and not BOOKKEEPING.fullmatch(attribute):
                # Classes rebind their buffers, so look the attribute up on every read.
                tensors.append((names, Source(code, partial(_look_up, env, names))))
            elif _library(value) == "genesis" and hasattr(value, "get_ang"):
                jointed = any(joint.n_dofs == 1 for joint in getattr(value, "joints", ()))
                for name, (method, unit) in POSES.items():
                    if hasattr(value, method) and (jointed or not name.startswith("dof")):
                        source = Source(f"{code}.{method}()", getattr(value, method), unit)
                        poses.append(([*names, name], source))

    sources: dict[str, Source] = {}
    for names, source in tensors + poses:
        name = "_".join(part.lstrip("_") for part in names)
        if RESERVED.fullmatch(name) or iskeyword(name):
            name = f"own_{name}"
        value = source.read()
        if value.ndim and len(value) == env.num_envs and 0 < value[0].numel() <= MAX_VALUES:
            sources.setdefault(name, source)
        elif value.is_floating_point() and 0 < value.numel() <= MAX_CONSTANT_VALUES:
            shared = partial(_for_every_row, source.read, env.num_envs)
            sources.setdefault(name, source._replace(read=shared))
    return sources


def holders(env: Any) -> Iterator[tuple[list[str], Any]]:
    """`env`, and the objects of the user's own classes that it holds, each with its path."""
    yield [], env
    libraries = ("builtins", "genesis", "numpy", "pathlib", "quadrants", "tensordict", "torch")
    for name, value in list(vars(env).items()):
        own = _library(value) not in libraries and hasattr(value, "__dict__")
        if own and value is not env and not callable(value):
            yield [name], value


def _members(owner: Any) -> Iterator[tuple[str, Any]]:
    """Attributes and properties, public ones first."""
    properties = inspect.getmembers(type(owner), lambda member: isinstance(member, property))
    for name in sorted([*vars(owner), *dict(properties)], key=lambda name: name.startswith("_")):
        try:
            yield name, getattr(owner, name)
        except Exception:  # a property that needs a camera, say, is simply not a variable
            continue


def _library(value: Any) -> str:
    return str(type(value).__module__).partition(".")[0]


def _look_up(owner: Any, path: list[str]) -> Any:
    for name in path:
        owner = getattr(owner, name)
    return owner


def _for_every_row(read: Callable[[], Tensor], rows: int) -> Tensor:
    value = read()
    return value.expand(rows, *value.shape)
