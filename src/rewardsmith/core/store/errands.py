"""Errands: short work for another queue's worker, remembered by what was asked."""

import hashlib
import json
import logging
import time
from collections.abc import Callable
from contextlib import suppress
from typing import cast

from sqlalchemy import ColumnElement, func, select
from sqlalchemy.exc import IntegrityError, OperationalError
from sqlalchemy.orm import undefer

from rewardsmith import __version__
from rewardsmith.core.errors import ERRORS, Fault, InputError, RewardsmithError
from rewardsmith.core.logs import redact
from rewardsmith.core.queue import Queue, wake
from rewardsmith.core.schemas.preflight import PreflightRequest
from rewardsmith.core.store import leases
from rewardsmith.core.store.database import Store
from rewardsmith.core.store.tables import Call, Candidate, Errand, Job, Json

QUEUE_OF: dict[str, Queue] = {
    "check": "check",
    "export": "design",
    "preflight": "simulate",
    "replay": "simulate",
    "policy": "simulate",
}

log = logging.getLogger(__name__)


class Abandoned(Exception):
    """The caller's `should_stop` ended the wait. The errand itself goes on."""


def request(store: Store, kind: str, payload: Json, job_id: str | None = None) -> str:
    """Ask for an errand and return its id. Asking again repeats it only if it failed."""
    content = json.dumps([__version__, kind, payload], sort_keys=True)
    id = hashlib.sha256(content.encode()).hexdigest()[:32]
    # An IntegrityError means that somebody asked for the same at the same moment.
    with suppress(IntegrityError), store.write() as session:
        errand = session.get(Errand, id, with_for_update=True)
        if errand is None:
            session.add(Errand(id=id, kind=kind, request=payload, job_id=job_id, status="queued"))
        else:
            errand.asked_at = time.time()
            if errand.status == "done":
                return id
            errand.job_id = job_id
            if errand.status == "failed":
                errand.status, errand.error, errand.fault = "queued", None, None
    wake(store.settings, QUEUE_OF[kind], id)
    return id


def outcome(store: Store, id: str) -> Json | None:
    """The errand's result, or None while it is under way. Raises the error that it ended with."""
    with store.read() as session:
        errand = session.get(Errand, id)
    if errand is None:
        raise RewardsmithError("the errand has expired; ask again")
    if errand.status == "failed":
        raise ERRORS[cast(Fault, errand.fault)](errand.error)
    return errand.result


def wait(store: Store, id: str, should_stop: Callable[[], bool] | None = None) -> Json:
    """Block until the errand ends. Raises its error, or `Abandoned`."""
    started = time.monotonic()
    while (result := outcome(store, id)) is None:
        if should_stop and should_stop():
            raise Abandoned
        time.sleep(0.02 if time.monotonic() - started < 1 else 0.1)
    return result


def run(
    store: Store,
    kind: str,
    payload: Json,
    job_id: str | None = None,
    should_stop: Callable[[], bool] | None = None,
) -> Json:
    """Request an errand and wait for its result."""
    return wait(store, request(store, kind, payload, job_id), should_stop)


def preflight_errand(store: Store, asked: PreflightRequest, job_id: str | None = None) -> str:
    """Ask for a preflight. The result is a `Preflight`."""
    # The device is part of the question, so that an answer from another one is not reused.
    payload = asked.model_dump(mode="json", exclude_unset=True) | {"on": store.settings.device}
    return request(store, "preflight", payload, job_id)


def export_errand(store: Store, job_id: str, candidate_id: str) -> str:
    """Ask for a candidate's export, as the job stands now.

    The result is `{"folder": <artifact folder>, "files": [<name inside it>, ...]}`.
    """
    with store.read() as session:
        job, candidate = session.get(Job, job_id), session.get(Candidate, candidate_id)
        answered = session.scalar(
            select(func.count()).where(Call.job_id == job_id, Call.status == "answered")
        )
    if job is None or candidate is None or candidate.job_id != job_id:
        raise InputError(f"job {job_id} has no candidate {candidate_id}")
    of_job = [job.resumes, job.best_id, job.verdict, job.stop_reason, job.notes, answered]
    state = [*of_job, candidate.status, candidate.steps, candidate.confirmed]
    payload = {"job_id": job_id, "candidate_id": candidate_id, "state": state}
    return request(store, "export", payload, job_id)


def claimable(store: Store, queue: Queue) -> ColumnElement[bool]:
    """The condition for an errand that waits for this stack's workers on this queue."""
    kinds = [kind for kind, its_queue in QUEUE_OF.items() if its_queue == queue]
    ours = Errand.job_id.is_(None) | leases.ours(store, Errand.job_id)
    return (Errand.status == "queued") & Errand.kind.in_(kinds) & ours


def claim(
    store: Store, queue: Queue, accept: Callable[[Errand], bool] | None = None
) -> Errand | None:
    """Take the oldest errand of this queue that `accept` agrees to, with its request loaded."""
    queued = select(Errand).where(claimable(store, queue))
    if accept:
        queued = queued.options(undefer(Errand.request))
    with store.read() as session:
        errands = session.scalars(queued.order_by(Errand.created_at).limit(64)).all()
    for errand in filter(accept, errands):
        with store.write() as session:
            if held := leases.claim(session, errand, store.settings.lease_seconds):
                session.flush()
                session.refresh(held, ["request"])
                return held
    return None


def finish(store: Store, errand: Errand, result: Json) -> None:
    with suppress(leases.LeaseLost), store.write() as session:
        row = leases.guard(session, errand)
        row.result = result
        leases.release(row, "done")


def fail(store: Store, errand: Errand, error: RewardsmithError) -> None:
    cause = redact(str(error).replace("\0", ""), store.settings)
    with suppress(leases.LeaseLost), store.write() as session:
        row = leases.guard(session, errand)
        row.error, row.fault = cause, error.fault
        leases.release(row, "failed")


def serve(store: Store, errand: Errand, handler: Callable[[Errand], Json]) -> None:
    """Run a claimed errand under a heartbeat, and store its result or its error."""
    with leases.heartbeat(store, errand):
        try:
            finish(store, errand, handler(errand))
        except RewardsmithError as error:
            fail(store, errand, error)
        except OperationalError:
            raise  # The database is away. The lease lapses and the errand is run again.
        except Exception as error:
            log.exception("the %s errand crashed", errand.kind)
            fail(store, errand, RewardsmithError(f"{errand.kind} crashed: {error!r}"))
