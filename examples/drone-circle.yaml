# A precise manoeuvre. The moving point is an ordinary variable, so the policy can observe it.
task: Follow the target closely as it flies a horizontal circle of 0.6 m radius at 1.2 m/s.
env:
  extends: drone-hover
  variables:
    target_pos:
      expr: "[0.6 * torch.cos(2 * time) - 0.6, 0.6 * torch.sin(2 * time), 1.0]"
      unit: m
      frame: world
      about: the moving target; it starts where the drone is
    target_vel:
      expr: "[-1.2 * torch.sin(2 * time), 1.2 * torch.cos(2 * time), 0.0]"
      unit: m/s
      frame: world
      about: velocity of the target
  observation:
    - quat_rotate_inverse(base_quat, target_pos - base_pos)
    - quat_rotate_inverse(base_quat, target_vel)
    - base_lin_vel
    - base_ang_vel
    - projected_gravity
metric:
  expr: (base_pos - target_pos).norm(dim=-1) < 0.04
  progress: torch.exp(-5 * (base_pos - target_pos).norm(dim=-1))
