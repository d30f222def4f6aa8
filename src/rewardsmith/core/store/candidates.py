"""Entering a checked reward into a job's race, and finding the best one."""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, and_, exists, select
from sqlalchemy.orm import Session

from rewardsmith.core.queue import wake
from rewardsmith.core.schemas.check import CheckResult
from rewardsmith.core.store.database import Store
from rewardsmith.core.store.events import emit, lock_job
from rewardsmith.core.store.leases import LeaseLost
from rewardsmith.core.store.tables import ENDED, Candidate, Trial


def enter(
    store: Store,
    job_id: str,
    origin: str,
    iteration: int,
    slot: int,
    checked: CheckResult,
    rationale: str = "",
    parents: Sequence[str] = (),
) -> Candidate:
    """Store a candidate and, unless it is invalid or a duplicate, queue its training.

    A slot that was entered before is returned as it is. The baseline does not race.
    """
    place = {"job_id": job_id, "origin": origin, "iteration": iteration, "slot": slot}
    with store.write() as session:
        job = lock_job(session, job_id)
        if job is None or job.status in ENDED:
            raise LeaseLost
        candidate = session.scalar(select(Candidate).filter_by(**place))
        if candidate is None:
            candidate = Candidate(**place, code="", rationale=rationale, parents=list(parents))
            session.add(candidate)
        elif not session.scalar(select(exists().where(Candidate.id == candidate.id, unchecked()))):
            return candidate

        twin = _twin(session, job_id, checked) if origin != "baseline" else None
        candidate.code = checked.code or candidate.code
        candidate.findings = [finding.model_dump() for finding in checked.findings]
        candidate.scale, candidate.fingerprint = checked.scale, checked.fingerprint
        candidate.duplicate_of = twin
        candidate.status = "invalid" if not checked.valid else "duplicate" if twin else "queued"
        session.flush()
        races = candidate.status == "queued" and origin != "baseline"
        if races:
            # One seed for all: every candidate gets the same first policy and the same starts.
            seed = job.spec.get("seed", 0)
            session.add(
                Trial(job_id=job_id, candidate_id=candidate.id, purpose="search", seed=seed)
            )
        announce(session, candidate)
    if races:
        wake(store.settings, "simulate", job_id)
    return candidate


def announce(session: Session, candidate: Candidate) -> None:
    """Emit the event that says how a candidate stands."""
    fields = ("id", "iteration", "status", "steps", "score")
    emit(session, candidate.job_id, "candidate", **{f: getattr(candidate, f) for f in fields})


def unchecked() -> ColumnElement[bool]:
    """The condition for a reward that a user submitted and the validator has yet to see."""
    has_trial = exists().where(Trial.candidate_id == Candidate.id).correlate(Candidate)
    return and_(Candidate.origin == "user", Candidate.status == "queued", ~has_trial)


def leader(session: Session, job_id: str) -> Candidate | None:
    """The best finished candidate. `progress` breaks a tie, and then the incumbent stays."""
    return session.scalar(
        select(Candidate)
        .where(
            Candidate.job_id == job_id,
            Candidate.origin != "baseline",
            Candidate.status == "finished",
        )
        .order_by(
            Candidate.score.desc(),
            Candidate.progress.desc().nulls_last(),
            Candidate.iteration,
            Candidate.origin,
            Candidate.slot,
        )
        .limit(1)
    )


def _twin(session: Session, job_id: str, checked: CheckResult) -> str | None:
    """An earlier candidate that behaves alike and whose training says something about both."""
    if not checked.valid or not checked.fingerprint:
        return None
    return session.scalar(
        select(Candidate.id)
        .join(Trial, Trial.candidate_id == Candidate.id)
        .where(
            Candidate.job_id == job_id,
            Candidate.fingerprint == checked.fingerprint,
            Trial.purpose == "search",
            Trial.fault.is_distinct_from("infrastructure"),
        )
        .limit(1)
    )
