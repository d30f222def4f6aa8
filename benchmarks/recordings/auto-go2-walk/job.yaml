env: go2-walk
style: auto
model: replay:transcript
iterations: 1
candidates: 2
