"""A job's time: what it has used, what it still needs, and when the search must make way."""

import time

from sqlalchemy import exists, func, select
from sqlalchemy.orm import Session

from rewardsmith.core.schemas.job import JobSpec
from rewardsmith.core.schemas.preflight import Preflight
from rewardsmith.core.store.errands import QUEUE_OF
from rewardsmith.core.store.tables import UNSETTLED, Candidate, Errand, Job, Trial, Worker

RACED_SHARE = 0.35
"""Roughly the part of a full training that a racing candidate gets, for estimates."""
_MARGIN, _SLACK_SECONDS = 1.5, 5.0
_SIMULATED = [kind for kind, queue in QUEUE_OF.items() if queue == "simulate"]


class Clock:
    """`update` is called about once a second. The other members may be read at any time."""

    def __init__(self, job: Job, spec: JobSpec, lease_seconds: float) -> None:
        self.queued = False
        """The job only waits for simulators that serve others. That time is not charged."""
        self.simulators = 1
        self.must_confirm = False
        """There is a winner, and just enough time left to confirm it."""
        self._spec, self._lease_seconds = spec, lease_seconds
        self._reading = (job.seconds, time.monotonic(), True)
        self._first_steps = self._steps = job.env_steps
        self._rounds_done_before = job.rounds_done
        self._seconds_training = self._seconds_designing = 0.0
        self._measured: float | None = None  # seconds for one full training

    @property
    def seconds(self) -> float:
        charged, since, running = self._reading
        return charged + running * (time.monotonic() - since)

    @property
    def remaining(self) -> float:
        return self._spec.budget.minutes * 60 - self.seconds

    def update(self, session: Session, job: Job) -> float | None:
        """Take stock, and return an estimate of the seconds until the job ends."""
        trials = session.execute(
            select(Trial.purpose, Trial.status, Trial.steps).where(
                Trial.job_id == job.id, Trial.status.in_(UNSETTLED)
            )
        ).all()
        training = any(trial.status == "training" for trial in trials)
        self.simulators = simulators = self._count_simulators(session)
        waits = not training and not job.designing
        self.queued = waits and _stands_in_line(session, job, simulators)

        passed = time.monotonic() - self._reading[1]
        self._reading = (self.seconds, time.monotonic(), not self.queued)
        self._seconds_training += passed * training
        self._seconds_designing += passed * job.designing
        if job.preflight is None:
            return None

        preflight = Preflight.model_validate(job.preflight)
        full = preflight.training.updates * preflight.training.steps_per_update
        if job.env_steps != self._steps and job.env_steps - self._first_steps >= full:
            self._steps = job.env_steps
            self._measured = self._seconds_training * full / (self._steps - self._first_steps)
        each = self._measured or preflight.training_seconds / max(1, simulators)

        share = RACED_SHARE if self._spec.race else 1.0
        left = each * sum(
            (share if trial.purpose == "search" else 1) * max(0, 1 - trial.steps / full)
            for trial in trials
        )
        if job.search_seconds is None:
            confirming = 2 * self._spec.confirm.seeds * each
            # With less than the estimate left, confirmation is lost anyway: go on searching.
            just_enough = confirming <= self.remaining <= confirming * _MARGIN + _SLACK_SECONDS
            self.must_confirm |= bool(job.best_id and confirming and just_enough)
            left += confirming + self._rounds_ahead(session, job, share * each)
        return max(0.0, min(left, self.remaining))

    def _rounds_ahead(self, session: Session, job: Job, per_candidate: float) -> float:
        """Seconds to design and race the candidates that have not entered yet."""
        spec = self._spec
        entered = session.scalar(
            select(func.count()).where(
                Candidate.job_id == job.id,
                Candidate.origin == "model",
                Candidate.iteration > job.rounds_done,
            )
        )
        to_come = (spec.iterations - job.rounds_done) * spec.candidates - (entered or 0)
        designed = (job.rounds_done - self._rounds_done_before) * spec.candidates + (entered or 0)
        to_design = self._seconds_designing / designed if designed else 0.0
        return max(0, to_come) * (to_design + per_candidate)

    def _count_simulators(self, session: Session) -> int:
        alive = Worker.seen_at > time.time() - self._lease_seconds
        return session.scalar(select(func.count()).where(Worker.queue == "simulate", alive)) or 0


def _stands_in_line(session: Session, job: Job, simulators: int) -> bool:
    """The job has work queued for the simulators, and they are busy with others or absent."""
    errand = Errand.kind.in_(_SIMULATED)
    own = exists().where(Trial.job_id == job.id, Trial.status == "queued") | exists().where(
        errand, Errand.job_id == job.id, Errand.status == "queued"
    )
    others = exists().where(Trial.status == "training") | exists().where(
        errand, Errand.status == "running"
    )
    return bool(session.scalar(select(own & others if simulators else own)))
