"""Waiting for a round's race, and judging whether the round gave anything."""

import time
from collections import Counter
from collections.abc import Sequence

from sqlalchemy import exists, select
from sqlalchemy.orm import Session

from rewardsmith.core.queue import wake
from rewardsmith.core.store.candidates import unchecked
from rewardsmith.core.store.errands import Abandoned
from rewardsmith.core.store.tables import UNSETTLED, Candidate, Trial
from rewardsmith.workers.search.endings import Ending
from rewardsmith.workers.search.race import advance
from rewardsmith.workers.search.run import Run


def run_race(run: Run) -> None:
    """Close the field and wait until every candidate has finished, stopped or failed."""
    job_id = run.job.id
    statuses = select(Trial.status).where(Trial.job_id == job_id, Trial.status.in_(UNSETTLED))
    submitted = select(exists().where(Candidate.job_id == job_id, unchecked()))

    def at_rest(session: Session) -> bool:
        # In this order: a submission turns into a trial, and must not slip between the reads.
        return not session.scalar(submitted) and {*session.scalars(statuses)} <= {"paused"}

    run.begin("race")
    while True:
        with run.edit() as (session, _):
            advance(session, job_id)
            submissions, unsettled = session.scalar(submitted), session.scalars(statuses).all()
        if not submissions and not unsettled:
            return
        if run.should_stop():
            raise Abandoned
        for _ in range(min(unsettled.count("queued"), run.clock.simulators)):
            wake(run.store.settings, "simulate", job_id)
        time.sleep(0.05)
        run.wait_until(at_rest)


def close_round(run: Run, iteration: int) -> Ending | None:
    """Count the round as done. If every one of its candidates failed, the search ends."""
    with run.edit() as (session, job):
        job.rounds_done, job.losses = iteration, 0
        designed = select(Candidate).filter_by(job_id=job.id, origin="model", iteration=iteration)
        candidates = session.scalars(designed.order_by(Candidate.slot)).all()
    if candidates and all(c.status in ("invalid", "failed") for c in candidates):
        cause = commonest_failure(candidates)
        return Ending("round_failed", f"every candidate of round {iteration} failed: {cause}")
    return None


def commonest_failure(candidates: Sequence[Candidate]) -> str:
    """One line on why these candidates failed."""
    causes = Counter(
        candidate.error
        or next((f["message"] for f in candidate.findings if f["level"] == "error"), "no reward")
        for candidate in candidates
    )
    cause, count = causes.most_common(1)[0]
    share = f" ({count} of {len(candidates)})" if count < len(candidates) else ""
    return " ".join(cause.split())[:400] + share
