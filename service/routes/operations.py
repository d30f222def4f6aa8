"""What an operator watches: health, workers and Prometheus metrics."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector
from sqlalchemy import func, select

from rewardsmith import __version__
from rewardsmith.core.queue import QUEUES
from rewardsmith.core.schemas.base import Record
from rewardsmith.core.store.database import Store
from rewardsmith.core.store.tables import Candidate, Errand, Job, Trial
from rewardsmith.service.dependencies import StoreDep
from rewardsmith.service.pages import Page
from rewardsmith.service.views import WorkerView, live_workers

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


@router.get("/healthz", openapi_extra={"security": []})
def health(store: StoreDep) -> Health:
    """200 while the database answers. It needs no token."""
    with store.read() as session:
        session.execute(select(1))
    return Health()


@router.get("/api/v1/workers")
def list_workers(store: StoreDep) -> Page[WorkerView]:
    """The workers that are alive, with their devices."""
    return Page(items=live_workers(store))


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(store: StoreDep) -> PlainTextResponse:
    """Prometheus text, computed from the database so that every API process gives the same."""
    return PlainTextResponse(generate_latest(_Metrics(store)), media_type=CONTENT_TYPE_PLAIN_0_0_4)


class _Metrics(Collector):
    """All are gauges: deleting a job lowers the sums."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def collect(self) -> Iterator[GaugeMetricFamily]:
        workers = Counter(worker.queue for worker in live_workers(self._store))
        yield _counts("workers", "queue", [(queue, workers[queue]) for queue in QUEUES])
        with self._store.read() as session:
            for table in (Job, Candidate, Trial, Errand):
                counts = session.execute(select(table.status, func.count()).group_by(table.status))
                yield _counts(table.__tablename__, "status", counts)
            sums = session.execute(select(*(func.sum(column) for column, _ in _USAGE.values())))
            for (name, (_, about)), total in zip(_USAGE.items(), sums.one(), strict=True):
                about = f"{about} of the stored jobs."
                yield GaugeMetricFamily(f"rewardsmith_{name}", about, value=float(total or 0))


def _counts(things: str, label: str, counts: Iterable[Sequence[Any]]) -> GaugeMetricFamily:
    about = f"{things.capitalize()} by {label}."
    family = GaugeMetricFamily(f"rewardsmith_{things}", about, labels=[label])
    for value, count in counts:
        family.add_metric([value], count)
    return family
