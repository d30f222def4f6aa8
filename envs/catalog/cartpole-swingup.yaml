name: cartpole-swingup
about: A 1 kg cart on a rail carries a uniform 1 m pole of 0.1 kg. The action pushes the cart with up to 15 N.
task: Swing the pole up from hanging and keep it upright.
dt: 0.02
episode_seconds: 5
physics: {collisions: false, joint_limits: false}

entities:
  robot:
    file: catalog:robots/cartpole.urdf
    fixed: true
    pos: [0, 0, 1.2]
    start:
      joint_pos: {slider: "nudge[:, 0]", hinge: "math.pi + nudge[:, 1]"}

control:
  - {mode: force, joints: [slider], scale: 15}

variables:
  cart_pos: {read: joint_pos, joint: slider, unit: m, about: position of the cart along the rail}
  cart_vel: {read: joint_vel, joint: slider, unit: m/s, about: velocity of the cart}
  pole_angle: {expr: wrap_angle(hinge_pos), unit: rad, about: "0 is upright, and -pi or pi is hanging"}
  pole_vel: {read: joint_vel, joint: hinge, unit: rad/s, about: angular velocity of the pole}
  hinge_pos: {read: joint_pos, joint: hinge, hidden: true}
  nudge: {uniform: [-0.1, 0.1], shape: [2], hidden: true}

observation: [cart_pos, cart_vel, pole_angle.sin(), pole_angle.cos(), pole_vel]
failures:
  off_the_rail: cart_pos.abs() > 3
metric:
  expr: pole_angle.abs() < 0.2
  progress: (1 + pole_angle.cos()) / 2
goal: {pole_angle: 0 * pole_angle, pole_vel: 0 * pole_vel}

reference: |
  def reward(cart_pos, pole_angle, pole_vel):
      height = (1 + torch.cos(pole_angle)) / 2
      calm = (1 + torch.exp(-0.1 * pole_vel.square())) / 2
      centred = (1 + torch.exp(-0.5 * cart_pos.square())) / 2
      return {
          "height": height * calm * centred,
          "balance": torch.exp(-(pole_angle / 0.3).square()) * calm,
      }

training: {steps: 700_000, envs: 120, hidden: [64, 64], gamma: 0.98, rollout: 48, minibatches: 8, action_std: 1}
gpu_training: {steps: 12_000_000, envs: 2048}
