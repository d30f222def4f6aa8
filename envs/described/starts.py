"""Where the entities are when an episode begins."""

import torch
from torch import Tensor

from rewardsmith.core.errors import InputError
from rewardsmith.envs.described.variables import Draw, Formula, Frame, Variables
from rewardsmith.envs.described.world import World


class Starts:
    def __init__(self, world: World, variables: Variables) -> None:
        self._world, self._variables = world, variables
        # (position in qpos, expression, width of its value)
        self._placements: list[tuple[int, Formula, int]] = []
        self._turns: list[tuple[int, Formula]] = []
        noise = torch.zeros_like(world.default_qpos)
        self._low, self._high = noise - torch.inf, noise + torch.inf
        for name, entity in world.description.entities.items():
            start = entity.start
            if start.pos:
                self._placements.append((self._base(name), self._formula(start.pos, name), 3))
            if start.euler:
                self._turns.append((self._base(name) + 3, self._formula(start.euler, name)))
            joints = world.joints(name, list(start.joint_pos))
            for joint, source in zip(joints, start.joint_pos.values(), strict=True):
                self._placements.append((joint.q_start, self._formula(source, name), 1))
            for joint in world.joints(name, world.actuated(name)):
                noise[joint.q_start] = start.joint_noise
                self._low[joint.q_start], self._high[joint.q_start] = world.limits[joint.dof_start]
        self._noise = noise if noise.any() else None

    def qpos(self, frame: Frame, draw: Draw) -> Tensor:
        """(N, Q): a start for every environment, from the variables drawn in `frame`."""
        qpos = self._world.default_qpos.repeat(self._world.num_envs, 1)
        for first, formula, width in self._placements:
            qpos[:, first : first + width] = _columns(formula(frame), width)
        for first, formula in self._turns:
            qpos[:, first : first + 4] = _euler_to_quat(_columns(formula(frame), 3))
        if self._noise is not None:
            qpos.addcmul_(2 * draw(qpos.shape[1:]) - 1, self._noise).clamp_(self._low, self._high)
        return qpos

    def _formula(self, source: str, entity: str) -> Formula:
        where = f"the start of entity {entity}"
        formula = Formula(source, where, self._world)
        if self._variables.reads_simulation(formula.names):
            raise InputError(f"{where} may use drawn variables, but none that reads the simulation")
        return formula

    def _base(self, name: str) -> int:
        return int(self._world.free_joint(name, "a start pos or euler").q_start)


def _columns(value: Tensor, width: int) -> Tensor:
    columns = value.reshape(len(value), -1)
    if columns.shape[1] != width:
        raise InputError(f"a start needs {width} values per environment, not {columns.shape[1]}")
    return columns


def _euler_to_quat(euler: Tensor) -> Tensor:
    """Roll, pitch and yaw, (N, 3), as w, x, y, z, (N, 4)."""
    (cr, cp, cy), (sr, sp, sy) = (euler.T / 2).cos(), (euler.T / 2).sin()
    w, x = cr * cp * cy + sr * sp * sy, sr * cp * cy - cr * sp * sy
    y, z = cr * sp * cy + sr * cp * sy, cr * cp * sy - sr * sp * cy
    return torch.stack([w, x, y, z], dim=1)
