name: ant-run
about: >-
  A four-legged ant with a hip and an ankle on each leg, on flat ground. Its torso stands about
  0.55 m high. Actions are joint torques.
task: Run along the x axis as fast as possible, up to 3 m/s.
dt: 0.05
episode_seconds: 8
physics: {substeps: 2, max_contact_pairs: 8}

entities:
  ground: {plane: true}
  robot:
    file: genesis:xml/ant.xml
    pose: {ankle_1: 1, ankle_2: -1, ankle_3: -1, ankle_4: 1}
    start: {pos: [0, 0, 0.6], joint_noise: 0.1}

control:
  - mode: force
    joints: [hip_1, ankle_1, hip_2, ankle_2, hip_3, ankle_3, hip_4, ankle_4]
    scale: 50

variables:
  base_pos: {read: pos}
  base_quat: {read: quat}
  base_lin_vel: {read: lin_vel, frame: body}
  base_ang_vel: {read: ang_vel, frame: body}
  world_lin_vel: {read: lin_vel}
  projected_gravity: {read: gravity}
  dof_pos: {read: joint_pos, unit: rad}
  dof_vel: {read: joint_vel, unit: rad/s}

observation: ["base_pos[:, 2]", base_quat, world_lin_vel, base_ang_vel, dof_pos, dof_vel]
failures:
  collapsed: base_pos[:, 2] < 0.27
  tipped_over: projected_gravity[:, 2] > -0.5
metric:
  expr: (world_lin_vel[:, 0] / 3).clamp(-1, 1)
  worst: -1
  progress: (0.5 + world_lin_vel[:, 0] / 6).clamp(0, 1)

reference: |
  def reward(world_lin_vel, projected_gravity, action):
      return {
          "forward": world_lin_vel[:, 0].clamp(max=3.5),
          "alive": 1.0,
          "tilt": -2.0 * projected_gravity[:, :2].square().sum(dim=-1),
          "effort": -0.02 * action.square().sum(dim=-1),
      }

training: {steps: 1_200_000, envs: 120, hidden: [64, 64], gamma: 0.96, entropy: 0}
gpu_training: {steps: 24_000_000, envs: 4096}
