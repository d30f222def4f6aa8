task: Follow the target to within 2 cm as it flies a horizontal figure of eight.
env:
  extends: drone-hover
  variables:
    target_pos:
      expr: "[0.7 * torch.sin(1.6 * time), 0.35 * torch.sin(3.2 * time), 1.0]"
      unit: m
      frame: world
      about: the moving target; it starts where the drone is, already at speed
    target_vel:
      expr: "[1.12 * torch.cos(1.6 * time), 1.12 * torch.cos(3.2 * time), 0.0]"
      unit: m/s
      frame: world
      about: velocity of the target
    target_acc:
      expr: "[-1.792 * torch.sin(1.6 * time), -3.584 * torch.sin(3.2 * time), 0.0]"
      unit: m/s^2
      frame: world
      about: acceleration of the target
  observation:
    - quat_rotate_inverse(base_quat, target_pos - base_pos)
    - quat_rotate_inverse(base_quat, target_vel)
    - quat_rotate_inverse(base_quat, target_acc)
    - base_lin_vel
    - base_ang_vel
    - projected_gravity
metric:
  expr: (base_pos - target_pos).norm(dim=-1) < 0.02
  progress: torch.exp(-5 * (base_pos - target_pos).norm(dim=-1))
style: auto
model: replay:transcript
iterations: 3
candidates: 4
confirm: {seeds: 6}
