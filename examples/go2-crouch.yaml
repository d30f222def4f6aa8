task: Crouch until the base is 0.22 m high, and hold still and level there.
env:
  extends: go2-walk
  variables:
    command: {uniform: [[0, 0, 0], [0, 0, 0]]}
  failures:
    collapsed: base_pos[:, 2] < 0.12
metric:
  expr: ((base_pos[:, 2] - 0.22).abs() < 0.015) & (base_lin_vel.norm(dim=-1) < 0.1) & (projected_gravity[:, 2] < -0.995)
  progress: torch.exp(-20 * (base_pos[:, 2] - 0.22).abs())
training: {steps: 500_000}
