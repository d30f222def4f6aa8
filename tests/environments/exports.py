"""Robots as CAD tools and ROS packages leave them."""

from pathlib import Path

CUBE = "".join(f"v {x} {y} {z}\n" for x in (0, 0.1) for y in (0, 0.1) for z in (0, 0.1)) + "".join(
    f"f {face}\n" for face in ("1 2 4 3", "5 7 8 6", "1 5 6 2", "3 4 8 7", "1 3 7 5", "2 6 8 4")
)
_INERTIAL = (
    '<inertial><origin xyz="0.1 0 0"/><mass value="1"/>'
    '<inertia ixx=".01" iyy=".01" izz=".01" ixy="0" ixz="0" iyz="0"/></inertial>'
)


def urdf(mesh):
    """A turntable with a continuous joint, spaces in its names, and a motor with no effort."""
    shape = f'<geometry><mesh filename="{mesh}"/></geometry>'
    return f"""<?xml version="1.0"?>
<robot name="turn table">
  <link name="base link">{_INERTIAL}</link>
  <link name="plateau é">{_INERTIAL}<visual>{shape}</visual><collision>{shape}</collision></link>
  <joint name="joint: 1" type="continuous">
    <parent link="base link"/><child link="plateau é"/><axis xyz="0 0 1"/>
    <limit effort="0" velocity="0"/>
  </joint>
  <transmission name="unfinished"/><gazebo><plugin filename="libcontrol.so"/></gazebo>
</robot>"""


MJCF = {
    "scene.xml": """<mujoco model="turn table"><compiler meshdir="art"/>
        <include file="parts/assets.xml"/>
        <worldbody><body name="base link"><include file="parts/arm.xml"/></body></worldbody>
        </mujoco>""",
    "parts/assets.xml": '<mujoco><asset><mesh file="Top.obj"/></asset></mujoco>',
    "parts/arm.xml": """<mujoco><body name="plateau"><joint name="joint 1"/>
        <include file="shape.xml"/></body></mujoco>""",
    "parts/shape.xml": '<mujoco><geom type="mesh" mesh="Top"/></mujoco>',
    "art/top.obj": CUBE,
}


def write(folder: Path, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
