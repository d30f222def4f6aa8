"""A robot's masses, limits and shape, measured with MuJoCo, which starts sooner than Genesis."""

import copy
from dataclasses import dataclass
from typing import Any
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

import mujoco
import numpy as np
from numpy.typing import NDArray

from rewardsmith.core.errors import InputError
from rewardsmith.envs.robots.portable import PortableRobot

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Joint:
    """A hinge or a slider that can be driven."""

    name: str
    body: int
    q: int
    dof: int
    slides: bool
    low: float
    high: float
    effort: float
    """0 where the file gives none."""


class RobotModel:
    """The robot in a pose that can be changed. Bodies are MuJoCo's indices; 0 is the world."""

    def __init__(self, robot: PortableRobot) -> None:
        xml = copy.deepcopy(robot.xml)
        if robot.is_urdf:
            _simplify_urdf(xml, robot)
        for element in xml.iter():
            for key, value in element.items():
                if key.startswith("file") and value in robot.assets:
                    element.set(key, str(robot.assets[value]))
        try:
            self.model = mujoco.MjModel.from_xml_string(ElementTree.tostring(xml, "unicode"))
        except ValueError as error:
            raise InputError(f"{robot.name}: {' '.join(str(error).split())}") from None
        self.data = mujoco.MjData(self.model)
        self.joints = self._driven_joints(xml)
        if not self.joints:
            raise InputError(
                f"{robot.name} has no named joint to drive; for a multirotor, "
                "extend drone-hover with this file"
            )
        self.base = int(self.model.body_rootid[self.joints[0].body])
        self.bodies = [int(body) for body in np.flatnonzero(self.model.body_rootid == self.base)]
        self.mass = float(self.model.body_subtreemass[self.base])
        self.update()

    def update(self) -> None:
        """Recompute positions after `data.qpos` has changed."""
        mujoco.mj_kinematics(self.model, self.data)
        mujoco.mj_comPos(self.model, self.data)

    def name(self, body: int) -> str:
        return str(self.model.body(body).name)

    def ancestors(self, body: int) -> list[int]:
        """From `body` itself up to the base."""
        chain = [body]
        while chain[-1] != self.base:
            chain.append(int(self.model.body_parentid[chain[-1]]))
        return chain

    def joints_above(self, body: int) -> list[Joint]:
        chain = self.ancestors(body)
        return [joint for joint in self.joints if joint.body in chain]

    def jacobian(self, body: int, joints: list[Joint]) -> Array:
        """(3, joints): how the body's centre of mass moves with each joint."""
        full = np.zeros((3, self.model.nv))
        mujoco.mj_jacBodyCom(self.model, self.data, full, None, body)
        return full[:, [joint.dof for joint in joints]]

    def inertia(self, joint: Joint) -> float:
        """What the joint moves in this pose, its rotor included."""
        total = float(self.model.dof_armature[joint.dof])
        linear, angular = np.zeros((2, 3, self.model.nv))
        for body in self.bodies:
            mujoco.mj_jacBodyCom(self.model, self.data, linear, angular, body)
            spin = self.data.ximat[body].reshape(3, 3).T @ angular[:, joint.dof]
            total += self.model.body_mass[body] * (linear[:, joint.dof] ** 2).sum()
            total += self.model.body_inertia[body] @ spin**2
        return total

    def undersides(self) -> dict[int, float]:
        """The height of the lowest point of each body that collides."""
        model, data, heights = self.model, self.data, dict[int, float]()
        for geom in np.flatnonzero(model.geom_contype | model.geom_conaffinity):
            up, (radius, half_length, _) = data.geom_xmat[geom][6:], model.geom_size[geom]
            centre, half = model.geom_aabb[geom].reshape(2, 3)
            along, across = half_length * abs(up[2]), radius * np.hypot(up[0], up[1])
            depths = {
                int(mujoco.mjtGeom.mjGEOM_SPHERE): radius,
                int(mujoco.mjtGeom.mjGEOM_CAPSULE): radius + along,
                int(mujoco.mjtGeom.mjGEOM_CYLINDER): across + along,
            }
            depth = depths.get(int(model.geom_type[geom]), abs(up) @ half - up @ centre)
            body, height = int(model.geom_bodyid[geom]), float(data.geom_xpos[geom, 2] - depth)
            if body in self.bodies:
                heights[body] = min(height, heights.get(body, height))
        return heights

    def _driven_joints(self, xml: Element) -> list[Joint]:
        model = self.model
        motors = {
            int(model.actuator_trnid[motor, 0]): int(motor)
            for motor in np.flatnonzero(model.actuator_trntype == int(mujoco.mjtTrn.mjTRN_JOINT))
        }
        followers = {joint.get("name") for joint in xml.iterfind("joint[mimic]")}
        slide, hinge = int(mujoco.mjtJoint.mjJNT_SLIDE), int(mujoco.mjtJoint.mjJNT_HINGE)
        joints = []
        for index in sorted(motors) or range(model.njnt):
            joint, kind = model.joint(index), int(model.jnt_type[index])
            if kind not in (slide, hinge) or not joint.name or joint.name in followers:
                continue
            low, high = joint.range if model.jnt_limited[index] else (-np.inf, np.inf)
            effort = model.jnt_actfrcrange[index, 1] or _motor_effort(model, motors.get(index))
            places = int(joint.bodyid[0]), int(joint.qposadr[0]), int(joint.dofadr[0])
            joints.append(Joint(joint.name, *places, kind == slide, low, high, float(effort)))
        return joints


def _motor_effort(model: Any, motor: int | None) -> float:
    if motor is None:
        return 0.0
    force = model.actuator_forcerange[motor, 1]
    if not force and not model.actuator_biastype[motor]:  # a plain motor: its control is the force
        force = model.actuator_ctrlrange[motor, 1] * model.actuator_gainprm[motor, 0]
    return float(abs(force * model.actuator_gear[motor, 0]))


def _simplify_urdf(xml: Element, robot: PortableRobot) -> None:
    """Keep every link, drop the looks, and put a box around each mesh: MuJoCo reads few formats."""
    xml[:] = [element for element in xml if element.tag in ("link", "joint")]
    lenient = {"balanceinertia": "true", "boundmass": "1e-6", "boundinertia": "1e-9"}
    SubElement(SubElement(xml, "mujoco"), "compiler", {"fusestatic": "false", **lenient})
    for link in xml.iterfind("link"):
        link[:] = [element for element in link if element.tag in ("inertial", "collision")]
        for collision in link.iterfind("collision"):
            collision.attrib.clear()
            collision[:] = [part for part in collision if part.tag in ("origin", "geometry")]
            if (mesh := collision.find("geometry/mesh")) is not None:
                _box_in(collision, mesh, robot)


def _box_in(collision: Element, mesh: Element, robot: PortableRobot) -> None:
    import trimesh

    path = robot.assets[mesh.attrib["filename"]]
    origin = collision.find("origin")
    origin = SubElement(collision, "origin") if origin is None else origin
    try:
        bounds = trimesh.load(path, force="mesh").bounds * _numbers(mesh.get("scale", "1"))
        turn = trimesh.transformations.euler_matrix(*_numbers(origin.get("rpy", "0 0 0")))[:3, :3]
        centre = _numbers(origin.get("xyz", "0 0 0")) + turn @ bounds.mean(axis=0)
    except Exception as error:  # each mesh format's reader has its own errors
        raise InputError(f"mesh {path.name} cannot be read: {error}") from None
    origin.set("xyz", " ".join(map(str, centre)))
    mesh.tag = "box"
    mesh.attrib = {"size": " ".join(map(str, np.maximum(abs(bounds[1] - bounds[0]), 1e-4)))}


def _numbers(text: str) -> Array:
    return np.array(text.split(), dtype=float)
