env: franka-reach
style: text2reward
model: replay:transcript
iterations: 1
candidates: 2
