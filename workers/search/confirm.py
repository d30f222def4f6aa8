"""Fixing the winner, then training it and the baseline from scratch on the same fresh seeds."""

import random
from contextlib import suppress
from statistics import fmean, stdev

from sqlalchemy import exists, select
from sqlalchemy.orm import Session, undefer

from rewardsmith.core.errors import RewardsmithError
from rewardsmith.core.queue import wake
from rewardsmith.core.store.candidates import announce, leader
from rewardsmith.core.store.errands import Abandoned
from rewardsmith.core.store.jobs import announce_job, halt_trials
from rewardsmith.core.store.tables import UNSETTLED, Candidate, Job, Json, Trial
from rewardsmith.workers.search.endings import Ending
from rewardsmith.workers.search.rounds import commonest_failure
from rewardsmith.workers.search.run import Run, add_note
from rewardsmith.workers.search.verdict import clearly_above, verdict


def fresh_seeds(job_seed: int, resumes: int, count: int) -> list[int]:
    """Seeds that neither the search nor an earlier confirmation has used."""
    drawn = random.Random(f"confirm {job_seed}").sample(range(2**31), (resumes + 1) * count + 1)
    return [seed for seed in drawn if seed != job_seed][resumes * count :][:count]


def fix_winner(run: Run, ending: Ending) -> None:
    """End the search and queue the confirmation. Raises if there is nothing to confirm."""
    with run.edit() as (session, job):
        halt_trials(session, job)
        best = leader(session, job.id)
        job.stop_reason = ending.reason
        failure = None if best else _why_no_winner(session, job, ending)
        if failure is None:
            job.best_id, job.search_seconds = best.id if best else None, job.seconds
            if ending.error:
                job.error, job.fault = ending.cause, ending.error.fault
            elif ending.cause:
                add_note(session, job, f"The search ended early: {ending.cause}.")
            for seed in fresh_seeds(run.spec.seed, job.resumes, run.spec.confirm.seeds):
                session.add_all(
                    Trial(job_id=job.id, candidate_id=id, purpose="confirm", seed=seed)
                    for id in (job.best_id, job.baseline_id)
                    if id
                )
            announce_job(session, job)
    if failure:
        raise failure


def confirm(run: Run) -> None:
    """Wait for the confirmation's trials, and give the verdict on them."""
    job_id = run.job.id
    unsettled = select(exists().where(Trial.job_id == job_id, Trial.status.in_(UNSETTLED)))
    if run.spec.confirm.seeds:
        run.begin("confirm")
        for _ in range(run.clock.simulators):
            wake(run.store.settings, "simulate", job_id)
        with suppress(Abandoned):
            run.wait_until(lambda session: not session.scalar(unsettled))

    with run.edit() as (session, job):
        halt_trials(session, job)
        baseline = session.get_one(Candidate, job.baseline_id)
        best = session.get_one(Candidate, job.best_id) if job.best_id else None
        winning = _settle(session, job, best, "The winner") if best else []
        to_beat = _settle(session, job, baseline, "The baseline")
    outcome = verdict(winning, to_beat)  # outside the transaction: it imports SciPy
    with run.edit() as (session, job):
        job.verdict = outcome
        score = fmean(winning) if winning else best.score if best else None
        if note := _learning_note(run, score, fmean(to_beat) if to_beat else None):
            add_note(session, job, note)
        announce_job(session, job)
    if best is None and baseline.status == "failed":
        raise RewardsmithError(f"the baseline failed: {baseline.error}")


def _why_no_winner(session: Session, job: Job, ending: Ending) -> RewardsmithError | None:
    """None for a job that only measures its baseline."""
    if ending.reason == "time_budget":
        return RewardsmithError(
            f"{ending.cause} before any candidate finished; resume the job with a larger one"
        )
    raced = select(Candidate).where(Candidate.job_id == job.id, Candidate.origin != "baseline")
    candidates = session.scalars(raced).all()
    if ending.error or ending.reason == "round_failed":
        return ending.error or RewardsmithError(ending.cause)
    if candidates:
        failed = [c for c in candidates if c.status != "duplicate"]
        return RewardsmithError(f"every candidate failed: {commonest_failure(failed)}")
    return RewardsmithError(f"no reward was designed: {ending.cause}") if ending.cause else None


def _settle(session: Session, job: Job, candidate: Candidate, name: str) -> list[float]:
    """Store a candidate's confirmation and return its scores. Leaving out a seed would bias
    them, so one that did not finish leaves the candidate unconfirmed."""
    its_trials = select(Trial).filter_by(candidate_id=candidate.id, purpose="confirm")
    trials = session.scalars(
        its_trials.order_by(Trial.seed).options(undefer(Trial.evaluation))
    ).all()
    failed = next((trial for trial in trials if trial.status == "failed"), None)
    seeds = [
        {"seed": trial.seed, "score": trial.evaluation["score"]}
        for trial in trials
        if trial.status == "finished" and trial.evaluation
    ]
    scores = [seed["score"] for seed in seeds] if len(seeds) == len(trials) else []
    if scores:
        candidate.confirmed = _summary(scores) | {"seeds": seeds}
    elif failed:
        add_note(
            session, job, f"{name} is not confirmed: seed {failed.seed} failed: {failed.error}"
        )
    elif trials:
        job.stop_reason = "time_budget"
        add_note(session, job, f"{name} is not confirmed: the time budget ran out.")

    if candidate.origin == "baseline":
        candidate.status = "finished" if scores else "failed" if failed else "stopped"
        candidate.steps = max((trial.steps for trial in trials), default=0)
        candidate.score = fmean(scores) if scores else None
        if failed:
            candidate.error, candidate.fault = failed.error, failed.fault
    announce(session, candidate)
    return scores


def _summary(scores: list[float]) -> Json:
    return {"mean": fmean(scores), "std": stdev(scores) if len(scores) > 1 else None}


def _learning_note(run: Run, winner: float | None, baseline: float | None) -> str | None:
    measured = run.preflight
    idle = max(measured.zero_score or 0.0, measured.random_score or 0.0)
    learned = [clearly_above(score, idle) for score in (winner, baseline) if score is not None]
    if not learned or learned[0]:
        return None
    if any(learned):
        return (
            f"No candidate learned: none beats zero or random actions ({idle:.3g}), though the "
            "baseline does. Try more rounds, a stronger model, or show_baseline: true."
        )
    return (
        f"Nothing learned: no policy beats zero or random actions ({idle:.3g}). Try more "
        "training.steps, a metric with a dense `progress`, an easier task, or a stronger model."
    )
