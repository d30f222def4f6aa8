# Drafted by `rewardsmith env init`. Check it with `rewardsmith env show`, then make the task yours.
name: lbr_iiwa
about: >-
  A fixed robot with 7 driven joints, about 1.28 m long, with gravity compensation.
  Each action moves a joint's position target a little.
task: Hold the hand at the target, pointing straight down.
dt: 0.02
episode_seconds: 2
physics: {collisions: false} # remove this when you add something to touch

entities:
  robot:
    file: genesis:urdf/kuka_iiwa/model.urdf
    fixed: true # a guess: draft again with --floating for a robot that moves about
    gravity_compensation: true
    pose: # where episodes start, in radians or metres; the limits are beside each joint
      lbr_iiwa_joint_1: 0.0 # -2.97 to 2.97
      lbr_iiwa_joint_2: 0.25 # -2.09 to 2.09
      lbr_iiwa_joint_3: 0.0 # -2.97 to 2.97
      lbr_iiwa_joint_4: -1.74 # -2.09 to 2.09
      lbr_iiwa_joint_5: 0.0 # -2.97 to 2.97
      lbr_iiwa_joint_6: 0.71 # -2.09 to 2.09
      lbr_iiwa_joint_7: 0.0 # -3.05 to 3.05
    start: {joint_noise: 0.02}

# The gains are estimates from the file's masses and effort limits. Use your controller's if you can.
control:
  - mode: position_delta
    joints: [lbr_iiwa_joint_1, lbr_iiwa_joint_2, lbr_iiwa_joint_3, lbr_iiwa_joint_4, lbr_iiwa_joint_5, lbr_iiwa_joint_6, lbr_iiwa_joint_7]
    scale: 0.04
    kp: [356, 770, 300, 300, 300, 300, 40]
    kd: [23.7, 51.4, 20, 20, 20, 20, 2.67]
    force_limit: 300

# What rewards may use. The robot's links are:
#   lbr_iiwa_link_0, lbr_iiwa_link_1, lbr_iiwa_link_2, lbr_iiwa_link_3, lbr_iiwa_link_4
#   lbr_iiwa_link_5, lbr_iiwa_link_6, lbr_iiwa_link_7
variables:
  dof_pos: {read: joint_pos}
  dof_vel: {read: joint_vel}
  dof_torque: {read: joint_torque}
  default_dof_pos: {read: joint_default}
  hand_pos: {read: pos, link: lbr_iiwa_link_7, offset: [0, 0, 0.02]}
  hand_vel: {read: lin_vel, link: lbr_iiwa_link_7, offset: [0, 0, 0.02]}
  hand_quat: {read: quat, link: lbr_iiwa_link_7}
  hand_gravity: {read: gravity, link: lbr_iiwa_link_7, about: "0, 0, 1 when the hand points down"}
  target_pos: {uniform: [[0.42, -0.19, 0.32], [0.61, 0.19, 0.7]], unit: m, frame: world}

observation: [dof_pos, dof_vel, target_pos - hand_pos, hand_gravity]
failures: {} # named rules that end an episode, such as `too_low: hand_pos[:, 2] < 0.05`
metric:
  expr: ((hand_pos - target_pos).norm(dim=-1) < 0.05) & (hand_gravity[:, 2] > 0.95)
  progress: torch.exp(-(hand_pos - target_pos).norm(dim=-1) / 0.25)
goal: {hand_pos: target_pos}
markers:
  target: {at: target_pos, radius: 0.05}

training: {steps: 400_000, envs: 120, hidden: [64, 64], gamma: 0.95}
gpu_training: {steps: 8_000_000, envs: 2048}
