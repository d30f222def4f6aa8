"""`env init`: a description that runs as it is, drafted from a URDF or MJCF file.

A fixed robot gets a reaching task and a floating one a walking task, for the user to replace.
"""

import json
import os
import re
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from rewardsmith.core.errors import InputError
from rewardsmith.core.files import load_yaml
from rewardsmith.envs.robots.files import Finder, is_shipped, prepare
from rewardsmith.envs.robots.model import Array, Joint, RobotModel
from rewardsmith.envs.robots.portable import PortableRobot

_GRAVITY = 9.81
_BANDWIDTH = 20  # rad/s: how briskly a joint follows its target
_SAG = 0.15  # rad: how far a leg's joints give under the robot's weight
_FOOT_HEIGHT = 0.1  # a foot is this close to the ground, as a share of the base's height


def draft(robot_file: str, folder: Path, fixed: bool | None = None) -> str:
    """The YAML to save in `folder`. `fixed` says whether a URDF is bolted down; None guesses."""
    finder, shipped = Finder(None), is_shipped(robot_file)
    path = prepare(robot_file, None) if shipped else _locate(robot_file, finder)
    portable = PortableRobot(path, finder)
    robot = RobotModel(portable)
    straight = {foot: robot.data.xipos[foot].copy() for foot in _feet(robot)}
    has_pose = _take_pose(robot)

    free = robot.model.body_dofnum[robot.base] == 6
    anchored = portable.xml.find("link[@name='world']") is not None
    if not portable.is_urdf and fixed == free:
        raise InputError(f"{path.name}: in MJCF, a <freejoint> in the file makes the base float")
    if fixed is None:
        stands = max(len(straight), len(_feet(robot))) >= 2
        fixed = not (free or (portable.is_urdf and stands and not anchored))
    fields = _arm(robot, has_pose) if fixed else _walker(robot, has_pose, straight)

    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters["yaml"] = _yaml
    return templates.get_template("draft.yaml.j2").render(
        name=portable.xml.get("name") or portable.xml.get("model") or path.stem,
        file=robot_file if shipped else Path(os.path.relpath(path, folder.resolve())).as_posix(),
        fixed=fixed,
        is_urdf=portable.is_urdf,
        mass=robot.mass,
        pose=[(joint, round(float(robot.data.qpos[joint.q]), 2)) for joint in robot.joints],
        links=[robot.name(body) for body in robot.bodies if robot.name(body)],
        **fields,
    )


def _locate(robot_file: str, finder: Finder) -> Path:
    path = Path(robot_file).expanduser().absolute()
    return finder.require("robot file", path.name, [path.parent.resolve()])


def _take_pose(robot: RobotModel) -> bool:
    """Take the file's home keyframe if it has one, and else bend the joints that cannot be 0."""
    keys = [robot.model.key(index) for index in range(robot.model.nkey)]
    homes = [key.qpos for key in keys if key.name.lower() in ("home", "stand", "default")]
    for joint in robot.joints:
        if homes:
            robot.data.qpos[joint.q] = homes[0][joint.q]
        elif not joint.low <= 0 <= joint.high:
            robot.data.qpos[joint.q] = (joint.low + joint.high) / 2
    _move(robot, robot.joints, np.zeros(len(robot.joints)))
    return bool(homes)


def _arm(robot: RobotModel, has_pose: bool) -> dict[str, Any]:
    tip = _tip(robot)
    chain = robot.joints_above(tip)
    points = [robot.data.xipos[tip], *robot.data.xpos[robot.ancestors(tip)]]
    length = max(float(np.linalg.norm(np.diff(points, axis=0), axis=1).sum()), 0.05)
    if not has_pose and len(chain) >= 3:
        # A straight arm cannot move along itself, so bend it to a point ahead of its base.
        ahead = robot.data.xpos[robot.base] + length * np.array([0.4, 0, 0.4])
        _reach(robot, tip, chain, ahead, axes=3)

    centre = robot.data.xipos[tip]
    travel = np.linalg.norm(robot.jacobian(tip, chain), axis=1)
    half = np.minimum(0.15 * length, 0.3 * travel)
    kp = [_stiffness(robot, joint) for joint in robot.joints]
    scale = [min(0.01, (j.high - j.low) / 20) if j.slides else 0.04 for j in robot.joints]
    return {
        "controls": [_control("position_delta", robot.joints, scale, kp, [k / 15 for k in kp])],
        "tip": robot.name(tip),
        "offset": robot.model.body_ipos[tip].round(3),
        "targets": np.round([centre - half, centre + half], 2),
        "near": float(f"{0.04 * length:.1g}"),
        "length": length,
    }


def _walker(robot: RobotModel, has_pose: bool, straight: dict[int, Array]) -> dict[str, Any]:
    if not robot.undersides():
        raise InputError("a floating robot needs collision shapes to stand on, and this has none")
    for foot in [] if has_pose else straight:
        # Where a knee had to bend, the hip brings the foot back under the body.
        hips = [joint for joint in robot.joints_above(foot) if joint.low <= 0 <= joint.high]
        _reach(robot, foot, hips, straight[foot], axes=2)

    feet, ground = _feet(robot), min(robot.undersides().values())
    height = max(float(robot.data.xpos[robot.base, 2]) - ground, 0.01)
    load = robot.mass / max(len(feet), 1)
    wheels = [j for j in robot.joints if j.body in feet and j.high == np.inf and not j.slides]
    legs = [joint for joint in robot.joints if joint not in wheels]
    kp = load * _GRAVITY * height / 2 / _SAG
    # A weak motor with a stiff gain would only ever push at its limit.
    gains = [kp / height**2 if j.slides else min(kp, 4 * j.effort or kp) for j in legs]

    controls = []
    if legs:
        scale = [min(0.5, (joint.high - joint.low) / 2) for joint in legs]
        controls.append(_control("position", legs, scale, gains, [k / 30 for k in gains]))
    if wheels:
        radii = [max(robot.data.xpos[joint.body, 2] - ground, 0.01) for joint in wheels]
        kd = [_BANDWIDTH * load * radius**2 for radius in radii]
        controls.append(_control("velocity", wheels, [1 / radius for radius in radii], None, kd))
    down = -robot.data.xmat[robot.base][6:]
    axis = int(abs(down).argmax())
    return {
        "controls": controls,
        "feet": [robot.name(foot) for foot in feet if robot.name(foot)],
        "has_wheels": bool(wheels),
        "legs": [joint.name for joint in legs],
        "height": height,
        "lift": round(0.01 - ground, 3),
        "armature": min(gains, default=0.0) / 1000,
        "tilted": f"projected_gravity[:, {axis}] {'> -' if down[axis] < 0 else '< '}0.7",
    }


def _tip(robot: RobotModel) -> int:
    """The end of the longest chain. Where that forks, as at a gripper, the body before the fork."""
    moving = {
        b: [a for a in robot.ancestors(b) if robot.model.body_jntnum[a]] for b in robot.bodies
    }
    named = [b for b in robot.bodies if robot.name(b) and robot.joints_above(b)] or [robot.base]
    deepest = max(len(moving[body]) for body in named)
    ends = [body for body in named if len(moving[body]) == deepest]
    if len({tuple(moving[end]) for end in ends}) > 1:
        shared = [b for b in robot.ancestors(ends[0]) if all(b in robot.ancestors(e) for e in ends)]
        if shared[0] in named:
            return shared[0]
    return max(ends, key=lambda body: len(robot.ancestors(body)))


def _feet(robot: RobotModel) -> list[int]:
    """The lowest body of each limb that reaches the ground. There are none under a pedestal."""
    undersides = robot.undersides()
    ground = min(undersides.values(), default=0.0)
    limit = ground + max(_FOOT_HEIGHT * (robot.data.xpos[robot.base, 2] - ground), 0.002)
    feet: dict[Joint, int] = {}
    for body in sorted(undersides, key=undersides.__getitem__):
        if undersides[body] <= limit and (limb := robot.joints_above(body)):
            feet.setdefault(limb[0], body)
    return sorted(feet.values())


def _reach(robot: RobotModel, body: int, joints: list[Joint], target: Array, axes: int) -> None:
    """Bring a body towards `target`, along the first `axes` axes, by damped least squares."""
    for _ in range(200 if joints else 0):
        jacobian = robot.jacobian(body, joints)[:axes]
        damped = jacobian @ jacobian.T + (0.01 * (jacobian**2).sum() + 1e-9) * np.eye(axes)
        change = jacobian.T @ np.linalg.solve(damped, (target - robot.data.xipos[body])[:axes])
        _move(robot, joints, change.clip(-0.05, 0.05))


def _move(robot: RobotModel, joints: list[Joint], change: Array) -> None:
    for joint, step in zip(joints, change, strict=True):
        # Stay where rounding to two decimals cannot cross a limit.
        low, high = np.ceil(joint.low * 100) / 100, np.floor(joint.high * 100) / 100
        robot.data.qpos[joint.q] = np.clip(robot.data.qpos[joint.q] + step, low, high)
    robot.update()


def _stiffness(robot: RobotModel, joint: Joint) -> float:
    """Enough to move the joint's load briskly. A light joint gets more, if its motor is strong."""
    needed = _BANDWIDTH**2 * robot.inertia(joint)
    stroke = min(0.1, joint.high - joint.low) if joint.slides else 1.0
    return max(needed, min(joint.effort / stroke, 100 * needed))


def _control(
    mode: str, joints: list[Joint], scale: list[float], kp: list[float] | None, kd: list[float]
) -> dict[str, Any]:
    # CAD exports often say `effort="0"`, which would leave the joint without any force.
    limits = [j.effort or gain for j, gain in zip(joints, kp or [10 * k for k in kd], strict=True)]
    numbers = {"scale": scale, "kp": kp, "kd": kd, "force_limit": limits}
    return {
        "mode": mode,
        "joints": [joint.name for joint in joints],
        **{key: v[0] if len(set(map(_yaml, v))) == 1 else v for key, v in numbers.items() if v},
    }


def _yaml(value: Any) -> str:
    """One line of YAML: numbers to three digits, and names quoted where they need it."""
    if isinstance(value, list | np.ndarray):
        return f"[{', '.join(map(_yaml, value))}]"
    if not isinstance(value, str):
        return np.format_float_positional(value + 0.0, 3, fractional=False, trim="-")
    if re.fullmatch(r"[A-Za-z_.][\w./-]*(:[\w./-]+)?", value) and load_yaml(value) == value:
        return value
    return json.dumps(value, ensure_ascii=not value.isprintable())
