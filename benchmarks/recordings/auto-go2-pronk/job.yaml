task: Pronk forward at the commanded speed, jumping again and again with all four feet off the ground together.
env:
  extends: go2-walk
  episode_seconds: 5
metric:
  expr: >-
    (~foot_contact.any(dim=-1) & (base_pos[:, 2] > 0.36))
    * torch.exp(-(base_lin_vel[:, :2] - command[:, :2]).square().sum(dim=-1) / 0.1)
  progress: ~foot_contact.any(dim=-1) * torch.exp(-2 * (base_lin_vel[:, :2] - command[:, :2]).norm(dim=-1))
style: auto
model: replay:transcript
iterations: 3
candidates: 4
confirm: {seeds: 4}
