"""The database's tables. Times are Unix seconds; JSON columns hold the named schema."""

import secrets
import time
from typing import Any, ClassVar

from sqlalchemy import (
    JSON,
    BigInteger,
    Double,
    ForeignKey,
    Index,
    MetaData,
    Text,
    UniqueConstraint,
)
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

Json = dict[str, Any]
ENDED = ("succeeded", "failed", "cancelled")
UNSETTLED = ("queued", "training", "paused")  # of a trial


def new_id() -> str:
    return secrets.token_hex(6)


class Table(DeclarativeBase):
    # Named constraints can be altered by later migrations, on SQLite too.
    metadata = MetaData(
        naming_convention={
            "ix": "ix_%(table_name)s_%(column_0_N_name)s",
            "uq": "uq_%(table_name)s_%(column_0_N_name)s",
            "fk": "fk_%(table_name)s_%(column_0_name)s",
            "pk": "pk_%(table_name)s",
        }
    )
    type_annotation_map: ClassVar[dict[Any, Any]] = {
        str: Text,
        float: Double,
        Json: JSON(none_as_null=True),
        list[Json]: JSON,
        list[str]: JSON,
    }


def _job_id() -> Mapped[str]:
    return mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"), index=True)


class Leased:
    """Work that one worker holds at a time. Its writes must carry the attempt it claimed."""

    attempt: Mapped[int] = mapped_column(default=0)
    lease_until: Mapped[float | None] = mapped_column(index=True)
    holder: Mapped[str | None]  # a worker's id
    losses: Mapped[int] = mapped_column(default=0)  # leases lost in a row


class Job(Leased, Table):
    __tablename__ = "jobs"

    id: Mapped[str] = mapped_column(primary_key=True, default=new_id)
    created_at: Mapped[float] = mapped_column(default=time.time, index=True)
    ended_at: Mapped[float | None]
    idempotency_key: Mapped[str | None] = mapped_column(unique=True)
    spec: Mapped[Json]  # JobSpec; resuming raises its iterations and budget
    env: Mapped[Json]  # ResolvedEnv
    task: Mapped[str]
    model: Mapped[str | None]  # as resolved by the design worker

    # queued, running, waiting, succeeded, failed or cancelled
    status: Mapped[str] = mapped_column(default="queued", index=True)
    phase: Mapped[str | None]  # preflight, design, race, confirm or export
    iteration: Mapped[int] = mapped_column(default=0)  # the current round, from 1
    rounds_done: Mapped[int] = mapped_column(default=0)
    designing: Mapped[bool] = mapped_column(default=False)  # more candidates may enter this round
    cancel_requested: Mapped[bool] = mapped_column(default=False)
    resumes: Mapped[int] = mapped_column(default=0)
    # completed, time_budget, model_budget, out_of_replies, round_failed, cancelled or error
    stop_reason: Mapped[str | None]
    error: Mapped[str | None]
    fault: Mapped[str | None]
    notes: Mapped[list[str]] = mapped_column(default=list)  # to be read with the result
    isolation: Mapped[str | None]
    served_at: Mapped[float] = mapped_column(default=0.0)  # by a simulator

    metric: Mapped[Json | None]  # Metric, frozen at the start
    metric_drafted: Mapped[bool] = mapped_column(default=False)
    preflight: Mapped[Json | None]  # Preflight
    best_id: Mapped[str | None]
    baseline_id: Mapped[str | None]
    baseline_kind: Mapped[str | None]  # user, reference, metric or own
    verdict: Mapped[str | None]

    seconds: Mapped[float] = mapped_column(default=0.0)
    search_seconds: Mapped[float | None]
    seconds_left: Mapped[float | None]
    env_steps: Mapped[int] = mapped_column(BigInteger, default=0)
    input_tokens: Mapped[int] = mapped_column(BigInteger, default=0)
    output_tokens: Mapped[int] = mapped_column(BigInteger, default=0)
    usd: Mapped[float] = mapped_column(default=0.0)


class Candidate(Table):
    __tablename__ = "candidates"
    __table_args__ = (
        UniqueConstraint("job_id", "origin", "iteration", "slot"),
        # Given the status alone, SQLite would walk every job's rows to find one job's.
        Index(None, "status", "job_id"),
    )

    id: Mapped[str] = mapped_column(primary_key=True, default=new_id)
    job_id: Mapped[str] = _job_id()
    created_at: Mapped[float] = mapped_column(default=time.time)
    origin: Mapped[str]  # model, user or baseline
    iteration: Mapped[int]  # 0 for the job's `rewards` and the baseline
    slot: Mapped[int]
    parents: Mapped[list[str]] = mapped_column(default=list)
    rationale: Mapped[str] = mapped_column(default="")
    code: Mapped[str]  # empty for an existing class's own reward

    # invalid, duplicate, queued, training, stopped, finished or failed.
    # A queued candidate without a trial has yet to be validated.
    status: Mapped[str] = mapped_column(default="queued")
    findings: Mapped[list[Json]] = mapped_column(default=list)  # Finding
    scale: Mapped[float] = mapped_column(default=1.0)
    fingerprint: Mapped[str | None]
    duplicate_of: Mapped[str | None]
    error: Mapped[str | None]
    fault: Mapped[str | None]

    steps: Mapped[int] = mapped_column(BigInteger, default=0)
    score: Mapped[float | None]  # evaluated once finished; before that, a training average
    progress: Mapped[float | None]
    analysis: Mapped[Json | None] = mapped_column(deferred=True)  # Analysis
    confirmed: Mapped[Json | None]  # {mean, std, seeds: [{seed, score}]}


class Trial(Leased, Table):
    """One policy being trained on one candidate."""

    __tablename__ = "trials"
    __table_args__ = (UniqueConstraint("candidate_id", "purpose", "seed"),)

    id: Mapped[str] = mapped_column(primary_key=True, default=new_id)
    job_id: Mapped[str] = _job_id()
    candidate_id: Mapped[str] = mapped_column(ForeignKey("candidates.id", ondelete="CASCADE"))
    purpose: Mapped[str]  # search or confirm
    seed: Mapped[int] = mapped_column(BigInteger)

    # queued, training, paused (at a rung, until the race decides), stopped, finished or failed
    status: Mapped[str] = mapped_column(default="queued", index=True)
    halted_as: Mapped[str | None]  # if the job's end stopped it: its status should the job resume
    steps: Mapped[int] = mapped_column(BigInteger, default=0)
    rungs: Mapped[list[Json]] = mapped_column(default=list)  # {steps, score, progress}
    curve: Mapped[list[Json]] = mapped_column(default=list, deferred=True)  # CurvePoint
    evaluation: Mapped[Json | None] = mapped_column(deferred=True)  # Evaluation
    checkpoint: Mapped[str | None]  # an artifact key
    physics_resets: Mapped[int] = mapped_column(default=0)
    error: Mapped[str | None]
    fault: Mapped[str | None]


class Call(Table):
    """One prompt and its reply, stored before the reply is used."""

    __tablename__ = "calls"
    __table_args__ = (UniqueConstraint("job_id", "iteration", "slot", "role"),)

    id: Mapped[str] = mapped_column(primary_key=True, default=new_id)
    job_id: Mapped[str] = _job_id()
    created_at: Mapped[float] = mapped_column(default=time.time)
    iteration: Mapped[int]
    slot: Mapped[int]  # -1 for a call that serves the whole round
    role: Mapped[str]  # such as designer, critic-1 or repair-2
    model: Mapped[str]
    system: Mapped[str]
    messages: Mapped[list[Json]]  # {role, content}
    status: Mapped[str]  # sent, open (waits for a manual reply), answered or failed
    reply: Mapped[str | None]
    ending: Mapped[str | None]  # complete, truncated or refused
    error: Mapped[str | None]
    input_tokens: Mapped[int] = mapped_column(default=0)
    cached_tokens: Mapped[int] = mapped_column(default=0)
    output_tokens: Mapped[int] = mapped_column(default=0)
    usd: Mapped[float] = mapped_column(default=0.0)


class Feedback(Table):
    __tablename__ = "feedback"

    id: Mapped[int] = mapped_column(primary_key=True)
    job_id: Mapped[str] = _job_id()
    created_at: Mapped[float] = mapped_column(default=time.time)
    text: Mapped[str]


class Event(Table):
    __tablename__ = "events"
    __table_args__ = (Index(None, "job_id", "id"), {"sqlite_autoincrement": True})

    id: Mapped[int] = mapped_column(primary_key=True)
    job_id: Mapped[str] = mapped_column(ForeignKey("jobs.id", ondelete="CASCADE"))
    created_at: Mapped[float] = mapped_column(default=time.time)
    kind: Mapped[str]
    data: Mapped[Json]


class Errand(Leased, Table):
    """A short piece of work for another queue's worker, such as a check or a preflight."""

    __tablename__ = "errands"

    id: Mapped[str] = mapped_column(primary_key=True)  # a hash of kind and request
    created_at: Mapped[float] = mapped_column(default=time.time)
    asked_at: Mapped[float] = mapped_column(default=time.time)  # most recently
    job_id: Mapped[str | None] = mapped_column(index=True)  # the job that hears its notices
    kind: Mapped[str]
    request: Mapped[Json] = mapped_column(deferred=True)
    status: Mapped[str] = mapped_column(index=True)  # queued, running, done or failed
    result: Mapped[Json | None]
    error: Mapped[str | None]
    fault: Mapped[str | None]


class Upload(Table):
    """An environment that a user uploaded."""

    __tablename__ = "uploads"

    id: Mapped[str] = mapped_column(primary_key=True)
    created_at: Mapped[float] = mapped_column(default=time.time)
    env: Mapped[Json]  # ResolvedEnv


class Worker(Table):
    __tablename__ = "workers"

    id: Mapped[str] = mapped_column(primary_key=True)
    host: Mapped[str]
    pid: Mapped[int]
    queue: Mapped[str]
    device: Mapped[str | None]
    isolation: Mapped[str | None]
    job_id: Mapped[str | None]
    seen_at: Mapped[float] = mapped_column(default=time.time)
