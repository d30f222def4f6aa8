"""A simulation worker's shift: errands first, then heats, until no work is left."""

import hashlib
import math
import time
from contextlib import suppress
from functools import lru_cache

from sqlalchemy import exists, select, update

from rewardsmith.core.errors import RewardsmithError
from rewardsmith.core.logs import job_context
from rewardsmith.core.queue import wake
from rewardsmith.core.schemas.environment import ResolvedEnv
from rewardsmith.core.schemas.job import JobSpec
from rewardsmith.core.schemas.preflight import Preflight
from rewardsmith.core.store import errands, leases
from rewardsmith.core.store.database import Store
from rewardsmith.core.store.tables import Errand, Job, Trial, Worker
from rewardsmith.workers.child.process import ChildLost
from rewardsmith.workers.child.wire import Blobs, Json
from rewardsmith.workers.simulator.heats import MAX_LOSSES, run_heat
from rewardsmith.workers.simulator.host import Host
from rewardsmith.workers.simulator.lineup import Pace, claim_heat, live_simulators, waiting_jobs

STAY_SECONDS = 60  # in one environment while others wait: a change costs a new child
# While a job is live its next trials are usually moments away, and the broker is slower than this.
POLL_SECONDS, LINGER_SECONDS = 0.03, 5.0
PEERS_TO_PREPARE = 7  # enough for a round of the default size


class Shift:
    """All the work of one simulator, on `cpu` or `cuda:N`."""

    def __init__(self, store: Store, device: str, worker_id: str) -> None:
        self._store, self._worker_id = store, worker_id
        self._host = Host(store, device)
        self._pace = lru_cache(maxsize=256)(lambda job_id: Pace())
        self._job_id: str | None = None

    def warm(self) -> None:
        self._host.warm()

    def close(self) -> None:
        self._host.close()

    def work(self) -> None:
        """Serve until nothing is queued and nothing seems about to be."""
        idle_since = time.monotonic()
        while True:
            if self._run_errand() or self._run_heat() or self._prepare():
                idle_since = time.monotonic()
            elif time.monotonic() - idle_since < LINGER_SECONDS and self._work_is_near():
                time.sleep(POLL_SECONDS)
            else:
                break
        self._show(None)
        self.warm()

    def _run_heat(self) -> bool:
        host = self._host
        settling_in = time.monotonic() - host.opened_at < STAY_SECONDS
        jobs = waiting_jobs(self._store, host.device, host.env_key if settling_in else None)
        for job in jobs:
            pace = self._pace(job.id)
            if heat := claim_heat(self._store, job.id, self._worker_id, host.device, pace):
                # One message rouses one worker, which rouses the next.
                if heat.leaves_work or len(jobs) > 1:
                    wake(self._store.settings, "simulate", job.id)
                self._show(job.id)
                with job_context(job.id):
                    run_heat(self._store, host, heat, pace)
                return True
        return False

    def _prepare(self) -> bool:
        """With no scene yet, build the one that a starting job will probably ask for first."""
        if self._host.env_key is not None:
            return False
        # Not before another simulator has taken the preflight, which would have to wait.
        measuring = exists().where(Errand.job_id == Job.id, Errand.status == "running")
        starting = select(Job).where(
            Job.status == "running",
            (Job.phase == "design") | ((Job.phase == "preflight") & measuring),
            leases.ours(self._store, Job.id),
        )
        with self._store.read() as session:
            job = next(
                (j for j in session.scalars(starting) if not self._pace(j.id).prepared), None
            )
            if job is None:
                return False
            simulators = len(live_simulators(session, self._store)) or 1
        self._pace(job.id).prepared = True
        spec, env = JobSpec.model_validate(job.spec), ResolvedEnv.model_validate(job.env)
        order = {
            "training": env.training_for(self._host.device, spec.training).model_dump(),
            "lanes": math.ceil((spec.candidates if spec.iterations else 1) / simulators),
        }
        with suppress(RewardsmithError):  # preflight meets the same error, and reports it
            self._host.call(env, "prepare", order, {}, job_id=None)
        return True

    def _run_errand(self) -> bool:
        errand = errands.claim(self._store, "simulate")
        if errand:
            self._show(errand.job_id)
            with job_context(errand.job_id):
                serve = self._preflight if errand.kind == "preflight" else self._make_files
                errands.serve(self._store, errand, serve)
        return errand is not None

    def _preflight(self, errand: Errand) -> Json:
        with self._store.read() as session:
            peers = max(1, len(live_simulators(session, self._store)) - 1)  # one may be starting
        for _ in range(min(peers, PEERS_TO_PREPARE) if errand.job_id else 0):
            wake(self._store.settings, "simulate", errand.job_id)
        result, blobs = self._call(errand, errand.request, {})
        preflight = Preflight.model_validate(result)
        preflight.states = f"states/{hashlib.sha256(blobs['states']).hexdigest()[:32]}"
        self._store.artifacts.write(preflight.states, blobs["states"])
        return preflight.model_dump(mode="json")

    def _make_files(self, errand: Errand) -> Json:
        """An errand that turns artifacts into artifacts, such as a replay."""
        artifacts, order = self._store.artifacts, errand.request
        try:
            inputs = {name: artifacts.read(key) for name, key in order.get("inputs", {}).items()}
        except FileNotFoundError:
            raise RewardsmithError("the checkpoint has been replaced or deleted") from None
        result, blobs = self._call(errand, order.get("request", {}), inputs)
        for name, blob in blobs.items():
            artifacts.write(f"{order['outputs']}/{name}", blob)
        with self._store.read() as session:
            if errand.job_id and session.get(Job, errand.job_id) is None:  # deleted meanwhile
                artifacts.delete(f"jobs/{errand.job_id}")
        return result

    def _call(self, errand: Errand, payload: Json, blobs: Blobs) -> tuple[Json, Blobs]:
        env = ResolvedEnv.model_validate(errand.request["env"])
        losses = 0
        while True:
            try:
                return self._host.call(env, errand.kind, payload, blobs, job_id=errand.job_id)
            except ChildLost as lost:
                losses += 1
                if lost.cause != "kill" or losses == MAX_LOSSES:
                    raise

    def _work_is_near(self) -> bool:
        ours = leases.ours(self._store, Job.id)
        has_queued = exists().where(Trial.job_id == Job.id, Trial.status == "queued")
        live = (Job.status == "running") | has_queued
        unended = Job.status.in_(("queued", "running", "waiting"))
        with self._store.read() as session:
            return bool(session.scalar(select(exists().where(unended, live, ours))))

    def _show(self, job_id: str | None) -> None:
        """Let the list of workers say which job this one serves."""
        if job_id != self._job_id:
            self._job_id = job_id
            with self._store.write() as session:
                session.execute(update(Worker).filter_by(id=self._worker_id).values(job_id=job_id))
