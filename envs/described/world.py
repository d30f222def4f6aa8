"""The Genesis scene of a description, with its links and joints found by name."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import genesis as gs
import torch
from torch import Tensor

from rewardsmith.core.errors import InputError, unknown_name
from rewardsmith.core.schemas.environment import Description, Entity
from rewardsmith.envs.divergence import diverged
from rewardsmith.envs.language.helpers import quat_mul
from rewardsmith.envs.robots.files import prepare

Index = slice | Tensor


class World:
    def __init__(self, description: Description, folder: Path | None, num_envs: int) -> None:
        self.description = description
        self.num_envs = num_envs
        self.device: torch.device = gs.device
        physics = description.physics
        self.scene = gs.Scene(
            sim_options=gs.options.SimOptions(
                dt=description.dt, substeps=physics.substeps, gravity=physics.gravity
            ),
            rigid_options=gs.options.RigidOptions(
                enable_collision=physics.collisions,
                enable_self_collision=physics.self_collisions,
                enable_joint_limit=physics.joint_limits,
                disable_constraint=not (physics.collisions or physics.joint_limits),
                iterations=physics.solver_iterations,
                max_collision_pairs=physics.max_contact_pairs,
                # Genesis's solver is stable only if this spans two physics steps.
                constraint_timeconst=max(0.01, 2 * description.dt / physics.substeps),
            ),
            profiling_options=gs.options.ProfilingOptions(show_FPS=False),
        )
        self.entities = {name: self._add(name, folder) for name in description.entities}
        # Nothing is ever drawn here. Skipping the renderer saves time, memory and a GL context.
        self.scene.visualizer.build = lambda: None
        self.scene.build(n_envs=num_envs)
        self.solver = self.scene.rigid_solver
        self.limits = torch.stack(self.solver.get_dofs_limit(), dim=1)  # (dofs, 2): low, high
        self._quat_products_to_matrix = _quat_products_to_matrix(self.device)
        self._indices: dict[tuple[int, ...], Index] = {}
        self._rotations: dict[tuple[int, ...], Tensor] = {}
        self.default_qpos = self._default_qpos()

    def link(self, entity: str, name: str | None) -> int:
        """A link's index in the solver. None is the entity's base."""
        links = {link.name: link.idx for link in self.entities[entity].links}
        if name is not None and name not in links:
            raise InputError(f"entity {entity}: {unknown_name('link', name, links)}")
        return int(self.entities[entity].base_link_idx if name is None else links[name])

    def joints(self, entity: str, names: list[str]) -> list[Any]:
        joints = {joint.name: joint for joint in self.entities[entity].joints if joint.n_dofs == 1}
        for name in names:
            if name not in joints:
                raise InputError(f"entity {entity}: {unknown_name('joint', name, joints)}")
        return [joints[name] for name in names]

    def actuated(self, entity: str) -> list[str]:
        controls = self.description.control
        return [name for control in controls if control.entity == entity for name in control.joints]

    def index(self, positions: Sequence[int]) -> Index:
        """An index for the solver's arrays: a slice where possible, which Genesis reads faster."""
        key = tuple(positions)
        if key not in self._indices:
            span = range(key[0], key[-1] + 1)
            self._indices[key] = (
                slice(span.start, span.stop)
                if key == tuple(span)
                else torch.tensor(key, device=self.device)
            )
        return self._indices[key]

    def free_joint(self, entity: str, purpose: str) -> Any:
        for joint in self.entities[entity].joints:
            if joint.n_qs == 7:
                return joint
        raise InputError(f"entity {entity} has a fixed base, so it cannot have {purpose}")

    def tensor(self, values: Any) -> Tensor:
        return torch.tensor(values, dtype=torch.float32, device=self.device)

    def rotation(self, links: tuple[int, ...]) -> Tensor:
        """(N, links, 3, 3): body to world. Many readings share it, so it is computed once."""
        if links not in self._rotations:
            quat = self.solver.get_links_quat(self.index(links))
            products = (quat[..., None] * quat[..., None, :]).flatten(-2)
            self._rotations[links] = (products @ self._quat_products_to_matrix).unflatten(
                -1, (3, 3)
            )
        return self._rotations[links]

    def step(self) -> Tensor:
        """Advance by `dt`. Returns (N,) bool: the environments whose physics diverged."""
        self.scene.step(update_visualizer=False)
        self._rotations.clear()
        return diverged(self.solver)

    def place(self, qpos: Tensor, mask: Tensor) -> None:
        """Put the masked environments, (N,) bool, at rest at `qpos`, (N, Q)."""
        self.solver.set_dofs_velocity(None, envs_idx=mask, skip_forward=True)
        self.solver.set_qpos(qpos, envs_idx=mask)
        self._rotations.clear()

    def _add(self, name: str, folder: Path | None) -> Any:
        entity = self.description.entities[name]
        material = {"rho": entity.density, "friction": entity.friction}
        try:
            return self.scene.add_entity(
                self._morph(name, entity, folder),
                material=gs.materials.Rigid(
                    gravity_compensation=float(entity.gravity_compensation),
                    **{key: value for key, value in material.items() if value is not None},
                ),
                surface=gs.surfaces.Default(color=entity.color) if entity.color else None,
            )
        except (gs.GenesisException, ValueError) as error:
            raise InputError(f"entity {name} cannot be loaded: {error}") from error

    def _morph(self, name: str, entity: Entity, folder: Path | None) -> Any:
        pose = {"pos": entity.pos, "euler": tuple(map(math.degrees, entity.euler))}
        if entity.plane:
            return gs.morphs.Plane(**pose)
        if entity.box:
            return gs.morphs.Box(size=entity.box, fixed=entity.fixed, **pose)
        if entity.sphere:
            return gs.morphs.Sphere(radius=entity.sphere, fixed=entity.fixed, **pose)
        if entity.cylinder:
            radius, height = entity.cylinder
            return gs.morphs.Cylinder(radius=radius, height=height, fixed=entity.fixed, **pose)

        assert entity.file
        file = prepare(entity.file, folder)
        options = {
            "file": str(file),
            "collision": self.description.physics.collisions,
            # Genesis would otherwise add 0.1 to every joint, which is a lot for a light one.
            "default_armature": entity.armature,
            # Keep the base's frame as the file has it, and not on its principal axes.
            "align": False,
        }
        if file.suffix.lower() in (".urdf", ".xacro"):
            keep = self._named_links(name)
            return gs.morphs.URDF(fixed=entity.fixed, links_to_keep=keep, **pose, **options)
        has_ground = any(other.plane for other in self.description.entities.values())
        return gs.morphs.MJCF(exclude_ground_plane=has_ground, **pose, **options)

    def _named_links(self, entity: str) -> list[str]:
        """Links that variables read. Genesis merges other fixed links into their parents."""
        named = [v.link for v in self.description.variables.values() if v.entity == entity]
        lists = [[link] if isinstance(link, str) else link or [] for link in named]
        return sorted({link for links in lists for link in links})

    def _default_qpos(self) -> Tensor:
        """(Q,): every entity at its `pos` and in its `pose`."""
        qpos: Tensor = self.solver.get_qpos()[0].clone()
        for name, entity in self.description.entities.items():
            self.joints(name, list(entity.pose))
            for joint in self.entities[name].joints:
                if joint.n_dofs != 1:
                    continue
                low, high = self.limits[joint.dof_start].tolist()
                position = entity.pose.get(joint.name, min(max(0.0, low), high))
                if not low - 1e-3 <= position <= high + 1e-3:
                    raise InputError(
                        f"entity {name}: the pose of {joint.name} is {position:g}, outside its "
                        f"limits of {low:.4g} to {high:.4g} (angles are in radians)"
                    )
                qpos[joint.q_start] = position
        return qpos


def _quat_products_to_matrix(device: torch.device) -> Tensor:
    """(16, 9). A rotation matrix is linear in the products of its quaternion's components."""
    units = torch.eye(4, device=device)
    conjugates = torch.cat([units[:1], -units[1:]])
    turned = quat_mul(quat_mul(units[:, None, None], units[1:]), conjugates[:, None])
    return turned[..., 1:].mT.reshape(16, 9)
