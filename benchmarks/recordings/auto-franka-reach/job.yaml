env: franka-reach
style: auto
model: replay:transcript
iterations: 1
candidates: 4
