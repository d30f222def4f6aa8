name: franka-lift
about: >-
  A Franka Panda arm above a 4 cm cube that lies on the floor. Seven actions each move a joint's
  position target by up to 0.04 rad. The eighth works the gripper: -1 closes it and 1 opens it to
  8 cm. The cube is held by friction alone.
task: Grasp the cube, raise it 15 cm and hold it there.
dt: 0.033333
episode_seconds: 3
physics: {substeps: 2, max_contact_pairs: 20, solver_iterations: 10}

entities:
  ground: {plane: true}
  robot:
    file: genesis:urdf/panda_bullet/panda.urdf
    fixed: true
    armature: 0.1
    gravity_compensation: true
    pose:
      {panda_joint2: 0.2, panda_joint4: -2.35, panda_joint6: 2.55, panda_joint7: 0.785,
       panda_finger_joint1: 0.04, panda_finger_joint2: 0.04}
    start: {joint_noise: 0.02}
  cube:
    box: [0.04, 0.04, 0.04]
    pos: [0.5, 0, 0.02]
    density: 800
    friction: 1.5
    color: [0.85, 0.25, 0.2]
    start: {pos: cube_start}

control:
  - mode: position_delta
    joints: [panda_joint1, panda_joint2, panda_joint3, panda_joint4, panda_joint5, panda_joint6, panda_joint7]
    scale: 0.04
    kp: [1000, 1000, 800, 800, 200, 200, 200]
    kd: [60, 60, 50, 50, 10, 10, 10]
  - mode: position
    joints: [panda_finger_joint1, panda_finger_joint2]
    together: true
    centre: 0.02
    scale: 0.02
    kp: 500
    kd: 20

variables:
  hand_pos: {read: pos, link: panda_hand, offset: [0, 0, 0.103], about: the point between the fingertips}
  hand_vel: {read: lin_vel, link: panda_hand, offset: [0, 0, 0.103], about: velocity of that point}
  hand_quat: {read: quat, link: panda_hand, about: "orientation as w, x, y, z; its z axis points out of the gripper, and the fingers close along its y axis"}
  cube_pos: {read: pos, entity: cube, about: centre of the cube; z is 0.02 on the floor}
  cube_quat: {read: quat, entity: cube}
  cube_vel: {read: lin_vel, entity: cube}
  dof_pos: {read: joint_pos, joint: &arm [panda_joint1, panda_joint2, panda_joint3, panda_joint4, panda_joint5, panda_joint6, panda_joint7], unit: rad}
  dof_vel: {read: joint_vel, joint: *arm, unit: rad/s}
  gripper_width: {expr: finger_pos.sum(dim=-1), unit: m, about: gap between the fingers}
  finger_contact: {read: contact, link: [panda_leftfinger, panda_rightfinger], about: whether the finger touches the cube or the floor}
  finger_pos: {read: joint_pos, joint: [panda_finger_joint1, panda_finger_joint2], hidden: true}
  cube_start: {uniform: [[0.44, -0.08, 0.02], [0.56, 0.08, 0.02]], hidden: true}

observation:
  [dof_pos, dof_vel, hand_quat, cube_pos - hand_pos, "cube_pos[:, 2]", gripper_width, finger_contact]
failures:
  cube_out_of_reach: (cube_pos[:, :2] - cube_start[:, :2]).norm(dim=-1) > 0.4
metric:
  expr: (cube_pos[:, 2] > 0.17) & ((cube_pos - hand_pos).norm(dim=-1) < 0.05)
  over: final
  progress: >-
    0.3 * torch.exp(-10 * (cube_pos - hand_pos).norm(dim=-1))
    + 0.7 * ((cube_pos[:, 2] - 0.02) / 0.15).clamp(0, 1)
goal:
  cube_pos: cube_pos * torch.tensor([1.0, 1.0, 0.0]) + torch.tensor([0.0, 0.0, 0.2])
  hand_pos: cube_pos * torch.tensor([1.0, 1.0, 0.0]) + torch.tensor([0.0, 0.0, 0.2])
  gripper_width: 0.04 + 0 * gripper_width
  finger_contact: torch.ones_like(finger_contact)

reference: |
  def reward(hand_pos, hand_quat, cube_pos, cube_vel, gripper_width, action):
      distance = (cube_pos - hand_pos).norm(dim=-1)
      around = distance < 0.025
      # Only the cube keeps closing fingers apart.
      grasped = around & (action[:, 7] < -0.3) & (gripper_width > 0.03) & (gripper_width < 0.06)
      height = ((cube_pos[:, 2] - 0.02) / 0.2).clamp(0, 1)
      pointing = quat_rotate(hand_quat, torch.tensor([0.0, 0.0, 1.0]).expand_as(hand_pos))
      return {
          "reach": 1 - torch.tanh(distance / 0.1) + 0.5 * torch.exp(-distance / 0.02),
          "point_down": -0.5 * (1 + pointing[:, 2]),
          "grasp": 1.0 * grasped,
          "rise": 5.0 * cube_vel[:, 2].clamp(-0.3, 0.3) * grasped * (height < 1),
          "lift": 8.0 * height * (distance < 0.04),
      }

training: {steps: 900_000, envs: 120, hidden: [64, 64], gamma: 0.96}
gpu_training: {steps: 24_000_000, envs: 4096}
