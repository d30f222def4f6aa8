"""What reward code may use without an import.

The export copies these definitions one by one, so each needs only `torch` and `math`.
Quaternions are (..., 4) as `w, x, y, z`, and leading axes broadcast.
"""

import math

import torch


def quat_rotate(q: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    """Turn vectors (..., 3) from the body frame into the world frame."""
    # One quaternion per environment also serves several vectors each, such as (N, feet, 3).
    while 1 < q.ndim < v.ndim:
        q = q.unsqueeze(-2)
    axis, v = torch.broadcast_tensors(q[..., 1:], v.to(q.dtype))
    twist = 2 * torch.linalg.cross(axis, v)
    turned: torch.Tensor = v + q[..., :1] * twist + torch.linalg.cross(axis, twist)
    return turned


def quat_rotate_inverse(q: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    """Turn vectors (..., 3) from the world frame into the body frame."""
    return quat_rotate(torch.cat([q[..., :1], -q[..., 1:]], dim=-1), v)


def quat_mul(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    """The rotation `b` followed by `a`."""
    aw, ax, ay, az = a.unbind(-1)
    bw, bx, by, bz = b.unbind(-1)
    w = aw * bw - ax * bx - ay * by - az * bz
    x = aw * bx + ax * bw + ay * bz - az * by
    y = aw * by - ax * bz + ay * bw + az * bx
    z = aw * bz + ax * by - ay * bx + az * bw
    return torch.stack([w, x, y, z], dim=-1)


def quat_to_euler(q: torch.Tensor) -> torch.Tensor:
    """Roll, pitch and yaw, (..., 3)."""
    w, x, y, z = q.unbind(-1)
    roll = torch.atan2(2 * (w * x + y * z), 1 - 2 * (x * x + y * y))
    pitch = torch.asin((2 * (w * y - z * x)).clamp(-1, 1))
    yaw = torch.atan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))
    return torch.stack([roll, pitch, yaw], dim=-1)


def wrap_angle(x: torch.Tensor) -> torch.Tensor:
    """The same angle within -pi..pi."""
    return (x + math.pi) % (2 * math.pi) - math.pi


class Memory:
    """Per-environment tensors that a reward keeps from one step to the next."""

    def __init__(self, num_envs: int, device: torch.device | str | None = None) -> None:
        self.num_envs = num_envs
        self.device = device
        # Each value, with an (N,) mask of the episodes that began after it was stored.
        self._kept: dict[str, tuple[torch.Tensor, torch.Tensor]] = {}

    def reset(self, mask: torch.Tensor) -> None:
        """Forget the environments whose episode has ended: an (N,) mask, or their indices."""
        mask = torch.as_tensor(mask)
        # rsl_rl's `dones` are integers, which as indices would name only environments 0 and 1.
        if mask.dtype != torch.bool and mask.shape == (self.num_envs,) and mask.max() <= 1:
            if not mask.is_floating_point() and sorted(mask.tolist()) == list(range(len(mask))):
                raise ValueError(f"{mask.tolist()} could be a mask or indices: give a bool mask")
            mask = mask != 0
        for key, (value, begun) in self._kept.items():
            begun = begun.clone()
            begun[mask] = True
            self._kept[key] = value, begun

    def get(self, key: str, default: torch.Tensor | float = 0.0) -> torch.Tensor:
        """The stored value, and `default` wherever the episode has just begun."""
        if default is None:
            raise TypeError(f"give a number or a tensor as the default: memory.get({key!r}, 0.0)")
        start = self._per_environment(default)
        if key not in self._kept:
            return start
        value, begun = self._kept[key]
        start = start.reshape(*start.shape, *[1] * (value.ndim - start.ndim))
        return torch.where(begun.reshape(-1, *[1] * (value.ndim - 1)), start, value)

    def __getitem__(self, key: str) -> torch.Tensor:
        if key not in self._kept:
            raise LookupError(f"nothing is stored on the first step: use memory.get({key!r}, 0.0)")
        return self.get(key, False)

    def __setitem__(self, key: str, value: torch.Tensor | float) -> None:
        kept = self._per_environment(value)
        self._kept[key] = kept, kept.new_zeros(self.num_envs, dtype=torch.bool)

    def update(self, *mappings: dict[str, torch.Tensor], **named: torch.Tensor) -> None:
        for key, value in dict(*mappings, **named).items():
            self[key] = value

    def __contains__(self, key: str) -> bool:
        raise TypeError(
            f"episodes begin at different times, so `in memory` has no single answer: "
            f"use memory.get({key!r}, first_value)"
        )

    def _per_environment(self, value: torch.Tensor | float) -> torch.Tensor:
        tensor = torch.as_tensor(value, device=self.device)
        if tensor.shape[:1] != (self.num_envs,):
            tensor = tensor.expand(self.num_envs, *tensor.shape)
        return tensor.clone()
