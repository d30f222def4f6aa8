env: ant-run
style: auto
model: replay:transcript
iterations: 1
candidates: 4
