"""An environment as the user describes it. The built-in catalog uses this same schema."""

import hashlib
import math
from collections import Counter
from typing import Annotated, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    PositiveFloat,
    StringConstraints,
    model_validator,
)

from rewardsmith.core.errors import unknown_name
from rewardsmith.core.schemas.base import AnyCase, Code, Input, Record, Words
from rewardsmith.core.schemas.job import Metric, Training

Vector = tuple[float, float, float]
Name = Annotated[str, StringConstraints(pattern=r"^[A-Za-z][A-Za-z0-9_]*$", max_length=64)]
# YAML reads `0.5` and `[0, 0, 1]` as numbers, but they are expressions too.
Formula = Annotated[
    Words, BeforeValidator(lambda v: str(v) if isinstance(v, int | float | list) else v)
]
Names = Annotated[list[str], Field(min_length=1)]
PerJoint = float | list[float]
Numbers = float | list[float] | list[list[float]]

AUTOMATIC_VARIABLES = ("action", "dt", "time", "failed", "memory")
"""Names that every environment provides, as it does `prev_<variable>`."""
# Whole episodes are recorded, so these bound a simulator's memory.
MAX_HORIZON, MAX_DRAWN_VALUES = 20_000, 1024


class Physics(Input):
    substeps: int = Field(1, ge=1, le=100)
    """Physics steps per action."""
    gravity: Vector = (0.0, 0.0, -9.81)
    collisions: bool = True
    self_collisions: bool = False
    joint_limits: bool = True
    solver_iterations: int = Field(25, ge=1, le=500)
    max_contact_pairs: int = Field(30, ge=1, le=2000)


class Start(Input):
    """An entity's state when an episode begins, as expressions over the drawn variables."""

    pos: Formula | None = None
    euler: Formula | None = None
    """Roll, pitch and yaw in radians."""
    joint_pos: dict[str, Formula] = {}
    """Positions by joint name. Other joints start in `pose`."""
    joint_noise: float = Field(0.0, ge=0)
    """Each actuated joint starts up to this far from its position."""


class Entity(Input):
    """A robot or an object. Exactly one of `file`, `box`, `sphere`, `cylinder` and `plane`."""

    file: Words | None = None
    """A URDF or MJCF path relative to the description, or `genesis:<path>` for Genesis's own."""
    box: tuple[PositiveFloat, PositiveFloat, PositiveFloat] | None = None
    """Side lengths."""
    sphere: PositiveFloat | None = None
    """Radius."""
    cylinder: tuple[PositiveFloat, PositiveFloat] | None = None
    """Radius and height."""
    plane: bool = False
    fixed: bool = False
    """Bolt the base to the world. An MJCF file decides this itself."""
    pos: Vector = (0.0, 0.0, 0.0)
    euler: Vector = (0.0, 0.0, 0.0)
    """Roll, pitch and yaw in radians."""
    pose: dict[str, float] = {}
    """Default joint positions by name. Others are 0, or the nearest limit."""
    armature: float = Field(0.0, ge=0)
    """Rotor inertia added to each joint whose file gives none."""
    gravity_compensation: bool = False
    density: float | None = Field(None, gt=0)
    friction: float | None = Field(None, ge=0.01, le=5)
    color: Vector | None = None
    start: Start = Start()

    @model_validator(mode="after")
    def _one_shape(self) -> Self:
        if sum(map(bool, (self.file, self.box, self.sphere, self.cylinder, self.plane))) != 1:
            raise ValueError("give exactly one of file, box, sphere, cylinder and plane")
        return self


class Control(Input):
    """What a run of consecutive actions drives."""

    entity: Name = "robot"
    mode: Annotated[
        Literal["position", "position_delta", "velocity", "force", "rotors", "drive"], AnyCase
    ]
    """`position` offsets the default pose; `position_delta` moves the last target. `drive` turns
    two actions, forward and turn, into the speeds of a planar base's x, y and yaw joints."""
    joints: list[str] = []
    """The driven joints, in action order."""
    rotors: list[Vector] = []
    """For `rotors`: where each propeller sits in the base's frame. They push along its z axis."""
    yaw_torque: PerJoint = 0.0
    """For `rotors`: torque about z per newton of thrust, signed by the direction of spin."""
    scale: PerJoint = 1.0
    """What an action of 1 means. For `rotors`, the fraction added to the hover speed."""
    centre: PerJoint | None = None
    """For `position`: the target at action 0. Default: the pose."""
    kp: NonNegativeFloat | list[NonNegativeFloat] | None = None
    kd: NonNegativeFloat | list[NonNegativeFloat] | None = None
    force_limit: PositiveFloat | list[PositiveFloat] | None = None
    together: bool = False
    """One action drives all of these joints, as with a gripper's fingers."""

    @model_validator(mode="after")
    def _one_value_per_joint(self) -> Self:
        kind, driven = ("rotors", self.rotors) if self.mode == "rotors" else ("joints", self.joints)
        if not driven:
            raise ValueError(f"{kind} must not be empty")
        if self.mode == "drive" and len(driven) != 3:
            raise ValueError("drive needs three joints: x, y and yaw")
        if self.centre is not None and self.mode != "position":
            raise ValueError(f"centre applies to mode position, not to {self.mode}")
        for field in ("scale", "centre", "kp", "kd", "force_limit", "yaw_torque"):
            values = getattr(self, field)
            if isinstance(values, list) and len(values) != len(driven):
                raise ValueError(f"{field} has {len(values)} values for {len(driven)} {kind}")
        return self


class Annotation(Input):
    """What the model is told about a variable."""

    about: str = ""
    unit: str = ""
    frame: str = ""
    labels: list[str] = []
    """Names along the first axis after the environments: joints, feet or coordinates."""


Reading = Literal[
    "pos", "quat", "lin_vel", "ang_vel", "gravity", "contact", "contact_force",
    "joint_pos", "joint_vel", "joint_torque", "joint_default",
]  # fmt: skip


class Variable(Annotation):
    """A per-environment tensor. Exactly one of `read`, `expr`, `uniform` and `start`."""

    read: Annotated[Reading, AnyCase] | None = None
    """A quantity of the simulation. `frame: body` turns a velocity into the link's own frame."""
    entity: Name = "robot"
    link: str | Names | None = None
    """One link gives `(N, 3)`, a list `(N, links, 3)`. Default: the base."""
    offset: Vector | None = None
    """A point in the link's frame, for `pos` and `lin_vel`."""
    joint: str | Names | None = None
    """One joint gives `(N,)`, a list `(N, joints)`. Default: the actuated joints."""
    expr: Formula | None = None
    """Computed from other variables on every step."""
    uniform: tuple[Numbers, Numbers] | None = None
    """Low and high bounds of a value that is drawn once per episode."""
    shape: list[Annotated[int, Field(ge=1, le=1024)]] | None = Field(None, max_length=2)
    """The shape of one environment's draw. Default: that of the bounds."""
    start: Formula | None = None
    """Computed when an episode begins, then held."""
    update: Formula | None = None
    """With `start`: the next value on each step. It may use `prev_<variable>` of any variable."""
    hidden: bool = False
    """Only the description and the metric may use it. Rewards and the model do not see it."""

    @model_validator(mode="after")
    def _one_source(self) -> Self:
        sources = (self.read, self.expr, self.uniform, self.start)
        if sum(source is not None for source in sources) != 1:
            raise ValueError("give exactly one of read, expr, uniform and start")
        if self.update and not self.start:
            raise ValueError("update needs start, the value with which an episode begins")
        if math.prod(self.shape or ()) > MAX_DRAWN_VALUES:
            raise ValueError(f"shape may hold at most {MAX_DRAWN_VALUES:,} values")
        return self

    @model_validator(mode="after")
    def _fields_fit_the_source(self) -> Self:
        reads_joints = bool(self.read and self.read.startswith("joint"))
        applies = {
            "joint": (reads_joints, "a reading of joints"),
            "link": (self.read and not reads_joints, "a reading of links"),
            "offset": (self.read in ("pos", "lin_vel"), "read: pos and read: lin_vel"),
            "shape": (self.uniform, "uniform"),
        }
        for field, (fits, source) in applies.items():
            if getattr(self, field) is not None and not fits:
                raise ValueError(f"{field} applies only to {source}")
        return self


class Marker(Input):
    """A goal or a zone that the replay draws."""

    at: Formula
    """Positions: `(N, 3)`, or `(N, count, 3)` for several."""
    radius: float = Field(0.05, gt=0)
    shape: Annotated[Literal["sphere", "disc"], AnyCase] = "sphere"
    color: Vector = (0.1, 0.7, 0.3)


class Description(Input):
    """A whole environment: what is simulated, sensed, observed and scored."""

    name: Words
    about: str = ""
    """What the model should know of the robot and its surroundings."""
    task: Words | None = None
    dt: float = Field(0.02, ge=1e-4, le=1)
    """Seconds per action."""
    episode_seconds: float = Field(5.0, gt=0, le=600)
    physics: Physics = Physics()
    entities: dict[Name, Entity] = Field(min_length=1, max_length=64)
    control: list[Control] = Field(min_length=1)
    variables: dict[Name, Variable] = Field(max_length=256)
    observation: list[Formula] = Field(min_length=1)
    """Expressions that are flattened and joined into the policy's input."""
    failures: dict[Name, Formula] = {}
    """Named conditions that end an episode."""
    metric: Metric | None = None
    goal: dict[Name, Formula] = {}
    """Values that variables have when the task is done. Rewards are probed there."""
    markers: dict[Name, Marker] = {}
    reference: Code | None = None
    """A reward for `metric`, as source text. It is the default baseline."""
    training: Training = Training()
    gpu_training: Training = Training()
    """Overrides of `training` on a GPU."""

    @model_validator(mode="after")
    def _consistent_names(self) -> Self:
        readings = [variable for variable in self.variables.values() if variable.read]
        for entity in [c.entity for c in self.control] + [v.entity for v in readings]:
            if entity not in self.entities:
                raise ValueError(unknown_name("entity", entity, self.entities))
        for name in self.variables:
            if name in AUTOMATIC_VARIABLES or name.startswith("prev_"):
                raise ValueError(f"variable {name!r} is provided already; choose another name")
        for name in self.goal.keys() - self.variables.keys():
            raise ValueError(unknown_name("goal variable", name, self.variables))
        return self

    @model_validator(mode="after")
    def _consistent_physics(self) -> Self:
        if not 2 <= self.episode_seconds / self.dt <= MAX_HORIZON:
            raise ValueError(f"episode_seconds must cover from 2 to {MAX_HORIZON:,} steps of dt")
        driven = Counter((c.entity, joint) for c in self.control for joint in c.joints)
        for (entity, joint), times in driven.items():
            if times > 1:
                raise ValueError(f"control drives the joint {joint!r} of {entity} {times} times")
        for name, variable in self.variables.items():
            if variable.read in ("contact", "contact_force") and not self.physics.collisions:
                raise ValueError(f"variable {name} reads contacts, but physics.collisions is false")
        return self


class PythonClass(Input):
    """The user's existing environment class."""

    python: Words
    """`file.py:factory`, where `factory(num_envs)` returns the environment."""
    paths: list[Words] = []
    """Other folders that the class imports or loads assets from."""
    about: str = ""
    variables: dict[Name, Annotation] = {}
    """Notes on the discovered variables."""
    lanes: int | None = Field(None, ge=1)
    """The most policies that may share one instance. Use 1 if its environments share state."""
    markers: dict[Name, Marker] = {}
    training: Training = Training(action_std=1.0)
    gpu_training: Training = Training(envs=4096, steps=20_000_000)


class ResolvedEnv(Record):
    """A job's `env` with nothing left to look up. Dump it with `exclude_unset=True`."""

    name: str
    description: Description | None = None
    python_class: PythonClass | None = None
    bundle: str | None = None
    """The artifact key of a zip with the user's robot files."""
    source_digest: str = ""
    """A hash of a Python class's source files, so that editing them is noticed."""

    @property
    def definition(self) -> Description | PythonClass:
        definition = self.description or self.python_class
        assert definition is not None
        return definition

    @property
    def key(self) -> str:
        """A content hash. One simulator child serves one key."""
        return hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:24]

    def training_for(self, device: str, overrides: Training) -> Training:
        """The environment's defaults on `cpu` or `cuda`, under a job's overrides."""
        training = self.definition.training
        if device == "cuda":
            training = training.overridden_by(self.definition.gpu_training)
        return training.overridden_by(overrides)
