"""A round's brief, from the stored candidates, curves, findings and analyses."""

from sqlalchemy import select
from sqlalchemy.orm import Session, undefer

from rewardsmith.core.schemas.environment import ResolvedEnv
from rewardsmith.core.schemas.heat import CurvePoint
from rewardsmith.core.schemas.job import JobSpec
from rewardsmith.core.schemas.preflight import Preflight
from rewardsmith.core.store.database import Store
from rewardsmith.core.store.leases import LeaseLost
from rewardsmith.core.store.tables import Candidate, Feedback, Job, Trial
from rewardsmith.prompts.brief import Attempt, Brief
from rewardsmith.workers.search.examples import similar_examples

_WITH_CURVES = 2
"""Only this many of the best attempts become parents, so only their curves are loaded."""


def job_row(store: Store, job_id: str) -> Job:
    with store.read() as session:
        job = session.get(Job, job_id)
    if job is None:
        raise LeaseLost
    return job


def feedback_of(store: Store, job_id: str) -> list[str]:
    with store.read() as session:
        texts = select(Feedback.text).where(Feedback.job_id == job_id).order_by(Feedback.id)
        return list(session.scalars(texts))


def opening_brief(job: Job, preflight: Preflight) -> Brief:
    """What is known before any candidate exists."""
    env, spec = ResolvedEnv.model_validate(job.env), JobSpec.model_validate(job.spec)
    return Brief(
        task=job.task,
        about=env.definition.about,
        description=env.description and env.description.model_copy(update={"reference": None}),
        preflight=preflight,
        iteration=0,
        slots=spec.candidates,
        race=spec.race,
    )


def round_brief(store: Store, job: Job, iteration: int) -> Brief:
    """Frozen at the round's start, so that a round entered again has the same parents."""
    key = f"jobs/{job.id}/briefs/{iteration}.json"
    if not store.artifacts.exists(key):
        with store.read() as session:
            brief = _gather(session, job, iteration)
        store.artifacts.write(key, brief.model_dump_json().encode())
    return Brief.model_validate_json(store.artifacts.read(key))


def _gather(session: Session, job: Job, iteration: int) -> Brief:
    spec = JobSpec.model_validate(job.spec)
    candidates = session.scalars(
        select(Candidate)
        .where(Candidate.job_id == job.id)
        .options(undefer(Candidate.analysis))
        .order_by(Candidate.iteration, Candidate.origin, Candidate.slot)
    ).all()
    baseline = next((c for c in candidates if c.origin == "baseline"), None)

    brief = opening_brief(job, Preflight.model_validate(job.preflight))
    brief.iteration = iteration
    if baseline:
        brief.baseline_score = baseline.confirmed["mean"] if baseline.confirmed else None
        brief.baseline_code = baseline.code if spec.show_baseline else None
    brief.attempts = [_attempt(c) for c in candidates if _tells_of_its_reward(c)]
    for attempt in brief.ranked[:_WITH_CURVES]:
        search = Trial.candidate_id == attempt.id, Trial.purpose == "search"
        curve = session.scalar(select(Trial.curve).where(*search)) or []
        attempt.curve = [CurvePoint.model_validate(point) for point in curve]
    if spec.style == "text2reward":
        brief.examples = similar_examples(session, job, brief, baseline)
    return brief


def _tells_of_its_reward(candidate: Candidate) -> bool:
    """A crash of the physics or of a worker says nothing about a reward."""
    if candidate.origin == "baseline":
        return False
    if candidate.status == "failed":
        return candidate.fault == "reward"
    return candidate.status in ("finished", "stopped", "invalid", "duplicate")


def _attempt(candidate: Candidate) -> Attempt:
    origin = "user-" if candidate.origin == "user" else ""
    copied = Attempt.model_fields.keys() - {"label", "curve"}
    fields = {name: getattr(candidate, name) for name in copied}
    return Attempt(label=f"{origin}{candidate.iteration}.{candidate.slot + 1}", **fields)
