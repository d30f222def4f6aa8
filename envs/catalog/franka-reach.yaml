name: franka-reach
about: >-
  A Franka Panda arm with seven joints and gravity compensation. Each action moves a joint's
  position target by up to 0.04 rad. Nothing collides.
task: Move the gripper to the target and hold it there.
dt: 0.02
episode_seconds: 2
physics: {collisions: false, joint_limits: false} # the joint targets stay within the limits

entities:
  robot:
    file: genesis:xml/franka_emika_panda/panda_no_tendon.xml
    gravity_compensation: true
    pose: {joint2: -0.785, joint4: -2.356, joint6: 1.571, joint7: 0.785}
    start: {joint_noise: 0.05}

control:
  - mode: position_delta
    joints: [joint1, joint2, joint3, joint4, joint5, joint6, joint7]
    scale: 0.04
    kp: [1000, 1000, 800, 800, 200, 200, 200]
    kd: [60, 60, 50, 50, 10, 10, 10]

variables:
  hand_pos: {read: pos, link: hand, offset: [0, 0, 0.103], about: the point between the fingertips}
  hand_vel: {read: lin_vel, link: hand, offset: [0, 0, 0.103], about: velocity of that point}
  target_pos:
    start: >-
      hand_pos + reach[:, None] * torch.stack(
      [heading.cos() * elevation.cos(), heading.sin() * elevation.cos(), elevation.sin()], dim=-1)
    unit: m
    frame: world
    about: the target, 0.1 to 0.5 m from where the hand starts
  dof_pos: {read: joint_pos, unit: rad}
  dof_vel: {read: joint_vel, unit: rad/s}
  reach: {uniform: [0.1, 0.5], hidden: true}
  heading: {uniform: [-1.57, 1.57], hidden: true}
  elevation: {uniform: [-1, 1], hidden: true}

observation: [dof_pos, dof_vel, target_pos - hand_pos]
metric:
  expr: (hand_pos - target_pos).norm(dim=-1) < 0.05
  progress: torch.exp(-4 * (hand_pos - target_pos).norm(dim=-1))
goal: {hand_pos: target_pos}
markers:
  target: {at: target_pos, radius: 0.05}

reference: |
  def reward(hand_pos, target_pos, action):
      distance = (hand_pos - target_pos).norm(dim=-1)
      return {
          "approach": -distance,
          "near": 1 - torch.tanh(distance / 0.1),
          "effort": -0.005 * action.square().sum(dim=-1),
      }

training: {steps: 300_000, envs: 120, hidden: [64, 64], gamma: 0.95}
gpu_training: {steps: 8_000_000, envs: 2048}
