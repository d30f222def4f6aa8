"""Running one heat: train every lane, then evaluate those that have finished."""

import math
import time
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from rewardsmith.core.errors import Fault, RewardError
from rewardsmith.core.schemas.heat import Evaluation, HeatRequest, HeatResult, LaneResult
from rewardsmith.envs.language.helpers import Memory
from rewardsmith.envs.language.reward import Reward
from rewardsmith.envs.protocol import Environment
from rewardsmith.envs.recording import Recording
from rewardsmith.workers.analyzer.episodes import episode_facts
from rewardsmith.workers.child.notes import note
from rewardsmith.workers.training import ppo
from rewardsmith.workers.training.curves import Curves
from rewardsmith.workers.training.evaluation import record_episodes
from rewardsmith.workers.training.lanes import Lanes, env_state_in
from rewardsmith.workers.training.policy import mean_action
from rewardsmith.workers.training.rewards import pay, replay_reward
from rewardsmith.workers.training.rollout import Collector, Rollout
from rewardsmith.workers.training.scoring import Scorer

MIN_EPISODES = 100
_MAX_EPISODES = 256
# Returns are summed in float32, which a larger reward could overflow.
_LARGEST_REWARD = 1e30


class Heat:
    """`env` has `training.envs` environments for each lane of the request."""

    def __init__(self, env: Environment, request: HeatRequest, checkpoints: list[bytes | None]):
        self._env, self._request, self._training = env, request, request.training
        self._faults: dict[int, tuple[Fault, str]] = {}
        self._rewards: dict[int, Reward] = {}
        for lane, order in enumerate(request.lanes):
            if order.code is not None:
                with self._blaming(lane):
                    self._rewards[lane] = Reward(order.code)
        self._inputs = {name for reward in self._rewards.values() for name in reward.inputs}
        self._memories = [Memory(self._training.envs, env.device) for _ in request.lanes]

        observations, actions = env.reset([0], ()).shape[1], len(env.action_names)
        each = [
            Lanes.from_checkpoint(checkpoint)
            if checkpoint
            else Lanes.fresh(observations, actions, self._training, order.seed)
            for order, checkpoint in zip(request.lanes, checkpoints, strict=True)
        ]
        self._updates_before = [int(lane.updates) for lane in each]
        self.lanes = Lanes.join(each, env.device)
        # Only an environment that allows one lane saves any.
        self._env_state = env_state_in(checkpoints[0])
        self._sound = torch.ones(self.lanes.count, dtype=torch.bool, device=env.device)
        self._scorer = Scorer(request.metric, env.dt, env.horizon)
        self._curves = Curves(env, self._scorer, self._training, self.lanes.count)

    def run(self) -> HeatResult:
        started = time.perf_counter()
        self._env.load_state(self._env_state)
        updates = self._train()
        self._blame_unsound_lanes()
        self._env_state = self._env.save_state()
        speed = (
            updates * self._training.rollout * self._env.num_envs / (time.perf_counter() - started)
        )
        finished = [
            lane
            for lane, before in enumerate(self._updates_before)
            if before + updates >= self._training.updates and lane not in self._faults
        ]
        evaluations = self._evaluate(finished) if finished else {}
        results = [self._result(i, updates, evaluations.get(i)) for i in range(self.lanes.count)]
        return HeatResult(lanes=results, steps_per_second=speed)

    def checkpoint(self, lane: int) -> bytes:
        return self.lanes.checkpoint(lane, self._env_state)

    def _train(self) -> int:
        orders, device = self._request.lanes, self._env.device
        # Each heat of a trial draws new noise and starts, and never those of an evaluation.
        pairs = zip(orders, self._updates_before, strict=True)
        seeds = [hash((order.seed, before)) % 2**63 for order, before in pairs]
        collector = Collector(self._env, self.lanes, seeds, self._inputs | self._scorer.inputs)
        scales = torch.tensor([order.scale for order in orders], device=device).view(-1, 1, 1)
        for done in range(self._request.updates):
            rollout = collector.collect(self._training.rollout)
            reward = self._pay(rollout)
            if len(self._faults) == len(orders):
                return done
            self._curves.add(self.lanes, rollout, reward)
            ppo.update(self.lanes, rollout, reward * scales, self._training)
        return self._request.updates

    def _pay(self, rollout: Rollout) -> Tensor:
        """(L, T, E): each lane's reward, or zero for a lane that has failed."""
        ended = rollout.failed | rollout.timed_out
        totals = torch.zeros_like(ended, dtype=torch.float32)
        for lane in range(self.lanes.count):
            if lane in self._faults:
                continue
            if lane not in self._rewards:
                assert rollout.own_reward is not None
                totals[lane] = rollout.own_reward[lane]
                continue
            reward = self._rewards[lane]
            variables = {name: rollout.variables[name][lane] for name in reward.inputs}
            with self._blaming(lane):
                memory = self._memories[lane]
                totals[lane], terms = pay(reward, variables, ended[lane], self._env.dt, memory)
                self._curves.add_terms(lane, terms)
        note()

        totals.masked_fill_(rollout.broken, 0)
        sound = totals.abs().amax(dim=(1, 2)) < _LARGEST_REWARD
        self._sound &= sound
        return totals.where(sound.view(-1, 1, 1), 0)

    def _blame_unsound_lanes(self) -> None:
        """Only at the heat's end, because looking makes the host wait for a GPU."""
        for lane in (~self._sound).nonzero().flatten().tolist():
            # A term's mean is over one update's steps, of which one may be the large one.
            limit = _LARGEST_REWARD / self._training.steps_per_update / 10
            names = [repr(name) for name in self._curves.terms_beyond(lane, limit)]
            culprit = f"the term {' and '.join(names)}" if names else "the reward"
            self._faults[lane] = ("reward", f"{culprit} became NaN or overflowed during training")
        for lane, finite in enumerate(self.lanes.parameters.isfinite().flatten(1).all(1).tolist()):
            if not finite:
                fault = "the observation holds NaN or infinity, so the policy could not be trained"
                self._faults.setdefault(lane, ("input", fault))

    def _evaluate(self, finished: list[int]) -> dict[int, Evaluation]:
        orders, envs = self._request.lanes, min(self._training.envs, _MAX_EPISODES)
        analyzed = any(orders[lane].analyze for lane in finished)
        self._env.load_state({})  # every candidate is judged at the same level
        batches = [
            record_episodes(
                self._env,
                lambda observation: mean_action(self.lanes, observation),
                self._request.metric,
                [order.start_seed * MIN_EPISODES + batch for order in orders],
                {*self._env.annotations, *self._inputs} if analyzed else (),
                per_lane=envs,
            )
            for batch in range(math.ceil(MIN_EPISODES / envs))
        ]
        shares = {lane: slice(lane * envs, (lane + 1) * envs) for lane in finished}
        return {
            lane: self._evaluation(lane, Recording.join([b.episodes(share) for b in batches]))
            for lane, share in shares.items()
        }

    def _evaluation(self, lane: int, recording: Recording) -> Evaluation:
        below_worst = ~(recording.metric >= self._request.metric.worst) & recording.alive
        evaluation = Evaluation(
            score=float(recording.scores.mean()),
            progress=float(recording.mean_progress.mean()),
            episodes=len(recording.scores),
            raised_to_worst=int(below_worst.sum()),
        )
        if self._request.lanes[lane].analyze and lane in self._rewards:
            with self._blaming(lane):
                total, terms = replay_reward(self._rewards[lane], recording, self._env.dt)
            if lane not in self._faults:
                failures = list(self._env.failures)
                evaluation.facts = episode_facts(recording, terms, total, failures, self._env.dt)
        return evaluation

    def _result(self, lane: int, updates: int, evaluation: Evaluation | None) -> LaneResult:
        before = self._updates_before[lane]
        steps = (before + updates) * self._training.steps_per_update
        if lane in self._faults:
            fault, error = self._faults[lane]
            return LaneResult(steps=steps, fault=fault, error=error)
        closing = self._curves.closing(lane)
        return LaneResult(
            steps=steps,
            curve=self._curves.points(lane, before),
            score=closing.score,
            progress=closing.progress,
            physics_resets=self._curves.physics_resets(lane),
            evaluation=evaluation,
        )

    @contextmanager
    def _blaming(self, lane: int) -> Iterator[None]:
        """Run reward code. If it raises, hangs or eats memory, only this lane fails."""
        note(lane=lane)
        try:
            yield
        except RewardError as error:
            self._faults[lane] = ("reward", str(error))
        finally:
            note(lane=None)
