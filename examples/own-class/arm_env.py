"""An ordinary Genesis environment for rsl_rl. Nothing in it knows about Rewardsmith."""

from pathlib import Path

import genesis as gs
import torch

REWARD_SCALES = {"distance": -1.0, "action_rate": -0.05}


class ArmEnv:
    """A planar arm that should bring its tip to a random goal."""

    def __init__(self, num_envs, reward_scales):
        self.num_envs, self.num_actions, self.device = num_envs, 2, gs.device
        self.dt, self.max_episode_length = 0.02, 75

        self.scene = gs.Scene(
            sim_options=gs.options.SimOptions(dt=self.dt),
            rigid_options=gs.options.RigidOptions(
                enable_collision=False,
                enable_self_collision=False,
                enable_joint_limit=False,
                disable_constraint=True,
            ),
        )
        file = str(Path(__file__).with_name("arm.urdf"))
        self.arm = self.scene.add_entity(
            gs.morphs.URDF(file=file, fixed=True, links_to_keep=["tip"], default_armature=0.01)
        )
        self.scene.build(n_envs=num_envs)
        self.arm.set_dofs_kv([10.0, 10.0])
        self.tip = self.arm.get_link("tip")

        self.reward_scales, self.reward_functions = reward_scales, {}
        for name in reward_scales:
            reward_scales[name] *= self.dt
            self.reward_functions[name] = getattr(self, f"_reward_{name}")

        self.home = torch.tensor([-0.8, 1.6], device=self.device)
        self.goal = torch.zeros(num_envs, 3, device=self.device)
        self.actions = torch.zeros(num_envs, 2, device=self.device)
        self.last_actions = torch.zeros_like(self.actions)
        self.episode_length_buf = torch.zeros(num_envs, dtype=torch.int32, device=self.device)

    def step(self, actions):
        self.actions = actions.clamp(-2, 2)
        self.arm.control_dofs_velocity(2 * self.actions)
        self.scene.step()
        self.episode_length_buf += 1

        reward = sum(f() * self.reward_scales[name] for name, f in self.reward_functions.items())
        time_outs = self.episode_length_buf > self.max_episode_length
        done = time_outs | (self.arm.get_dofs_position()[:, 1].abs() > 3)
        self.last_actions[:] = self.actions
        self._reset_idx(done)
        return self.get_observations(), reward, done, {"time_outs": time_outs.float()}

    def get_observations(self):
        offset = self.goal - self.tip.get_pos()
        joints = [self.arm.get_dofs_position(), self.arm.get_dofs_velocity()]
        return {"policy": torch.cat([*joints, offset[:, :2]], dim=1)}

    def reset(self):
        self._reset_idx(torch.ones(self.num_envs, dtype=torch.bool, device=self.device))
        return self.get_observations()

    def _reset_idx(self, mask):
        self.arm.set_qpos(self.home.repeat(self.num_envs, 1), envs_idx=mask, zero_velocity=True)
        x, y = torch.rand(self.num_envs, 2, device=self.device).T
        self.goal[mask] = torch.stack([0.25 + 0.25 * x, 0.5 * y - 0.25, 0 * x], dim=1)[mask]
        self.last_actions[mask] = 0
        self.episode_length_buf[mask] = 0

    def _reward_distance(self):
        return (self.goal - self.tip.get_pos()).square().sum(dim=1)

    def _reward_action_rate(self):
        return (self.actions - self.last_actions).square().sum(dim=1)


def make_env(num_envs):
    return ArmEnv(num_envs, REWARD_SCALES)
