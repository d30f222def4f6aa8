env: cartpole-swingup
style: eureka
model: replay:transcript
iterations: 2
candidates: 2
