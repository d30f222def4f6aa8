"""Measuring the environment and freezing the metric, before any reward is asked for."""

import math

from rewardsmith.core.errors import InputError
from rewardsmith.core.schemas.environment import ResolvedEnv
from rewardsmith.core.schemas.job import JobSpec, Metric
from rewardsmith.core.schemas.preflight import Preflight, PreflightRequest
from rewardsmith.core.store import errands
from rewardsmith.core.store.events import emit
from rewardsmith.workers.search.budget import RACED_SHARE
from rewardsmith.workers.search.calls import Calls
from rewardsmith.workers.search.metric import draft_metric
from rewardsmith.workers.search.run import Run


def preflight(run: Run, calls: Calls) -> None:
    if run.job.preflight is None:
        _measure(run, calls)
    measured = run.preflight
    for warning in measured.warnings:
        run.note(warning)
    if run.job.metric_drafted and measured.metric:
        run.note(
            f"The model drafted this job's metric, so check that it means your task: "
            f"{measured.metric.expr} ({_idle_scores(measured)})."
        )
    if run.spec.iterations and (run.spec.model or "").startswith("replay:"):
        run.note("These rewards are replayed from a recording. No model wrote them for this job.")


def given_metric(spec: JobSpec, env: ResolvedEnv) -> Metric | None:
    """The job's metric, else the environment's for its own task. None: one must be drafted."""
    own = env.description
    if spec.metric or own is None:
        return spec.metric
    return own.metric if spec.task is None or _words(spec.task) == _words(own.task) else None


def _words(task: str | None) -> list[str]:
    return (task or "").casefold().rstrip(". \n").split()


def _measure(run: Run, calls: Calls) -> None:
    spec, store = run.spec, run.store
    metric = given_metric(spec, run.env)
    if metric is None and not spec.iterations:
        raise InputError("metric: this task has none, and with iterations: 0 no model drafts one")

    run.begin("preflight")
    request = PreflightRequest(env=run.env, metric=metric, training=spec.training)
    errand = errands.preflight_errand(store, request, run.job.id)
    if spec.iterations:
        calls.warm()  # a missing key ends the job at once, and a local model loads meanwhile
    measured = Preflight.model_validate(errands.wait(store, errand, run.should_stop))
    if metric is None:
        measured = draft_metric(store, run.job.id, calls, measured)

    assert measured.metric
    with run.edit() as (session, job):
        job.preflight = measured.model_dump(mode="json")
        job.metric, job.metric_drafted = measured.metric.model_dump(mode="json"), metric is None
        emit(session, job.id, "notice", text=_summary(run, measured))


def _idle_scores(measured: Preflight) -> str:
    zero, random = measured.zero_score or 0, measured.random_score or 0
    return f"zero actions score {zero:.3g}, random actions {random:.3g}"


def _summary(run: Run, measured: Preflight) -> str:
    spec = run.spec
    raced = spec.iterations * spec.candidates + len(spec.rewards)
    trainings = raced * (RACED_SHARE if spec.race else 1) + 2 * spec.confirm.seeds
    seconds = trainings * measured.training_seconds / max(1, run.clock.simulators)
    duration = f"{seconds / 60:.0f} minutes" if seconds > 120 else f"{math.ceil(seconds)} s"
    return (
        f"Preflight: {measured.steps_per_second:,.0f} steps/s on {measured.device}; "
        f"{_idle_scores(measured)}. Training will take about {duration}."
    )
