"""Steering a job: stopping and resuming it, feedback, edited rewards and manual replies."""

from typing import Annotated

from fastapi import APIRouter, Body, HTTPException, Response
from pydantic import Field
from sqlalchemy import func, select
from sqlalchemy.orm import Session

from rewardsmith.core.queue import wake
from rewardsmith.core.schemas.base import Code, Input, Words, parse
from rewardsmith.core.schemas.job import Budget, JobSpec
from rewardsmith.core.store import jobs
from rewardsmith.core.store.candidates import announce
from rewardsmith.core.store.events import emit
from rewardsmith.core.store.tables import ENDED, Call, Candidate, Feedback, Job
from rewardsmith.service import views
from rewardsmith.service.dependencies import StoreDep, find, locked_job, require_job
from rewardsmith.service.pages import Page, PagingDep

router = APIRouter(tags=["steering"])


class Resumption(Input):
    iterations: int = Field(0, ge=0, le=100)
    """Rounds to add."""
    budget: Budget = Budget()
    """New totals for the limits that it names. What was spent still counts."""


class FeedbackText(Input):
    text: Words


class EditedReward(Input):
    code: Code = Field(min_length=1)
    parent: Words | None = None
    """The id of the candidate that was edited."""


class ReplyText(Input):
    text: Code = Field(min_length=1)


@router.post("/jobs/{job_id}/cancel")
def cancel_job(job_id: str, store: StoreDep) -> views.JobDetail:
    """End the job with its best result so far. A job that has ended stays as it is."""
    with store.write() as session:
        job = locked_job(session, job_id)
        jobs.cancel(session, job)
        return views.job_detail(session, job)


@router.post("/jobs/{job_id}/resume", status_code=202)
def resume_job(
    job_id: str, store: StoreDep, more: Annotated[Resumption, Body(default_factory=Resumption)]
) -> views.JobDetail:
    """Go on with a job that has ended. Its winner is chosen and confirmed again."""
    with store.write() as session:
        job = locked_job(session, job_id)
        if job.status not in ENDED:
            raise HTTPException(409, f"job {job_id} is {job.status}; cancel it or let it end first")
        spec = job.spec | {
            "iterations": views.planned_rounds(job) + more.iterations,
            "budget": job.spec.get("budget", {}) | more.budget.model_dump(exclude_unset=True),
        }
        _require_work(job, parse(JobSpec, spec))
        job.spec = spec
        jobs.reopen(session, job)
        view = views.job_detail(session, job)
    wake(store.settings, "design", job_id)
    return view


@router.post("/jobs/{job_id}/feedback", status_code=201)
def give_feedback(job_id: str, body: FeedbackText, store: StoreDep) -> views.FeedbackView:
    """Words that stay in the prompts of every later round, after a resume too."""
    with store.write() as session:
        feedback = Feedback(job_id=locked_job(session, job_id).id, text=body.text)
        session.add(feedback)
        emit(session, job_id, "feedback", text=body.text)
    return views.FeedbackView.model_validate(feedback)


@router.post("/jobs/{job_id}/candidates", status_code=202)
def submit_candidate(
    job_id: str, body: EditedReward, store: StoreDep, response: Response
) -> views.CandidateView:
    """Enter a reward into the race. A job that has ended reopens for it, with no new round."""
    with store.write() as session:
        job = locked_job(session, job_id)
        if body.parent and find(session, Candidate, body.parent).job_id != job_id:
            raise HTTPException(404, f"job {job_id} has no candidate {body.parent!r}")
        if job.status in ENDED:
            if job.stop_reason == "time_budget":
                raise HTTPException(409, f"job {job_id} has spent its time; resume it with more")
            job.spec = job.spec | {"iterations": min(views.planned_rounds(job), job.iteration)}
            jobs.reopen(session, job)
        last_slot = select(func.max(Candidate.slot)).filter_by(job_id=job_id, origin="user")
        candidate = Candidate(
            job_id=job_id,
            origin="user",
            iteration=job.iteration,
            slot=max((session.scalar(last_slot) or 0) + 1, views.FIRST_SUBMITTED_SLOT),
            parents=[body.parent] if body.parent else [],
            code=body.code,
        )
        session.add(candidate)
        session.flush()
        announce(session, candidate)
        _stop_waiting(session, job)
    wake(store.settings, "design", job_id)
    response.headers["Location"] = f"/api/v1/candidates/{candidate.id}"
    return views.CandidateView.model_validate(candidate)


@router.get("/jobs/{job_id}/prompts")
def list_prompts(job_id: str, store: StoreDep, paging: PagingDep) -> Page[views.PromptView]:
    """The prompts of a `manual` job that wait for a reply, oldest first."""
    with store.read() as session:
        require_job(session, job_id)
        query = select(Call).where(Call.job_id == job_id, Call.status == "open")
        calls, cursor = paging.rows(session, Call, query)
    return Page(items=[views.PromptView.model_validate(call) for call in calls], next_cursor=cursor)


@router.post("/jobs/{job_id}/prompts/{prompt_id}/reply")
def reply_to_prompt(
    job_id: str, prompt_id: str, body: ReplyText, store: StoreDep
) -> views.CallView:
    """Answer an open prompt. Sending the same reply again changes nothing."""
    with store.write() as session:
        job, call = locked_job(session, job_id), find(session, Call, prompt_id)
        if call.job_id != job_id:
            raise HTTPException(404, f"job {job_id} has no prompt {prompt_id!r}")
        if call.status == "open":
            call.status, call.reply, call.ending = "answered", body.text, "complete"
            emit(session, job_id, "prompt", id=call.id)
            _stop_waiting(session, job)
        elif call.reply != body.text:
            raise HTTPException(409, f"prompt {prompt_id} is not open")
    wake(store.settings, "design", job_id)
    return views.CallView.model_validate(call)


def _require_work(job: Job, resumed: JobSpec) -> None:
    """Resuming discards the confirmation, so it must have something to do."""
    before = Budget.model_validate(job.spec.get("budget", {}))
    raised = {name for name, limit in resumed.budget if limit > getattr(before, name)}
    more_rounds = resumed.iterations > views.planned_rounds(job)
    if job.stop_reason == "completed" and not (more_rounds or "minutes" in raised):
        cause = "has done all its rounds; give more iterations"
    elif job.stop_reason == "time_budget" and "minutes" not in raised:
        cause = f"has spent its time; give a budget of over {before.minutes:g} minutes in total"
    elif job.stop_reason == "model_budget" and not raised & {"usd", "tokens"}:
        cause = (
            f"has spent its model budget; give one of over {before.usd:g} usd in total, "
            f"or over {before.tokens} tokens for a model with no known price"
        )
    else:
        return
    raise HTTPException(409, f"job {job.id} {cause}")


def _stop_waiting(session: Session, job: Job) -> None:
    if job.status == "waiting":
        job.status = "queued"
        jobs.announce_job(session, job)
