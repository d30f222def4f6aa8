"""What the API, the dashboard and the report show of the stored rows."""

import time
from collections.abc import Sequence
from typing import Any, Literal, TypeVar

from pydantic import ConfigDict
from pydantic_core import from_json
from sqlalchemy import Row, Select, Text, case, cast, func, select
from sqlalchemy.orm import Bundle, Session, undefer

from rewardsmith.core.errors import Fault
from rewardsmith.core.schemas.analysis import Analysis
from rewardsmith.core.schemas.base import Record
from rewardsmith.core.schemas.check import Finding
from rewardsmith.core.schemas.heat import CurvePoint, Evaluation
from rewardsmith.core.schemas.job import JobSpec, Metric
from rewardsmith.core.schemas.preflight import Preflight
from rewardsmith.core.store.database import Store
from rewardsmith.core.store.tables import Call, Candidate, Event, Feedback, Job, Json, Trial, Worker

JobStatus = Literal["queued", "running", "waiting", "succeeded", "failed", "cancelled"]
CandidateStatus = Literal[
    "invalid", "duplicate", "queued", "training", "stopped", "finished", "failed"
]
Shown = TypeVar("Shown", bound="View")
FIRST_SUBMITTED_SLOT = 1000
"""A user's candidates below this slot are the job's own `rewards`."""


class View(Record):
    """Filled from the row's attributes of the same names. Times are Unix seconds."""

    model_config = ConfigDict(from_attributes=True)


class SeedScore(View):
    seed: int
    score: float


class Confirmed(View):
    """Policies trained from scratch on fresh seeds."""

    mean: float
    std: float | None
    seeds: list[SeedScore]


class Best(View):
    id: str
    origin: str
    code: str
    score: float | None
    confirmed: Confirmed | None


class Baseline(Best):
    kind: str | None
    """`user`, `reference`, `metric` (the metric used as a reward) or `own` (a class's own)."""


class Usage(View):
    seconds: float
    """Working time, confirmation included."""
    search_seconds: float | None
    """Until the winner was fixed."""
    env_steps: int
    input_tokens: int
    output_tokens: int
    usd: float


class JobView(View):
    id: str
    created_at: float
    ended_at: float | None
    env: str
    """The environment's name."""
    task: str
    model: str | None
    status: JobStatus
    phase: str | None
    """`preflight`, `design`, `race`, `confirm` or `export`."""
    iteration: int
    """The current round, from 1."""
    seconds_left: float | None
    cancel_requested: bool
    stop_reason: str | None
    error: str | None
    fault: Fault | None
    notes: list[str]
    """What to know when reading the result."""
    isolation: str | None
    """How the simulator that ran the rewards was confined."""
    best: Best | None
    baseline: Baseline | None
    verdict: Literal["better", "worse", "no clear difference"] | None
    usage: Usage


class FeedbackView(View):
    id: int
    created_at: float
    text: str


class JobDetail(JobView):
    spec: dict[str, Any]
    """The fields that were submitted. Resuming raises its `iterations` and `budget`."""
    iterations: int
    """The rounds that are planned."""
    metric: Metric | None
    metric_drafted: bool
    """The model wrote the metric."""
    preflight: Preflight | None
    feedback: list[FeedbackView]
    last_event_id: int
    """Follow the events from here to hear of every later change."""


class CandidateView(View):
    id: str
    job_id: str
    created_at: float
    origin: Literal["model", "user", "baseline"]
    iteration: int
    slot: int
    parents: list[str]
    status: CandidateStatus
    steps: int
    score: float | None
    """Evaluated once the candidate has finished. Until then, a training average."""
    progress: float | None
    confirmed: Confirmed | None
    duplicate_of: str | None
    error: str | None
    fault: Fault | None


class Curve(View):
    """One policy's training."""

    purpose: Literal["search", "confirm"]
    seed: int
    status: str
    steps: int
    points: list[CurvePoint]
    evaluation: Evaluation | None


class Message(View):
    role: str
    content: str


class PromptView(View):
    id: str
    created_at: float
    iteration: int
    slot: int
    """-1 for a prompt that serves the whole round."""
    role: str
    system: str
    messages: list[Message]


class CallView(PromptView):
    model: str
    status: str
    reply: str | None
    ending: str | None
    error: str | None
    input_tokens: int
    cached_tokens: int
    output_tokens: int
    usd: float


class CandidateDetail(CandidateView):
    code: str
    rationale: str
    scale: float
    findings: list[Finding]
    curves: list[Curve]
    analysis: Analysis | None
    transcript: list[CallView]
    """The calls that wrote this candidate, and those that served its whole round."""


class WorkerView(View):
    id: str
    host: str
    pid: int
    queue: str
    device: str | None
    isolation: str | None
    job_id: str | None
    seen_at: float


_SUMMARY_COLUMNS = {*JobView.model_fields, *Usage.model_fields} - {"env"}
_SUMMARY_COLUMNS |= {"best_id", "baseline_id", "baseline_kind"}


def live_workers(store: Store) -> list[WorkerView]:
    alive = select(Worker).where(Worker.seen_at > time.time() - store.settings.lease_seconds)
    with store.read() as session:
        rows = session.scalars(alive.order_by(Worker.queue, Worker.id))
        return [WorkerView.model_validate(row) for row in rows]


def select_jobs() -> Select[Any]:
    """What `job_views` needs: plain rows, and no more JSON to decode than a summary shows."""
    columns = [column for column in Job.__table__.c if column.name in _SUMMARY_COLUMNS]
    # A spec can hold megabytes of rewards, and only tells the model that is yet to be resolved.
    spec = case((Job.model.is_(None), Job.spec)).label("spec")
    return select(Bundle("job", *columns, spec, cast(Job.env, Text).label("env")))


def job_views(session: Session, rows: Sequence[Row[Any]]) -> list[JobView]:
    jobs = _as_dicts(rows)
    results = _results(session, jobs)
    return [
        JobView.model_validate(_summary(job, from_json(job["env"])["name"], results))
        for job in jobs
    ]


def job_detail(session: Session, job: Job) -> JobDetail:
    feedback = select(Feedback).where(Feedback.job_id == job.id).order_by(Feedback.id)
    last_event = select(func.max(Event.id)).where(Event.job_id == job.id)
    stored = {column.name: getattr(job, column.name) for column in Job.__table__.c}
    stored |= {
        "iterations": planned_rounds(job),
        "feedback": session.scalars(feedback).all(),
        "last_event_id": session.scalar(last_event) or 0,
    }
    return JobDetail.model_validate(_summary(stored, job.env["name"], _results(session, [stored])))


def planned_rounds(job: Job) -> int:
    return int(job.spec.get("iterations", JobSpec.model_fields["iterations"].default))


def select_candidates() -> Select[Any]:
    """What `candidate_views` needs: plain rows, without code or findings."""
    columns = [getattr(Candidate, name) for name in CandidateView.model_fields]
    return select(Bundle("candidate", *columns))


def candidate_views(rows: Sequence[Row[Any]]) -> list[CandidateView]:
    return [CandidateView.model_validate(candidate) for candidate in _as_dicts(rows)]


def candidate_detail(session: Session, candidate: Candidate) -> CandidateDetail:
    trials = session.scalars(
        select(Trial)
        .where(Trial.candidate_id == candidate.id)
        .options(undefer(Trial.curve), undefer(Trial.evaluation))
        .order_by(Trial.purpose.desc(), Trial.seed)
    )
    calls = (
        select(Call)
        .where(Call.job_id == candidate.job_id, Call.iteration == candidate.iteration)
        .where(Call.slot.in_([candidate.slot, -1]))
        .order_by(Call.created_at)
    )
    return _filled(
        CandidateDetail,
        candidate,
        curves=[_filled(Curve, trial, points=trial.curve) for trial in trials],
        analysis=session.scalar(select(Candidate.analysis).where(Candidate.id == candidate.id)),
        transcript=session.scalars(calls).all() if candidate.origin == "model" else [],
    )


def _filled(view: type[Shown], row: object, **computed: Any) -> Shown:
    stored = {name: getattr(row, name) for name in view.model_fields if name not in computed}
    return view.model_validate(stored | computed)


def _results(session: Session, jobs: Sequence[Json]) -> dict[str, Json]:
    """One query finds the best and the baseline of a whole page of jobs."""
    ids = {id for job in jobs for id in (job["best_id"], job["baseline_id"]) if id}
    columns = [getattr(Candidate, name) for name in Best.model_fields]
    rows = session.execute(select(*columns).where(Candidate.id.in_(ids))).all()
    return {result["id"]: result for result in _as_dicts(rows)}


def _as_dicts(rows: Sequence[Row[*tuple[Any, ...]]]) -> list[Json]:
    """Several times faster than each row's `_asdict`, or than validating from attributes."""
    names = rows[0]._fields if rows else ()
    return [dict(zip(names, row, strict=True)) for row in rows]


def _summary(job: Json, env_name: str, results: dict[str, Json]) -> Json:
    baseline = results.get(job["baseline_id"])
    return job | {
        "env": env_name,
        "model": job["model"] or job["spec"].get("model"),
        "best": results.get(job["best_id"]),
        "baseline": baseline and baseline | {"kind": job["baseline_kind"]},
        "usage": job,
    }
