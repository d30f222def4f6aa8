"""Turning actions into joint targets, forces and thrust."""

import math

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
        if control.centre is not None:
            self._default = per_joint(control.centre)
        if control.kp is not None:
            self._solver.set_dofs_kp(per_joint(control.kp), self._dofs)
        if control.kd is not None:
            self._solver.set_dofs_kv(per_joint(control.kd), self._dofs)
        if control.force_limit is not None:
            limit = per_joint(control.force_limit)
            self._solver.set_dofs_force_range(-limit, limit, self._dofs)
        if self._mode != "force":
            self._require_gains(control)

    def _require_gains(self, control: Control) -> None:
        """A joint whose file and description give it no gain would ignore its action."""
        # Genesis's force is gain * target + bias . (1, position, velocity).
        bias = self._solver.get_dofs_act_bias(self._dofs)
        name, gains = ("kd", -bias[2]) if self._mode == "velocity" else ("kp", -bias[1])
        for joint, gain in zip(control.joints, gains.tolist(), strict=True):
            if gain <= 0:
                raise InputError(f"control: the joint {joint!r} needs a {name} above 0 to move")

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
        self._world = world
        self.names = [f"rotor at {list(position)}" for position in control.rotors]
        first = world.free_joint(control.entity, "rotors").dof_start
        self._dofs = slice(first, first + 6)
        self._base = (world.link(control.entity, None),)
        self._scale = world.tensor(control.scale)

        mass = float(world.entities[control.entity].get_mass())
        share = mass * math.hypot(*world.description.physics.gravity) / len(control.rotors)
        x, y, _ = world.tensor(control.rotors).T
        yaw = world.tensor(control.yaw_torque).expand_as(x)
        # (rotors, 4): each one's thrust, and its torque in the base's frame, at hover speed.
        self._at_hover = torch.stack([torch.ones_like(x), y, -x, yaw], dim=1) * share

    def restart(self, qpos: Tensor, mask: Tensor) -> None:
        """Rotors carry nothing over from one episode to the next."""

    def apply(self, action: Tensor) -> None:
        exerted = (1 + action * self._scale).clamp_(min=0).square_() @ self._at_hover
        # A free joint takes its force in the world's frame and its torque in the body's.
        force = self._world.rotation(self._base)[:, 0, :, 2] * exerted[:, :1]
        self._world.solver.control_dofs_force(torch.cat([force, exerted[:, 1:]], 1), self._dofs)


class PlanarDrive(JointDrive):
    """A wheeled base, as x, y and yaw joints that move only along its heading."""

    def __init__(self, world: World, control: Control) -> None:
        super().__init__(world, control.model_copy(update={"mode": "velocity"}))
        self.names = ["forward", "turn left"]

    def apply(self, action: Tensor) -> None:
        (forward, turn), yaw = action.T, self._solver.get_qpos(self._qs)[:, 2]
        super().apply(torch.stack([forward * yaw.cos(), forward * yaw.sin(), turn], dim=1))


def build_actuator(world: World, control: Control) -> JointDrive | Rotors:
    if control.mode == "rotors":
        return Rotors(world, control)
    return (PlanarDrive if control.mode == "drive" else JointDrive)(world, control)
