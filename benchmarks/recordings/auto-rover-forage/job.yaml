env: rover-forage
style: auto
model: replay:transcript
iterations: 3
candidates: 4
confirm: {seeds: 8}
