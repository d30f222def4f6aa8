# The first run. With no API key set, a small local model writes the rewards.
task: Move the gripper to the target and hold it there.
env: franka-reach
iterations: 2
candidates: 8
