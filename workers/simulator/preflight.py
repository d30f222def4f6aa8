"""Measuring an environment under zero and random actions, before any token is spent."""

import time
from collections.abc import Callable
from importlib.metadata import version
from itertools import pairwise

import torch
from torch import Tensor

from rewardsmith.core.errors import InputError, PhysicsError, unknown_name
from rewardsmith.core.schemas.job import Metric, Training
from rewardsmith.core.schemas.preflight import MeasuredVariable, Preflight, PreflightRequest
from rewardsmith.envs.language.expression import Expression
from rewardsmith.envs.protocol import Environment, Step
from rewardsmith.envs.recording import Recording
from rewardsmith.workers.simulator.formulas import Formulas
from rewardsmith.workers.simulator.scenes import Scenes
from rewardsmith.workers.training.evaluation import record_episodes
from rewardsmith.workers.training.scoring import Scorer

# Episodes recorded for each of zero, white-noise and smooth random actions.
_EPISODES = 40
_TOLERATED_DIVERGENCE = 0.05
_LEARNER_FLOPS = {"cpu": 4e10, "cuda": 5e12}


def measure(scenes: Scenes, request: PreflightRequest) -> tuple[Preflight, Recording]:
    resolved, device = scenes.env, scenes.device
    training = resolved.training_for(device, request.training)
    env = scenes.environment(max(3 * _EPISODES, training.envs if device == "cuda" else 0))
    _check_names(request.metric, env, scenes)

    formulas = Formulas(resolved.description, request.metric, env.dt)
    watch = _Watch(env, formulas)
    shown = {*env.annotations, *(f"prev_{name}" for name in env.annotations)}
    started = time.perf_counter()
    recording = record_episodes(
        env, _trial_actions(env), request.metric, [0], shown, watch, 3 * _EPISODES, formulas.names
    )
    speed = env.horizon * env.num_envs / (time.perf_counter() - started)
    warnings = _check_physics(recording, watch)
    zero_score = random_score = None
    if request.metric:
        zero_score = float(recording.scores[:_EPISODES].mean())
        random_score = float(recording.scores[_EPISODES:].mean())
        warnings += _check_metric(request.metric, recording, zero_score)

    learning = _learning_flops(training, watch.observation_size) / _LEARNER_FLOPS[device]
    preflight = Preflight(
        variables=[_measured(name, env, recording) for name in env.annotations],
        dt=env.dt,
        horizon=env.horizon,
        action_names=env.action_names,
        observation_size=watch.observation_size,
        failures=env.failures,
        goal=resolved.description.goal if resolved.description else {},
        metric=request.metric,
        zero_score=zero_score,
        random_score=random_score,
        device=device,
        training=training,
        lanes=scenes.most_lanes(training),
        steps_per_second=speed,
        training_seconds=training.steps * (1 / speed + learning),
        warnings=warnings,
        versions={name: version(name) for name in ("genesis-world", "torch")},
    )
    return preflight, recording


class _Watch:
    """Sees every step of the trial, and keeps only what the checks need."""

    def __init__(self, env: Environment, formulas: Formulas) -> None:
        self.diverged = torch.zeros(env.num_envs, dtype=torch.bool, device=env.device)
        self.observed_nan = self.diverged.clone()
        self.observation_size = 0
        self._formulas, self._steps = formulas, 0

    def __call__(self, step: Step) -> None:
        self.diverged = self.diverged | step.broken
        self.observed_nan = self.observed_nan | ~step.observation.isfinite().all(dim=1)
        self.observation_size = step.observation.shape[1]
        self._steps += 1
        if self._steps.bit_count() == 1:  # at once, and again as the environments drift apart
            self._formulas.check(step.variables)


def _trial_actions(env: Environment) -> Callable[[Tensor], Tensor]:
    """Zero actions in the first environments, white noise in the next, smooth noise in the rest."""
    random = torch.Generator(env.device).manual_seed(0)
    drift = torch.zeros(env.num_envs, len(env.action_names), device=env.device)

    def act(_: Tensor) -> Tensor:
        noise = torch.rand(drift.shape, generator=random, device=env.device) * 2 - 1
        drift.mul_(0.95).add_(noise, alpha=0.35)
        action = drift.clamp(-1, 1)
        action[:_EPISODES] = 0
        action[_EPISODES : 2 * _EPISODES] = noise[_EPISODES : 2 * _EPISODES]
        return action

    return act


def _check_names(metric: Metric | None, env: Environment, scenes: Scenes) -> None:
    description = scenes.env.description
    known = {*env.annotations, *(description.variables if description else ())}
    used = {"the metric": Scorer(metric, env.dt, env.horizon).inputs if metric else set()}
    for name, source in (description.goal if description else {}).items():
        used[f"the goal of {name}"] = {*Expression(source).names}
    for name, marker in scenes.env.definition.markers.items():
        used[f"marker {name}"] = {*Expression(marker.at).names}
    for where, names in used.items():
        for name in names - {"dt"}:
            if name.removeprefix("prev_") not in known:
                raise InputError(f"{where}: {unknown_name('variable', name, known)}")


def _check_physics(recording: Recording, watch: _Watch) -> list[str]:
    diverged = float(watch.diverged.float().mean())
    advice = "raise physics.substeps, lower the gains, or add armature"
    if diverged > _TOLERATED_DIVERGENCE:
        raise PhysicsError(
            f"the simulation went NaN or overflowed its contacts in {diverged:.0%} of the "
            f"environments under zero and random actions; {advice}"
        )
    for name, values in recording.variables.items():
        if not values.isfinite().all():
            raise InputError(f"variable {name} is NaN or infinite under zero or random actions")
    if watch.observed_nan.any():
        raise InputError("the observation is NaN or infinite under zero or random actions")
    if recording.variables["failed"][0].all():
        raise InputError("every episode fails on its first step; check the failure rules")
    if diverged:
        return [f"The physics diverged in {diverged:.1%} of the environments; {advice}."]
    return []


def _check_metric(metric: Metric, recording: Recording, zero_score: float) -> list[str]:
    values = recording.metric[recording.alive]
    if not (values.isfinite().all() and recording.progress[recording.alive].isfinite().all()):
        raise InputError("the metric is NaN or infinite under zero or random actions")
    low, high = float(values.min()), float(values.max())
    if low < metric.worst:
        raise InputError(
            f"the metric reaches {low:.3g}, below its worst of {metric.worst:g}, so failing would "
            f"raise the score; write it as {{expr: ..., worst: {2 * low - abs(high) - 1:.2g}}}, "
            "or as an expression that is never negative"
        )
    if metric.over == "any" and not torch.equal(values, values.round()):
        raise InputError(
            "a metric with `over: any` must be true or false, or every episode would count as a "
            f"success; compare it with a threshold, as in ({metric.expr}) > {(low + high) / 2:.2g}"
        )
    # Most metrics top out at 1, or at 0 if they are costs, even if no trial action got there.
    top = max(high, 0 if high <= 0 and metric.worst < 0 else 1)
    if zero_score - metric.worst >= 0.85 * (top - metric.worst):
        return [
            f"Doing nothing already scores {zero_score:.3g}, near the top of this metric, "
            "so it can hardly tell rewards apart."
        ]
    return []


def _measured(name: str, env: Environment, recording: Recording) -> MeasuredVariable:
    values = recording.variables[name][recording.alive]
    whole = "bool" if values.dtype == torch.bool else "int"
    return MeasuredVariable(
        name=name,
        shape=list(values.shape[1:]),
        dtype="float" if values.is_floating_point() else whole,
        low=float(values.min()),
        high=float(values.max()),
        **env.annotations[name].model_dump(),
    )


def _learning_flops(training: Training, observations: int) -> float:
    """Per environment step: two networks, forward and back, in every epoch."""
    weights = sum(a * b for a, b in pairwise([observations, *training.hidden]))
    return 12.0 * weights * training.epochs
