<?xml version="1.0"?>
<!-- Two links of 0.3 m that turn in a horizontal plane. -->
<robot name="planar arm">
  <link name="post">
    <visual><geometry><cylinder radius="0.04" length="0.1"/></geometry></visual>
  </link>
  <link name="upper arm">
    <inertial>
      <origin xyz="0.15 0 0"/>
      <mass value="1"/>
      <inertia ixx="0.0003" iyy="0.008" izz="0.008" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual><origin xyz="0.15 0 0"/><geometry><box size="0.3 0.04 0.04"/></geometry></visual>
  </link>
  <link name="forearm">
    <inertial>
      <origin xyz="0.15 0 0"/>
      <mass value="1"/>
      <inertia ixx="0.0003" iyy="0.008" izz="0.008" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual><origin xyz="0.15 0 0"/><geometry><box size="0.3 0.03 0.03"/></geometry></visual>
  </link>
  <link name="tip">
    <visual><geometry><sphere radius="0.025"/></geometry></visual>
  </link>
  <joint name="shoulder" type="continuous">
    <parent link="post"/>
    <child link="upper arm"/>
    <axis xyz="0 0 1"/>
  </joint>
  <joint name="elbow" type="continuous">
    <parent link="upper arm"/>
    <child link="forearm"/>
    <origin xyz="0.3 0 0"/>
    <axis xyz="0 0 1"/>
  </joint>
  <joint name="tip mount" type="fixed">
    <parent link="forearm"/>
    <child link="tip"/>
    <origin xyz="0.3 0 0"/>
  </joint>
</robot>
