name: go2-walk
about: >-
  A 15 kg Unitree Go2 quadruped on flat ground. It stands about 0.3 m high. Each action offsets a
  joint's position target from the default pose by up to 0.5 rad.
task: Walk forward at the commanded speed.
dt: 0.02
episode_seconds: 10
physics: {substeps: 1, max_contact_pairs: 20}

entities:
  ground: {plane: true}
  robot:
    file: genesis:urdf/go2/urdf/go2.urdf
    pos: [0, 0, 0.33]
    armature: 0.1
    pose:
      {FL_thigh_joint: 0.8, FR_thigh_joint: 0.8, RL_thigh_joint: 1.0, RR_thigh_joint: 1.0,
       FL_calf_joint: -1.5, FR_calf_joint: -1.5, RL_calf_joint: -1.5, RR_calf_joint: -1.5}
    start: {joint_noise: 0.05}

control:
  - mode: position
    joints:
      [FL_hip_joint, FL_thigh_joint, FL_calf_joint, FR_hip_joint, FR_thigh_joint, FR_calf_joint,
       RL_hip_joint, RL_thigh_joint, RL_calf_joint, RR_hip_joint, RR_thigh_joint, RR_calf_joint]
    scale: 0.5
    kp: 40
    kd: 1

variables:
  base_pos: {read: pos}
  base_quat: {read: quat}
  base_lin_vel: {read: lin_vel, frame: body}
  base_ang_vel: {read: ang_vel, frame: body}
  projected_gravity: {read: gravity}
  command:
    uniform: [[0.3, 0, 0], [0.8, 0, 0]]
    unit: m/s, m/s, rad/s
    frame: body
    labels: [vx, vy, yaw rate]
    about: the commanded velocity, constant through an episode
  dof_pos: {read: joint_pos, unit: rad}
  dof_vel: {read: joint_vel, unit: rad/s}
  dof_torque: {read: joint_torque, unit: N m}
  default_dof_pos: {read: joint_default, unit: rad}
  foot_pos: {read: pos, link: &feet [FL_foot, FR_foot, RL_foot, RR_foot]}
  foot_vel: {read: lin_vel, link: *feet}
  foot_contact: {read: contact, link: *feet}
  foot_air_time:
    start: [0.0, 0.0, 0.0, 0.0]
    update: prev_foot_air_time * ~prev_foot_contact + dt * ~foot_contact
    unit: s
    labels: *feet
    about: time since lift-off; on the touch-down step it still holds the finished swing's time

observation:
  [base_lin_vel, base_ang_vel, projected_gravity, command, dof_pos, dof_vel, action]
failures:
  tipped_over: projected_gravity[:, 2] > -0.866
  collapsed: base_pos[:, 2] < 0.18
metric:
  expr: torch.exp(-(base_lin_vel[:, :2] - command[:, :2]).square().sum(dim=-1) / 0.05)
  progress: torch.exp(-2 * (base_lin_vel[:, :2] - command[:, :2]).norm(dim=-1))
goal:
  base_lin_vel: torch.cat([command[:, :2], 0 * command[:, 2:]], dim=-1)

reference: |
  def reward(base_lin_vel, base_ang_vel, command, projected_gravity, action, prev_action):
      error = (base_lin_vel[:, :2] - command[:, :2]).square().sum(dim=-1)
      return {
          "track": torch.exp(-error / 0.25) + 0.5 * torch.exp(-error / 0.05),
          "turn": 0.2 * torch.exp(-(base_ang_vel[:, 2] - command[:, 2]).square() / 0.25),
          "bounce": -0.5 * base_lin_vel[:, 2].square(),
          "tilt": -2.0 * projected_gravity[:, :2].square().sum(dim=-1),
          "jerk": -0.005 * (action - prev_action).square().sum(dim=-1),
      }

training: {steps: 800_000, envs: 120, hidden: [128, 64], gamma: 0.97}
gpu_training: {steps: 30_000_000, envs: 4096}
