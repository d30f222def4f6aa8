"""The rewards that no model wrote: the baseline, the job's own, and later submissions."""

from contextlib import AbstractContextManager

from sqlalchemy import select

from rewardsmith.core.errors import InputError, RewardsmithError
from rewardsmith.core.schemas.check import CheckRequest, CheckResult
from rewardsmith.core.schemas.job import Metric
from rewardsmith.core.store import errands
from rewardsmith.core.store.candidates import announce, enter, unchecked
from rewardsmith.core.store.jobs import announce_job
from rewardsmith.core.store.tables import Candidate
from rewardsmith.envs.language.source import metric_as_reward
from rewardsmith.workers.periodic import every
from rewardsmith.workers.search.run import Run


def enter_starters(run: Run) -> None:
    """Validate the job's `rewards` and its baseline. A bad one is the user's to correct."""
    if run.job.baseline_id:
        return
    kind, text = _baseline(run)
    asked = [_ask(run, reward) for reward in run.spec.rewards]
    baseline = CheckResult(valid=True)
    if kind != "own":
        baseline = _answer(run, _ask(run, text))
        if kind == "metric" and not baseline.valid:
            # Preflight has run the metric, which may use variables that rewards cannot see.
            baseline = CheckResult(valid=True, code=text)
    _require_valid("baseline" if kind == "user" else "the environment's reference", baseline)
    rewards = [_answer(run, errand) for errand in asked]
    for slot, checked in enumerate(rewards):
        _require_valid(f"rewards.{slot}", checked)

    for slot, checked in enumerate(rewards):
        enter(run.store, run.job.id, "user", 0, slot, checked)
    entered = enter(run.store, run.job.id, "baseline", 0, 0, baseline)
    with run.edit() as (session, job):
        job.baseline_id, job.baseline_kind = entered.id, kind
        announce_job(session, job)


def admitting_submissions(run: Run) -> AbstractContextManager[None]:
    """While the block runs, rewards that users submit are validated and join the race."""
    submitted = select(Candidate).where(Candidate.job_id == run.job.id, unchecked())

    def admit() -> None:
        with run.store.read() as session:
            candidates = session.scalars(submitted.order_by(Candidate.created_at)).all()
        for candidate in candidates:
            try:
                checked = _answer(run, _ask(run, candidate.code))
            except errands.Abandoned:
                return
            except RewardsmithError as error:
                with run.edit() as (session, _):
                    row = session.get_one(Candidate, candidate.id)
                    row.status, row.error, row.fault = "failed", str(error), error.fault
                    announce(session, row)
            else:
                enter(run.store, run.job.id, "user", candidate.iteration, candidate.slot, checked)

    return every(0.5, admit)


def _baseline(run: Run) -> tuple[str, str]:
    """The baseline's kind and its source."""
    metric, description = Metric.model_validate(run.job.metric), run.env.description
    if run.spec.baseline is not None:
        return "user", run.spec.baseline
    if description is None:
        return "own", ""
    if description.reference and description.metric and _scores_alike(description.metric, metric):
        return "reference", description.reference
    return "metric", metric_as_reward(metric)


def _scores_alike(one: Metric, other: Metric) -> bool:
    """Spacing and `progress` do not change a score."""
    same_expression = "".join(one.expr.split()) == "".join(other.expr.split())
    return same_expression and (one.over, one.worst) == (other.over, other.worst)


def _ask(run: Run, text: str) -> str:
    request = CheckRequest(text=text, preflight=run.preflight)
    return errands.request(run.store, "check", request.model_dump(mode="json"), run.job.id)


def _answer(run: Run, errand: str) -> CheckResult:
    return CheckResult.model_validate(errands.wait(run.store, errand, run.should_stop))


def _require_valid(name: str, checked: CheckResult) -> None:
    for finding in checked.findings:
        if finding.level == "error":
            line = f", line {finding.line + checked.line_offset}" if finding.line else ""
            raise InputError(f"{name}{line}: {finding.message}")
