"""Train an exported reward with plain rsl_rl. It needs rsl-rl-lib and Genesis, and no Rewardsmith.

rewardsmith run examples/own-class/job.yaml --out arm
python examples/own-class/train.py arm
"""

import sys

import genesis as gs
import torch
from arm_env import REWARD_SCALES, ArmEnv
from rsl_rl.runners import OnPolicyRunner
from tensordict import TensorDict

NETWORK = {"class_name": "MLPModel", "hidden_dims": [64, 64], "obs_normalization": True}
CONFIG = {
    "num_steps_per_env": 24,
    "obs_groups": {"actor": ["policy"], "critic": ["policy"]},
    "actor": {**NETWORK, "distribution_cfg": {"class_name": "GaussianDistribution"}},
    "critic": NETWORK,
    "algorithm": {"class_name": "PPO", "gamma": 0.95},
}


class TensorDictArm(ArmEnv):
    cfg = {}

    def get_observations(self):
        return TensorDict(super().get_observations(), [self.num_envs])


sys.path.insert(0, sys.argv[1])
from dropin import install  # noqa: E402 (it is in the export)

gs.init(backend=gs.cpu, logging_level="error")
torch.set_num_threads(1)  # networks this small gain nothing from more
env = install(TensorDictArm(120, REWARD_SCALES))
env.reset()
runner = OnPolicyRunner(env, CONFIG)
runner.learn(60, init_at_random_ep_len=True)

policy, hits = runner.get_inference_policy(), []
with torch.inference_mode():
    observation = env.reset()
    for _ in range(env.max_episode_length):
        observation, *_ = env.step(policy(observation))
        hits.append((env.goal - env.tip.get_pos()).norm(dim=-1) < 0.02)
print(f"Within 2 cm of the goal for {torch.stack(hits).float().mean():.2f} of the time")
