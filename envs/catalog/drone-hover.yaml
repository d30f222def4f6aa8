name: drone-hover
about: >-
  A 27 g Crazyflie quadrotor. Each action sets one rotor's speed: 0 is hover thrust, and -1 and 1
  are 30% below and above the hover speed.
task: Fly from 1 m height to the target and hover there.
dt: 0.01
episode_seconds: 5
physics: {collisions: false, joint_limits: false}

entities:
  robot: {file: "genesis:urdf/drones/cf2x.urdf", pos: [0, 0, 1]}

control:
  - mode: rotors
    rotors: [[0.028, -0.028, 0], [-0.028, -0.028, 0], [-0.028, 0.028, 0], [0.028, 0.028, 0]]
    yaw_torque: [-0.025, 0.025, -0.025, 0.025]
    scale: 0.3

variables:
  base_pos: {read: pos}
  base_quat: {read: quat}
  base_lin_vel: {read: lin_vel, frame: body}
  base_ang_vel: {read: ang_vel, frame: body}
  projected_gravity: {read: gravity}
  target_pos:
    uniform: [[-0.64, -0.64, 0.6], [0.64, 0.64, 1.4]]
    unit: m
    frame: world
    about: the target, up to 1 m from the start

observation:
  - quat_rotate_inverse(base_quat, target_pos - base_pos)
  - base_lin_vel
  - base_ang_vel
  - projected_gravity
failures:
  hit_the_ground: base_pos[:, 2] < 0.1
  flipped: projected_gravity[:, 2] > 0
  flew_away: (base_pos - target_pos).norm(dim=-1) > 3
metric:
  expr: (base_pos - target_pos).norm(dim=-1) < 0.15
  progress: torch.exp(-2 * (base_pos - target_pos).norm(dim=-1))
goal: {base_pos: target_pos}
markers:
  target: {at: target_pos, radius: 0.15}

reference: |
  def reward(base_pos, target_pos, base_ang_vel):
      distance = (base_pos - target_pos).norm(dim=-1)
      return {
          "approach": 1 - distance / 3,
          "near": torch.exp(-4 * distance),
          "spin": -0.02 * base_ang_vel.norm(dim=-1),
      }

training:
  {steps: 1_000_000, envs: 120, hidden: [64, 64], gamma: 0.99, rollout: 48, minibatches: 8,
   action_std: 0.3, entropy: 0.01}
gpu_training: {steps: 16_000_000, envs: 2048}
