"""The quantities that a variable can `read` from the simulation."""

from collections.abc import Callable

import torch
from torch import Tensor

from rewardsmith.core.errors import InputError
from rewardsmith.core.schemas.environment import Annotation, Variable
from rewardsmith.envs.described.world import World

Read = Callable[[], Tensor]
_CONTACT_NEWTONS = 0.1
# reading: (about, unit)
_DEFAULTS = {
    "pos": ("position", "m"),
    "quat": ("orientation as w, x, y, z", ""),
    "lin_vel": ("linear velocity", "m/s"),
    "ang_vel": ("angular velocity", "rad/s"),
    "gravity": ("direction of gravity: 0, 0, -1 when level", ""),
    "contact": ("whether it touches anything", ""),
    "contact_force": ("net contact force", "N"),
    "joint_pos": ("joint positions", "rad (m for a slider)"),
    "joint_vel": ("joint velocities", "rad/s (m/s for a slider)"),
    "joint_torque": ("actuator torques", "N m (N for a slider)"),
    "joint_default": ("the default pose", "rad (m for a slider)"),
}


def build_reading(world: World, variable: Variable) -> tuple[Read, Annotation]:
    """A function that reads the variable, and its annotation with the gaps filled in."""
    assert variable.read
    if variable.read.startswith("joint"):
        names = variable.joint or world.actuated(variable.entity)
        if not names:
            raise InputError(f"entity {variable.entity} has no actuated joints: name the joints")
        read = _joints(world, variable, [names] if isinstance(names, str) else names)
        chosen, frame = names, ""
    else:
        links = variable.link if isinstance(variable.link, list) else [variable.link]
        read = _links(world, variable, tuple(world.link(variable.entity, n) for n in links))
        chosen = variable.link or ""
        frame = "body" if variable.read == "gravity" or _in_body(variable) else "world"

    about, unit = _DEFAULTS[variable.read]
    annotation = Annotation(
        about=variable.about or about,
        unit=variable.unit or unit,
        frame="" if variable.read == "contact" else frame,
        labels=variable.labels or (chosen if isinstance(chosen, list) else []),
    )
    return (read if isinstance(chosen, list) else lambda: read()[:, 0]), annotation


def _in_body(variable: Variable) -> bool:
    frame = variable.frame.lower() or "world"
    turnable = variable.read in ("lin_vel", "ang_vel", "contact_force", "gravity")
    if frame != "world" and not (frame == "body" and turnable):
        allowed = "world or body" if turnable else "world"
        raise InputError(f"{variable.read} has no frame {variable.frame!r}; it can be {allowed}")
    return frame == "body"


def _joints(world: World, variable: Variable, names: list[str]) -> Read:
    """Reads (N, joints)."""
    joints = world.joints(variable.entity, names)
    qs = world.index([joint.q_start for joint in joints])
    dofs = world.index([joint.dof_start for joint in joints])
    default = world.default_qpos[qs].expand(world.num_envs, -1)
    reads: dict[str | None, Read] = {
        "joint_pos": lambda: world.solver.get_qpos(qs),
        "joint_vel": lambda: world.solver.get_dofs_velocity(dofs),
        "joint_torque": lambda: world.solver.get_dofs_control_force(dofs),
        "joint_default": lambda: default,
    }
    return reads[variable.read]


def _links(world: World, variable: Variable, indices: tuple[int, ...]) -> Read:
    """Reads (N, links, ...)."""
    solver, links = world.solver, world.index(indices)
    entity = world.entities[variable.entity]
    own_links = world.index([index - entity.link_start for index in indices])
    reads: dict[str | None, Read] = {
        "pos": lambda: solver.get_links_pos(links),
        "quat": lambda: solver.get_links_quat(links),
        "lin_vel": lambda: solver.get_links_vel(links),
        "ang_vel": lambda: solver.get_links_ang(links),
        "gravity": lambda: -world.rotation(indices)[..., 2, :],
        "contact_force": lambda: entity.get_links_net_contact_force()[:, own_links],
        "contact": lambda: reads["contact_force"]().square().sum(dim=-1) > _CONTACT_NEWTONS**2,
    }
    if variable.offset:
        offset = world.tensor(variable.offset)
        reads["pos"] = lambda: solver.get_links_pos(links) + world.rotation(indices) @ offset
        reads["lin_vel"] = lambda: (
            solver.get_links_vel(links)
            + torch.linalg.cross(solver.get_links_ang(links), world.rotation(indices) @ offset)
        )
    read = reads[variable.read]
    if _in_body(variable) and variable.read != "gravity":
        return lambda: (read()[..., None] * world.rotation(indices)).sum(dim=-2)
    return read
