# rewardsmith run examples/own-robot/job.yaml
# As it stands, this compares point_down.py with the metric used as a reward, and needs no model.
env: kuka.yaml
rewards: [point_down.py]
iterations: 0 # raise this to let a model design rewards
