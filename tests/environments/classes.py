"""Environment classes that time their reward and their reset differently from the example's.

Both take the example's scene, so that no further kernels are compiled.
"""

import torch
from arm_env import ArmEnv
from tensordict import TensorDict


class ResetsFirst:
    """Resets by indices and only then pays; rebinds its buffers; `reset()` leaves them stale."""

    def __init__(self, num_envs):
        built = ArmEnv(num_envs, {})
        self.scene, self.arm = built.scene, built.arm
        self.num_envs, self.num_actions, self.max_episode_length = num_envs, 2, 12
        self.episode_length_buf = torch.zeros(num_envs, dtype=torch.int32)
        self.angles, self.commands, self.prev_actions = torch.zeros(3, num_envs, 2)
        self.obs_buf, self.rew_buf = torch.zeros(num_envs, 2), torch.zeros(num_envs)
        self.reward_functions = {"error": self._reward_error}

    def step(self, actions):
        self.actions = actions
        self.arm.control_dofs_velocity(5 * actions)
        self.scene.step()
        self.episode_length_buf += 1
        self.angles = self.arm.get_dofs_position()
        self.error = self.commands - self.angles
        late = self.episode_length_buf >= self.max_episode_length
        done = late | (self.angles[:, 0] > 0.5)
        self.reset_idx(done.nonzero().flatten())
        self.rew_buf[:] = 0.02 * self.reward_functions["error"]()
        self.obs_buf = self.error.clone()
        self.prev_actions[:] = actions
        return self.obs_buf, None, self.rew_buf, done.int(), {"time_outs": late.float()}

    def reset(self):
        self.reset_idx(torch.arange(self.num_envs))
        return self.obs_buf, None

    def reset_idx(self, indices):
        if len(indices):
            self.angles[indices] = 0.1 * torch.rand(len(indices), 2)
            self.arm.set_qpos(self.angles[indices], envs_idx=indices, zero_velocity=True)
            self.commands[indices] = torch.empty(len(indices), 2).uniform_(-1, 1)
            self.episode_length_buf[indices] = 0

    def _reward_error(self):
        return -(self.commands - self.angles).norm(dim=1)


class Manipulator:
    def __init__(self, entity):
        self._entity = entity

    @property
    def angles(self):
        return self._entity.get_dofs_position()

    @property
    def image(self):
        raise RuntimeError("there is no camera")


class PaysInline:
    """Pays inline from a helper's properties, takes two physics steps, and has no `reset()`."""

    def __init__(self, num_envs):
        built = ArmEnv(num_envs, {})
        self.scene, self.robot = built.scene, Manipulator(built.arm)
        self.num_envs, self.num_actions, self.max_episode_length = num_envs, 2, 10
        self.last_actions = torch.zeros(num_envs, 2)
        self.dt = 0.02  # of the physics, and not of a step
        self.episode_length_buf = torch.zeros(num_envs, dtype=torch.long)

    def step(self, actions):
        self.robot._entity.control_dofs_velocity(2.5 * actions)
        self.scene.step()
        self.scene.step()
        self.episode_length_buf = self.episode_length_buf + 1
        reward = -self.robot.angles.abs().sum(dim=1)
        late = self.episode_length_buf >= self.max_episode_length - 1
        done = late | (self.robot.angles[:, 0] > 0.5)
        if done.any():
            self.reset_envs(done)
        self.last_actions = actions
        observations = TensorDict({"policy": self.robot.angles}, batch_size=[self.num_envs])
        return observations, reward, done, {}

    def reset_envs(self, mask):
        start = 0.1 * torch.rand(self.num_envs, 2)
        self.robot._entity.set_qpos(start, envs_idx=mask, zero_velocity=True)
        self.episode_length_buf[mask] = 0


class HidesItsReset(PaysInline):
    def __init__(self, num_envs):
        super().__init__(num_envs)
        self.reset_envs = lambda mask: PaysInline.reset_envs(self, mask)

    reset_envs = None


def broken_factory(num_envs):
    return {}["num_obs"]


class Curriculum(ResetsFirst):
    """Counts its steps in the places where classes keep a level."""

    def __init__(self, num_envs):
        super().__init__(num_envs)
        self.steps, self.cfg, self.level = 0, {"range": [0.0, 0.0]}, torch.zeros(num_envs)

    def step(self, actions):
        self.steps += 1
        self.cfg["range"][1] += 1
        self.level += 1
        self.total = self.level + self.steps + self.cfg["range"][1]
        return super().step(actions)
