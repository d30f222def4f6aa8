"""Train exported rewards with stock rsl_rl, one after another.

    python -m benchmarks.stock < orders.jsonl

It is the yardstick: the same environment code, networks and PPO settings as the stacked learner.
"""

import contextlib
import sys
import time
from collections.abc import Callable
from functools import cache
from typing import Any

import torch
from rsl_rl.runners import OnPolicyRunner
from tensordict import TensorDict
from torch import Tensor

from benchmarks.orders import StockOrder, StockResult
from rewardsmith.core.schemas.job import Metric, Training
from rewardsmith.envs.language.export import standalone
from rewardsmith.envs.language.outline import Outline
from rewardsmith.envs.opening import open_environment, start_genesis
from rewardsmith.envs.protocol import Environment
from rewardsmith.envs.resolve import built_in
from rewardsmith.workers.training.evaluation import record_episodes
from rewardsmith.workers.training.networks import ACTIVATION
from rewardsmith.workers.training.scoring import Scorer


class StockEnv:
    """An `Environment` and an exported reward, as rsl_rl's `VecEnv`."""

    def __init__(self, env: Environment, order: StockOrder, metric: Metric) -> None:
        self.num_envs, self.num_actions = env.num_envs, len(env.action_names)
        self.device, self.cfg, self._env = env.device, {}, env
        exported: dict[str, Any] = {}
        exec(standalone(order.code, order.scale), exported)
        self._reward: Callable[..., Tensor] = exported["total_reward"]
        self._scale = exported["SCALE"]
        self._memory = exported["Memory"](env.num_envs) if "Memory" in exported else None
        self._scorer = Scorer(metric, env.dt, env.horizon)
        wanted = {*Outline(order.code).inputs, *self._scorer.inputs}
        self._observation = env.reset([order.seed + 2**40], wanted, stagger=True)
        self._steps: list[Any] = []

    def get_observations(self) -> TensorDict:
        return TensorDict({"policy": self._observation}, [self.num_envs])

    def step(self, action: Tensor) -> tuple[TensorDict, Tensor, Tensor, dict[str, Tensor]]:
        step = self._env.step(action)
        self._steps.append(step)
        self._observation, ended = step.observation, step.failed | step.timed_out
        reward = self._reward({**step.variables, "dt": self._env.dt}, self._memory) * self._scale
        if self._memory:
            self._memory.reset(ended)
        return self.get_observations(), reward, ended, {"time_outs": step.timed_out}

    def take_score(self) -> float:
        """The training score since the last call."""
        steps, self._steps = self._steps, []
        variables = {n: torch.stack([s.variables[n] for s in steps]) for n in self._scorer.inputs}
        failed = torch.stack([step.failed for step in steps])
        ended = failed | torch.stack([step.timed_out for step in steps])
        tally = self._scorer.tally(
            *self._scorer.measure(variables), variables["time"], failed, ended
        )
        return float(tally.points.sum() / tally.weight.sum().clamp(min=1))


def configuration(training: Training) -> dict[str, Any]:
    network = {
        "class_name": "MLPModel",
        "hidden_dims": training.hidden,
        "activation": ACTIVATION,
        "obs_normalization": True,
    }
    noise = {"class_name": "GaussianDistribution", "init_std": training.action_std}
    return {
        "num_steps_per_env": training.rollout,
        "obs_groups": {"actor": ["policy"], "critic": ["policy"]},
        "actor": {**network, "distribution_cfg": {**noise, "std_type": "log"}},
        "critic": network,
        "algorithm": {
            "class_name": "PPO",
            "num_learning_epochs": training.epochs,
            "num_mini_batches": training.minibatches,
            "gamma": training.gamma,
            "lam": training.gae_lambda,
            "learning_rate": training.learning_rate,
            "desired_kl": training.target_kl,
            "entropy_coef": training.entropy,
        },
    }


@cache
def environment(name: str, envs: int) -> Environment:
    start_genesis()
    return open_environment(built_in(name), None, envs)


def train(order: StockOrder) -> StockResult:
    metric, training = built_in(order.env).description.metric, order.training
    env = environment(order.env, training.envs)
    torch.set_num_threads(order.threads)
    torch.set_flush_denormal(True)
    torch.manual_seed(order.seed)
    stock_env = StockEnv(env, order, metric)
    runner = OnPolicyRunner(stock_env, configuration(training))

    result, started = StockResult(), time.perf_counter()
    # One point per episode length, so that a peak is not just a lucky phase of the episode.
    every = max(1, round(env.horizon / training.rollout))

    def log(_: Any, update: int, *__: Any) -> None:
        if (update + 1) % every == 0:
            steps = (update + 1) * training.steps_per_update
            result.curve.append((steps, time.perf_counter() - started, stock_env.take_score()))

    runner.iteration_callbacks.append(log)
    # rsl_rl stops when a reward turns NaN. Under Eureka's protocol, its curve so far still counts.
    try:
        runner.learn(training.updates)
    except (ValueError, RuntimeError) as error:
        result.error = str(error)[:200]
    result.training_seconds = time.perf_counter() - started

    if order.evaluate:
        policy = runner.get_inference_policy()
        with torch.inference_mode():
            recording = record_episodes(
                env,
                lambda seen: policy(TensorDict({"policy": seen}, [env.num_envs])),
                metric,
                [order.seed],
                (),
            )
        result.score = float(recording.scores.mean())
    return result


if __name__ == "__main__":
    with contextlib.redirect_stdout(sys.stderr):
        outcomes = [train(StockOrder.model_validate_json(line)) for line in sys.stdin]
    print(*(outcome.model_dump_json() for outcome in outcomes), sep="\n")
