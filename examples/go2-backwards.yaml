# A new task on a known robot: only the range of the commands changes.
task: Walk backwards at the commanded speed.
env:
  extends: go2-walk
  variables:
    command: {uniform: [[-0.7, 0, 0], [-0.3, 0, 0]]}
metric:
  expr: torch.exp(-(base_lin_vel[:, :2] - command[:, :2]).square().sum(dim=-1) / 0.05)
  progress: torch.exp(-2 * (base_lin_vel[:, :2] - command[:, :2]).norm(dim=-1))
