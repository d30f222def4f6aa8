env: rover-forage
style: auto-mc-reward
model: replay:transcript
iterations: 2
candidates: 1
