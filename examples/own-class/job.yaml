# rewardsmith run examples/own-class/job.yaml
# As it stands, this compares precise.py with the class's own reward and needs no model.
task: Bring the arm's tip to the goal and hold it there.
env:
  python: arm_env.py:make_env
  about: A planar arm with two links of 0.3 m. An action of 1 turns a joint at 2 rad/s.
  variables:
    goal: {about: where the tip should be, unit: m, frame: world}
    action: {labels: [shoulder, elbow]}
  markers:
    goal: {at: goal, radius: 0.02}
metric:
  expr: (tip_pos - goal).norm(dim=-1) < 0.02
  progress: torch.exp(-10 * (tip_pos - goal).norm(dim=-1))
rewards: [precise.py]
iterations: 0 # raise this to let a model design rewards
training: {steps: 150_000, gamma: 0.95}
