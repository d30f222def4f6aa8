task: Trot forward at the commanded speed, with diagonal pairs of feet taking turns on the ground.
metric:
  expr: >-
    torch.exp(-(base_lin_vel[:, :2] - command[:, :2]).square().sum(dim=-1) / 0.05)
    * ((foot_contact[:, 0] == foot_contact[:, 3]) & (foot_contact[:, 1] == foot_contact[:, 2])
    & (foot_contact[:, 0] != foot_contact[:, 1]))
  progress: torch.exp(-2 * (base_lin_vel[:, :2] - command[:, :2]).norm(dim=-1))
env: go2-walk
style: l2r
model: replay:transcript
iterations: 1
candidates: 1
confirm: {seeds: 2}
