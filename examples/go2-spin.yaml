task: Spin on the spot at the commanded yaw rate.
env:
  extends: go2-walk
  variables:
    command: {uniform: [[0, 0, 1], [0, 0, 2]]}
    drift: {expr: "base_pos[:, :2].norm(dim=-1)", unit: m, about: distance from the starting point}
  failures:
    wandered_off: drift > 1
metric:
  expr: torch.exp(-(base_ang_vel[:, 2] - command[:, 2]).square() / 0.25) * (drift < 0.4)
  progress: torch.exp(-(base_ang_vel[:, 2] - command[:, 2]).abs())
