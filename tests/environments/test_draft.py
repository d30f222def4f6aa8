"""`env init`: drafts describe their robot, and run in Genesis as they are."""

from pathlib import Path

import pytest
import torch

from rewardsmith.core.errors import InputError
from rewardsmith.core.files import load_yaml
from rewardsmith.envs.bundles import pack, store_upload, unpack
from rewardsmith.envs.opening import open_environment, start_genesis
from rewardsmith.envs.resolve import resolve
from rewardsmith.envs.robots.draft import draft
from tests.environments.exports import CUBE, MJCF, urdf, write

KUKA = "genesis:urdf/kuka_iiwa/model.urdf"
GO2 = "genesis:urdf/go2/urdf/go2.urdf"


def opened(store, folder, robot_file):
    """A draft after the whole way from the user's disk to a worker."""
    (folder / "env.yaml").write_text(draft(robot_file, folder))
    env = resolve(store_upload(store, pack(folder / "env.yaml")).id, store)
    start_genesis()
    return env.description, open_environment(env, unpack(store, env), 2)


@pytest.mark.parametrize(
    ("files", "robot_file", "joint"),
    [
        (
            {"urdf/t.URDF": urdf("package://t/m/top.obj"), "m/top.obj": CUBE},
            "urdf/t.URDF",
            "joint: 1",
        ),
        (MJCF, "scene.xml", "joint 1"),
    ],
    ids=["urdf", "mjcf"],
)
def test_a_real_export_follows_its_actions(store, tmp_path, files, robot_file, joint):
    write(tmp_path / "my robot", files)
    _, env = opened(store, tmp_path, str(tmp_path / "my robot" / robot_file))
    env.reset([0], ["dof_pos"])
    steps = [env.step(torch.tensor([[1.0], [-1.0]]) * (step < 25)) for step in range(50)]

    assert env.action_names == [joint]
    assert steps[-1].variables["dof_pos"].flatten().tolist() == pytest.approx([1, -1], abs=0.05)


def test_a_quadruped_stands_at_the_drafted_height(store, tmp_path):
    description, env = opened(store, tmp_path, GO2)
    env.reset([0], ["base_pos", "foot_contact"])
    steps = [env.step(torch.zeros(2, 12)) for _ in range(50)]

    assert not any((step.failed | step.broken).any() for step in steps)
    assert steps[-1].variables["foot_contact"].tolist() == [[True] * 4] * 2
    height = description.entities["robot"].pos[2]
    assert steps[-1].variables["base_pos"][:, 2].tolist() == pytest.approx([height] * 2, abs=0.06)


def test_an_arm_is_bolted_down_and_bent(tmp_path):
    data = load_yaml(draft(KUKA, tmp_path))
    assert data["entities"]["robot"]["fixed"]
    assert abs(data["entities"]["robot"]["pose"]["lbr_iiwa_joint_4"]) > 1
    assert data["variables"]["hand_pos"]["link"] == "lbr_iiwa_link_7"
    assert data["control"][0]["force_limit"] == 300
    assert not load_yaml(draft(KUKA, tmp_path, fixed=False))["entities"]["robot"]["fixed"]


def test_the_example_is_the_draft_with_a_few_edits(tmp_path):
    example = Path(__file__).parents[2] / "examples/own-robot/kuka.yaml"
    drafted, edited = (
        set(text.splitlines()) for text in (draft(KUKA, tmp_path), example.read_text())
    )
    assert len(drafted ^ edited) < 30


def test_wheels_are_driven_by_velocity(tmp_path):
    wheels = "".join(
        f'<body name="wheel {x} {y}" pos="{x} {y} -.05"><joint name="axle {x} {y}" axis="0 1 0"/>'
        '<geom type="cylinder" size=".1 .02" zaxis="0 1 0"/></body>'
        for x in (-0.2, 0.2)
        for y in (-0.2, 0.2)
    )
    chassis = f'<body name="car"><freejoint/><geom type="box" size=".2 .1 .05"/>{wheels}</body>'
    write(tmp_path, {"car.xml": f"<mujoco><worldbody>{chassis}</worldbody></mujoco>"})
    data = load_yaml(draft(str(tmp_path / "car.xml"), tmp_path))

    assert [(c["mode"], len(c["joints"]), c["scale"]) for c in data["control"]] == [
        ("velocity", 4, 10)
    ]
    assert data["entities"]["robot"]["pos"] == [0, 0, 0.16]
    assert "dof_pos" not in data["observation"]  # a wheel's angle grows without bound


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"robots.urdf": ""}, r"the nearest is '.*robots\.urdf'"),
        ({"robot.urdf": "<sdf/>"}, "neither URDF nor MJCF"),
        ({"robot.urdf": '<robot><link name="a"/></robot>'}, "no named joint"),
        ({"robot.urdf": urdf("a.stl"), "a.stl": "nonsense"}, r"a\.stl cannot be read"),
        (
            {"robot.urdf": urdf("a.obj").replace('t link="base', 't link="bas'), "a.obj": CUBE},
            "unknown link 'bas link'; the nearest is 'base link'",
        ),
    ],
)
def test_a_robot_that_cannot_be_drafted_is_refused(tmp_path, files, message):
    write(tmp_path / "robot", files)
    with pytest.raises(InputError, match=message):
        draft(str(tmp_path / "robot/robot.urdf"), tmp_path)
