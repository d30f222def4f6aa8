"""Choosing which trials a simulator trains next, and for how long."""

import math
import time
from dataclasses import dataclass

from sqlalchemy import exists, func, select
from sqlalchemy.orm import Session

from rewardsmith.core.schemas.environment import ResolvedEnv
from rewardsmith.core.schemas.job import Training
from rewardsmith.core.schemas.preflight import Preflight
from rewardsmith.core.store import leases
from rewardsmith.core.store.database import Store
from rewardsmith.core.store.events import lock_job
from rewardsmith.core.store.tables import ENDED, Candidate, Job, Trial, Worker
from rewardsmith.workers.child.confinement import FULL_ISOLATION, available_isolation
from rewardsmith.workers.search.race import job_rungs, mirror, still_to_enter

HEAT_SECONDS = 40  # a crash loses at most this much, and a waiting job waits for it
# Replies that arrive together should start together, because a wide heat is the efficient one.
GATHER_PAUSE_SECONDS, GATHER_AT_MOST_SECONDS = 0.5, 3.0
ALONE_AFTER_LOSSES = 2  # so that whichever trial takes children down cannot hold back the others


@dataclass
class Pace:
    """What this simulator has found out about one job."""

    steps_per_second: float | None = None
    most_lanes: float = math.inf  # lowered when memory runs out
    prepared: bool = False


@dataclass
class Heat:
    """Trials that one simulator has claimed. Lane `i` trains `trials[i]` on `candidates[i]`."""

    job: Job
    preflight: Preflight
    trials: list[Trial]
    candidates: list[Candidate]
    updates: int
    rungs: list[int]  # the steps at which search trials pause
    leaves_work: bool  # for other simulators


def live_simulators(session: Session, store: Store) -> dict[str, str]:
    """The kind of device, `cpu` or `cuda`, of each simulator that has been heard from lately."""
    lately = time.time() - store.settings.lease_seconds
    rows = session.execute(
        select(Worker.id, Worker.device).where(Worker.queue == "simulate", Worker.seen_at > lately)
    )
    return {id: (device or "cpu").partition(":")[0] for id, device in rows}


def waiting_jobs(store: Store, device: str, preferred_env: str | None) -> list[Job]:
    """Jobs with trials to train now: those in `preferred_env`, then the least recently served."""
    has_queued = Job.id.in_(select(Trial.job_id).where(Trial.status == "queued"))
    ready = (Job.status.not_in(ENDED), Job.preflight.is_not(None), leases.ours(store, Job.id))
    with store.read() as session:
        jobs = session.scalars(select(Job).where(has_queued, *ready).order_by(Job.served_at)).all()
        if not jobs:
            return []
        # A job is sized for the kind of device that ran its preflight. Leave it to that kind.
        others = set(live_simulators(session, store).values()) - {device}
        jobs = [job for job in jobs if (job.preflight or {})["device"] not in others]
        jobs = [job for job in jobs if not _is_gathering(session, job)]
    return sorted(jobs, key=lambda job: ResolvedEnv.model_validate(job.env).key != preferred_env)


def claim_heat(store: Store, job_id: str, worker_id: str, device: str, pace: Pace) -> Heat | None:
    """Take this simulator's share of a job's queued trials, if any are left."""
    with store.write() as session:
        job = lock_job(session, job_id)
        if job is None or job.status in ENDED:
            return None
        queued = session.execute(
            select(Trial, Candidate)
            .join(Candidate, Candidate.id == Trial.candidate_id)
            .where(Trial.job_id == job_id, Trial.status == "queued")
            .order_by(
                Trial.steps, Candidate.iteration, Trial.seed, Candidate.origin, Candidate.slot
            )
        ).all()
        if not queued:
            return None

        preflight = Preflight.model_validate(job.preflight)
        share = _even_share(session, store, job_id, worker_id, device, len(queued))
        chosen = [trial for trial, _ in queued[: int(min(share, preflight.lanes, pace.most_lanes))]]
        if chosen[0].losses >= ALONE_AFTER_LOSSES:
            chosen = chosen[:1]
        else:
            chosen = [trial for trial in chosen if trial.losses < ALONE_AFTER_LOSSES]

        training, rungs = preflight.training, [rung.steps for rung in job_rungs(job)]
        speed = pace.steps_per_second or training.steps / max(preflight.training_seconds, 1e-3)
        distances = [_updates_to_go(trial, rungs, training) for trial in chosen]
        affordable = HEAT_SECONDS * speed / (len(chosen) * training.steps_per_update)
        updates = heat_length(min(distances), affordable)
        # A rung's score is an average over the last heat, so leave nobody just short of a rung.
        fits = [not 0 < distance - updates < updates // 2 for distance in distances]
        trials = [trial for trial, fit in zip(chosen, fits, strict=True) if fit]

        for trial in trials:
            leases.claim(session, trial, store.settings.lease_seconds)

            mirror(session, trial, preflight)
        job.served_at = time.time()
        if job.isolation in (None, FULL_ISOLATION):  # the job shows the weakest that served it
            job.isolation = available_isolation()
        by_id = {candidate.id: candidate for _, candidate in queued}
        candidates = [by_id[trial.candidate_id] for trial in trials]
        return Heat(job, preflight, trials, candidates, updates, rungs, len(trials) < len(queued))


def heat_length(distance: int, affordable: float) -> int:
    """The updates in each of the fewest equal heats that cover `distance`."""
    return math.ceil(distance / math.ceil(distance / max(1, min(affordable, distance))))


def _updates_to_go(trial: Trial, rungs: list[int], training: Training) -> int:
    ahead = [steps for steps in rungs if steps > trial.steps and trial.purpose == "search"]
    goal = min(ahead, default=training.updates * training.steps_per_update)
    return (goal - trial.steps) // training.steps_per_update


def _even_share(
    session: Session, store: Store, job_id: str, worker_id: str, device: str, queued: int
) -> int:
    """The job's running and queued trials, divided among the simulators that no other job has."""
    running = session.execute(select(Trial.job_id, Trial.holder).where(Trial.status == "training"))
    holders = list(running)
    elsewhere = {holder for job, holder in holders if job != job_id}
    peers = {id for id, kind in live_simulators(session, store).items() if kind == device}
    trials = queued + sum(job == job_id for job, _ in holders)
    return math.ceil(trials / len(peers - elsewhere | {worker_id}))


def _is_gathering(session: Session, job: Job) -> bool:
    if not still_to_enter(session, job):
        return False
    queued = exists().where(Trial.candidate_id == Candidate.id, Trial.status == "queued")
    first, last = session.execute(
        select(func.min(Candidate.created_at), func.max(Candidate.created_at)).where(
            Candidate.job_id == job.id, queued
        )
    ).one()
    now = time.time()
    if first is None:
        return False
    return bool(0 <= now - last < GATHER_PAUSE_SECONDS and now - first < GATHER_AT_MOST_SECONDS)
