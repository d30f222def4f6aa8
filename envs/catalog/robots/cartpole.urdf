<?xml version="1.0"?>
<!-- A 1 kg cart on a rail, with a uniform 1 m pole of 0.1 kg. The pole is upright at angle 0. -->
<robot name="cartpole">
  <link name="rail">
    <visual>
      <geometry><box size="6.4 0.04 0.04"/></geometry>
      <material name="steel"><color rgba="0.55 0.57 0.6 1"/></material>
    </visual>
  </link>
  <link name="cart">
    <inertial>
      <mass value="1"/>
      <inertia ixx="0.007" iyy="0.017" izz="0.017" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <geometry><box size="0.4 0.2 0.2"/></geometry>
      <material name="blue"><color rgba="0.2 0.4 0.8 1"/></material>
    </visual>
  </link>
  <link name="pole">
    <inertial>
      <origin xyz="0 0 0.5"/>
      <mass value="0.1"/>
      <inertia ixx="0.008333" iyy="0.008333" izz="0.00003" ixy="0" ixz="0" iyz="0"/>
    </inertial>
    <visual>
      <origin xyz="0 0 0.5"/>
      <geometry><cylinder radius="0.025" length="1"/></geometry>
      <material name="orange"><color rgba="0.9 0.5 0.15 1"/></material>
    </visual>
  </link>
  <joint name="slider" type="prismatic">
    <parent link="rail"/>
    <child link="cart"/>
    <axis xyz="1 0 0"/>
    <limit lower="-4" upper="4" effort="100" velocity="100"/>
  </joint>
  <joint name="hinge" type="continuous">
    <parent link="cart"/>
    <child link="pole"/>
    <origin xyz="0 -0.13 0"/>
    <axis xyz="0 1 0"/>
  </joint>
</robot>
