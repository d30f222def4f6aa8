"""The dashboard's pages. They only read: their forms act through the REST API."""

from collections.abc import Callable, Coroutine
from typing import Any, Literal, get_args

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.routing import APIRoute
from sqlalchemy import select
from sqlalchemy.orm import defer

from rewardsmith.core.errors import RewardsmithError
from rewardsmith.core.schemas.job import JobSpec, StyleName
from rewardsmith.core.store.tables import Call, Candidate, Event, Job
from rewardsmith.service import views
from rewardsmith.service.dashboard import charts
from rewardsmith.service.dashboard.rendering import page
from rewardsmith.service.dashboard.replays import playable_trial
from rewardsmith.service.dashboard.search import Search, standing
from rewardsmith.service.dependencies import CandidateDep, StoreDep, find
from rewardsmith.service.pages import PagingDep
from rewardsmith.service.routes import environments
from rewardsmith.service.routes.jobs import list_jobs

MOST_PROMPTS = 16
"""Of a manual job's open ones. The next appear as these are answered."""


class PageRoute(APIRoute):
    """Answers a wrong address with a page instead of a problem document."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        handler = super().get_route_handler()

        async def handle(request: Request) -> Response:
            try:
                return await handler(request)
            except HTTPException as error:
                return page("missing.html", error.status_code, cause=error.detail)

        return handle


router = APIRouter(route_class=PageRoute)


@router.get("/login")
def login(token: str | None = None) -> Response:
    """The right token never gets here: the middleware trades it for a cookie."""
    return page("login.html", refused=token is not None)


@router.get("/")
def jobs_page(store: StoreDep, paging: PagingDep) -> Response:
    jobs = list_jobs(store, paging)
    return page("jobs.html", jobs=jobs.items, older=jobs.next_cursor)


@router.get("/new")
def new_job_page(store: StoreDep, paging: PagingDep) -> Response:
    envs = environments.list_envs(store, paging).items
    return page("new.html", envs=envs, styles=get_args(StyleName), defaults=JobSpec(env="any"))


@router.get("/envs/{env_id}")
async def env_page(env_id: str, store: StoreDep, wait: bool = False) -> Response:
    """What the form for a new job shows beside it, once a simulator has measured it."""
    env = await run_in_threadpool(environments.read_env, env_id, store)
    preflight, error = None, None
    try:
        order = environments.PreflightOrder(env=env_id)
        preflight = await environments.preflight_env(order, store, 10 if wait else 0)
    except HTTPException:
        pass  # still being measured
    except RewardsmithError as failure:
        error = str(failure)
    return page("env.html", env=env, preflight=preflight, error=error)


@router.get("/jobs/{job_id}")
def job_page(job_id: str, store: StoreDep, round: int | None = None) -> Response:
    open_calls = select(Call).filter_by(job_id=job_id, status="open").order_by(Call.slot)
    with store.read() as session:
        job = find(session, Job, job_id)
        search = Search(session, job)
        shown = round if round in search.rounds else search.usual_round()
        last_event = session.get(Event, search.job.last_event_id)
        return page(
            "job.html",
            job=search.job,
            search=search,
            round=None if shown is None else search.round(shown),
            prompts=[] if job.ended_at else session.scalars(open_calls.limit(MOST_PROMPTS)).all(),
            notice=last_event.data["text"] if last_event and last_event.kind == "notice" else None,
            charts=charts,
        )


@router.get("/candidates/{candidate_id}")
def candidate_page(
    candidate: CandidateDep, store: StoreDep, view: Literal["code", "changes", "edit"] = "code"
) -> Response:
    with store.read() as session:
        return page(
            "candidate.html",
            job=views.job_detail(session, find(session, Job, candidate.job_id)),
            candidate=views.candidate_detail(session, candidate),
            parents=[find(session, Candidate, id) for id in candidate.parents],
            twin=candidate.duplicate_of and find(session, Candidate, candidate.duplicate_of),
            playable=playable_trial(session, candidate) is not None,
            view=view,
            charts=charts,
        )


@router.get("/candidates/{candidate_id}/compare")
def compare_page(candidate: CandidateDep, store: StoreDep, other: str = "") -> Response:
    """Without `other`, the rival is the candidate's parent, or else the best of the rest."""
    trained = (
        select(Candidate)
        .where(Candidate.job_id == candidate.job_id, Candidate.id != candidate.id)
        .where(Candidate.status.in_(("finished", "stopped")), Candidate.steps > 0)
        .options(defer(Candidate.code), defer(Candidate.rationale), defer(Candidate.findings))
    )
    with store.read() as session:
        rivals = sorted(session.scalars(trained), key=standing)
        wanted = [rival for rival in rivals if rival.id == other]
        parents = [rival for rival in rivals if rival.id in candidate.parents]
        pair = [candidate, *(wanted or parents or rivals)[:1]]
        return page(
            "compare.html",
            job=views.job_detail(session, find(session, Job, candidate.job_id)),
            pair=[views.candidate_detail(session, row) for row in pair],
            rivals=rivals,
            charts=charts,
        )
