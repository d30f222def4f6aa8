"""Turning actions into joint targets, forces and thrust."""

import genesis as gs
import torch
from torch import Tensor

from rewardsmith.core.errors import InputError
from rewardsmith.core.schemas.environment import Control, PerJoint
from rewardsmith.envs.described.world import World


class JointDrive:
    """One `control` entry that drives joints."""

    def __init__(self, world: World, control: Control) -> None:
        self._solver = world.solver
        self._mode = control.mode
        self.names = ["+".join(control.joints)] if control.together else control.joints
        joints = world.joints(control.entity, control.joints)
        self._dofs = world.index([joint.dof_start for joint in joints])
        self._qs = world.index([joint.q_start for joint in joints])
        self._low, self._high = world.limits[self._dofs].T
        self._default = world.default_qpos[self._qs]
        self._target = self._default.repeat(world.num_envs, 1)

        def per_joint(values: PerJoint) -> Tensor:
            return world.tensor(values).expand(len(joints)).contiguous()

        self._scale = per_joint(control.scale)
        if control.kp is not None:
            self._solver.set_dofs_kp(per_joint(control.kp), self._dofs)
        if control.kd is not None:
            self._solver.set_dofs_kv(per_joint(control.kd), self._dofs)
        if control.force_limit is not None:
            limit = per_joint(control.force_limit)
            self._solver.set_dofs_force_range(-limit, limit, self._dofs)

    def restart(self, qpos: Tensor, mask: Tensor) -> None:
        """Episodes begin at `qpos`, (N, Q), in the masked environments."""
        if self._mode == "position_delta":
            self._target = torch.where(mask[:, None], qpos[:, self._qs], self._target)

    def apply(self, action: Tensor) -> None:
        """`action` is (N, len(names)), in -1..1."""
        command = action * self._scale
        if self._mode == "force":
            self._solver.control_dofs_force(command, self._dofs)
        elif self._mode == "velocity":
            self._solver.control_dofs_velocity(command, self._dofs)
        elif self._mode == "position":
            self._solver.control_dofs_position(self._default + command, self._dofs)
        else:
            self._target = (self._target + command).clamp_(self._low, self._high)
            self._solver.control_dofs_position(self._target, self._dofs)


class Rotors:
    """Propellers whose thrust grows with the square of their speed. Action 0 hovers."""

    def __init__(self, world: World, control: Control) -> None:
        entity = world.entities[control.entity]
        if entity.base_link.is_fixed:
            raise InputError(f"entity {control.entity} has rotors, so its base must not be fixed")
        count = len(control.rotors)
        self.names = [f"rotor at {list(position)}" for position in control.rotors]
        self._solver = world.solver
        self._base = torch.tensor([entity.base_link_idx], dtype=gs.tc_int, device=world.device)
        self._scale = world.tensor(control.scale)

        weight = float(entity.get_mass()) * world.tensor(world.description.physics.gravity).norm()
        x, y, _ = world.tensor(control.rotors).T
        yaw = world.tensor(control.yaw_torque).expand(count)
        # (rotors, 3) each: what a rotor at hover speed exerts, in the base's frame.
        self._force = world.tensor([0, 0, 1]).expand(count, 3) * weight / count
        self._torque = torch.stack([y, -x, yaw], dim=1) * weight / count

    def restart(self, qpos: Tensor, mask: Tensor) -> None:
        """Rotors carry nothing over from one episode to the next."""

    def apply(self, action: Tensor) -> None:
        thrust = (1 + action * self._scale).clamp_(min=0).square_()
        force, torque = (thrust @ self._force)[:, None], (thrust @ self._torque)[:, None]
        self._solver.apply_links_external_wrench(force, torque, self._base, local=True)


def build_actuator(world: World, control: Control) -> JointDrive | Rotors:
    return Rotors(world, control) if control.mode == "rotors" else JointDrive(world, control)
