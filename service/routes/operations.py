"""What an operator watches: health, workers and Prometheus metrics."""

import time
from collections.abc import Iterator

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from sqlalchemy import ColumnElement, func, select

from rewardsmith import __version__
from rewardsmith.core.schemas.base import Record
from rewardsmith.core.store.database import Store
from rewardsmith.core.store.tables import Candidate, Errand, Job, Trial, Worker
from rewardsmith.service.dependencies import StoreDep
from rewardsmith.service.pages import Page
from rewardsmith.service.views import View

router = APIRouter(tags=["operations"])
_USAGE = {
    "work_seconds": (Job.seconds, "Working time"),
    "env_steps": (Job.env_steps, "Environment steps"),
    "input_tokens": (Job.input_tokens, "Input tokens"),
    "output_tokens": (Job.output_tokens, "Output tokens"),
    "spent_usd": (Job.usd, "Spending on models"),
}


class Health(Record):
    status: str = "ok"
    version: str = __version__


class WorkerView(View):
    id: str
    host: str
    pid: int
    queue: str
    device: str | None
    isolation: str | None
    job_id: str | None
    seen_at: float


@router.get("/healthz", openapi_extra={"security": []})
def health(store: StoreDep) -> Health:
    """200 while the database answers. It needs no token."""
    with store.read() as session:
        session.execute(select(1))
    return Health()


@router.get("/api/v1/workers")
def list_workers(store: StoreDep) -> Page[WorkerView]:
    """The workers that are alive, with their devices."""
    with store.read() as session:
        query = select(Worker).where(_alive(store)).order_by(Worker.queue, Worker.id)
        return Page(items=[WorkerView.model_validate(row) for row in session.scalars(query)])


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(store: StoreDep) -> PlainTextResponse:
    """Prometheus text, computed from the database so that every API process gives the same."""
    return PlainTextResponse(generate_latest(_Metrics(store)), media_type=CONTENT_TYPE_PLAIN_0_0_4)


def _alive(store: Store) -> ColumnElement[bool]:
    return Worker.seen_at > time.time() - store.settings.lease_seconds


class _Metrics(Collector):
    """All are gauges: deleting a job lowers the sums."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def collect(self) -> Iterator[GaugeMetricFamily]:
        labels = (Job.status, Candidate.status, Trial.status, Errand.status, Worker.queue)
        with self._store.read() as session:
            for label in labels:
                table = label.class_.__tablename__
                about = f"{table.capitalize()} by {label.key}."
                family = GaugeMetricFamily(f"rewardsmith_{table}", about, labels=[label.key])
                counts = select(label, func.count()).group_by(label)
                if label.class_ is Worker:
                    counts = counts.where(_alive(self._store))
                for value, count in session.execute(counts):
                    family.add_metric([value], count)
                yield family
            sums = session.execute(select(*(func.sum(column) for column, _ in _USAGE.values())))
            for (name, (_, about)), total in zip(_USAGE.items(), sums.one(), strict=True):
                about = f"{about} of the stored jobs."
                yield GaugeMetricFamily(f"rewardsmith_{name}", about, value=float(total or 0))
