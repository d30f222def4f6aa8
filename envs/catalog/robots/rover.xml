<!-- A 4 kg rover on a plane. Its wheels are only drawn: the `drive` control keeps it from sliding. -->
<mujoco model="rover">
  <compiler angle="degree"/>
  <default><geom contype="0" conaffinity="0"/></default>
  <worldbody>
    <body name="body" pos="0 0 0.1">
      <joint name="x" type="slide" axis="1 0 0"/>
      <joint name="y" type="slide" axis="0 1 0"/>
      <joint name="yaw" type="hinge" axis="0 0 1"/>
      <inertial pos="0 0 0" mass="4" diaginertia="0.03 0.04 0.05"/>
      <geom type="box" size="0.18 0.1 0.04" rgba="0.85 0.86 0.88 1"/>
      <geom type="box" size="0.03 0.05 0.025" pos="0.12 0 0.065" rgba="0.2 0.4 0.8 1"/>
      <geom type="cylinder" size="0.06 0.02" pos="0.11 0.12 -0.04" euler="90 0 0" rgba="0.15 0.15 0.17 1"/>
      <geom type="cylinder" size="0.06 0.02" pos="0.11 -0.12 -0.04" euler="90 0 0" rgba="0.15 0.15 0.17 1"/>
      <geom type="cylinder" size="0.06 0.02" pos="-0.11 0.12 -0.04" euler="90 0 0" rgba="0.15 0.15 0.17 1"/>
      <geom type="cylinder" size="0.06 0.02" pos="-0.11 -0.12 -0.04" euler="90 0 0" rgba="0.15 0.15 0.17 1"/>
    </body>
  </worldbody>
</mujoco>
