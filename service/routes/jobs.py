"""Submitting, reading and deleting jobs."""

import hashlib
import json
from typing import Annotated

from fastapi import APIRouter, Header, HTTPException, Response
from sqlalchemy import delete, select
from sqlalchemy.exc import IntegrityError

from rewardsmith.core.model_names import check_model_name
from rewardsmith.core.queue import wake
from rewardsmith.core.schemas.job import JobSpec
from rewardsmith.core.store.database import Store
from rewardsmith.core.store.jobs import announce_job
from rewardsmith.core.store.tables import Candidate, Errand, Job, Json, new_id
from rewardsmith.service import views
from rewardsmith.service.dependencies import StoreDep, find, locked_job, require_job
from rewardsmith.service.pages import Page, PagingDep
from rewardsmith.service.problems import InvalidField, blaming
from rewardsmith.service.routes.environments import resolve_field

router = APIRouter(tags=["jobs"])


@router.post("/jobs", status_code=202)
def submit_job(
    spec: JobSpec,
    store: StoreDep,
    response: Response,
    idempotency_key: Annotated[str | None, Header(min_length=1, max_length=255)] = None,
) -> views.JobDetail:
    """Queue a job. Repeating a request with its `Idempotency-Key` gives the same job."""
    job = _new_job(spec, store)
    job.idempotency_key = idempotency_key
    job.id = store.settings.only_job or _job_id(idempotency_key, spec)
    try:
        with store.write() as session:
            session.add(job)
            session.flush()
            announce_job(session, job)
    except IntegrityError:
        _require_same_request(store, job)
    else:
        wake(store.settings, "design", job.id)
    response.headers["Location"] = f"/api/v1/jobs/{job.id}"
    return read_job(job.id, store)


@router.get("/jobs")
def list_jobs(
    store: StoreDep, paging: PagingDep, status: views.JobStatus | None = None
) -> Page[views.JobView]:
    """Newest first."""
    query = views.select_jobs()
    if status:
        query = query.where(Job.status == status)
    with store.read() as session:
        jobs, cursor = paging.rows(session, Job, query, newest_first=True)
        return Page[views.JobView](items=views.job_views(session, jobs), next_cursor=cursor)


@router.get("/jobs/{job_id}")
def read_job(job_id: str, store: StoreDep) -> views.JobDetail:
    with store.read() as session:
        return views.job_detail(session, find(session, Job, job_id))


@router.delete("/jobs/{job_id}", status_code=204)
def delete_job(job_id: str, store: StoreDep) -> None:
    """Remove a job with all its records and files. Cancel a running one first."""
    with store.write() as session:
        job = locked_job(session, job_id)
        if job.status == "running":
            raise HTTPException(409, f"job {job_id} is running; cancel it first")
        # Another job may be waiting for the same preflight or check. Those expire by themselves.
        own = Errand.kind.not_in(["preflight", "check"])
        session.execute(delete(Errand).where(Errand.job_id == job_id, own))
        session.delete(job)
    store.artifacts.delete(f"jobs/{job_id}")


@router.get("/jobs/{job_id}/candidates")
def list_candidates(job_id: str, store: StoreDep, paging: PagingDep) -> Page[views.CandidateView]:
    """Oldest first. The baseline is among them, with `origin: baseline`."""
    query = views.select_candidates().where(Candidate.job_id == job_id)
    with store.read() as session:
        require_job(session, job_id)
        rows, cursor = paging.rows(session, Candidate, query)
    return Page[views.CandidateView](items=views.candidate_views(rows), next_cursor=cursor)


@router.get("/candidates/{candidate_id}")
def read_candidate(candidate_id: str, store: StoreDep) -> views.CandidateDetail:
    with store.read() as session:
        return views.candidate_detail(session, find(session, Candidate, candidate_id))


def _new_job(spec: JobSpec, store: Store) -> Job:
    env = resolve_field(spec.env, store)
    fields = _given(spec)
    if spec.model:
        with blaming("model"):
            fields["model"] = check_model_name(spec.model, store.settings)
    task = spec.task or (env.description and env.description.task)
    if not task and not (spec.metric or (env.description and env.description.metric)):
        raise InvalidField("task", f"{env.name} has no task of its own; give a task or a metric")
    return Job(
        spec=fields,
        env=env.model_dump(mode="json", exclude_unset=True),
        task=task or "Score as high as possible on the metric.",
    )


def _given(spec: JobSpec) -> Json:
    return spec.model_dump(mode="json", exclude_unset=True)


def _job_id(key: str | None, spec: JobSpec) -> str:
    """With a key, the id is a hash of the request: resuming changes a job's spec, never its id."""
    if key is None:
        return new_id()
    request = json.dumps([key, _given(spec)], sort_keys=True)
    return hashlib.sha256(request.encode()).hexdigest()[: len(new_id())]


def _require_same_request(store: Store, job: Job) -> None:
    if store.settings.only_job:
        raise HTTPException(409, "this server runs one job; start `rewardsmith serve` for more")
    with store.read() as session:
        earlier = session.scalar(select(Job.id).where(Job.idempotency_key == job.idempotency_key))
    if earlier != job.id:
        raise InvalidField("Idempotency-Key", f"job {earlier} has this key and a different body")
