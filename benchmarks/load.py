"""The API under load, on loopback: reads, concurrent submissions and open event streams.

python -m benchmarks.load [--jobs 1000] [--candidates 50]
"""

import argparse
import asyncio
import random
import statistics
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path

import httpx2
import psutil
from sqlalchemy import bindparam, func, insert, select

from rewardsmith.core.schemas.analysis import Analysis, EpisodeFacts, FailedEpisode, Moment
from rewardsmith.core.schemas.heat import CurvePoint, Evaluation
from rewardsmith.core.settings import Settings
from rewardsmith.core.store.database import Store
from rewardsmith.core.store.tables import Call, Candidate, Job, Trial
from rewardsmith.envs.resolve import built_in
from tests.stack import POOLS, Postgres, Stack

CLIENTS = 100
READS = 200
TARGET_MS = 50
# One job in this many has its prompts and curves. With all of them a database takes gigabytes.
WHOLE_EVERY = 20


def store_first_job(store: Store, candidates: int) -> None:
    """`job0` and its candidates `job0-<slot>`, in rows as large as those of a walking robot."""
    number = random.Random(0).random
    env = built_in("go2-walk")
    replies = [path.read_text() for path in sorted((POOLS / env.name).glob("*-large.md"))]
    terms = {f"term_{index}": number() for index in range(8)}
    averages = dict.fromkeys(["score", "progress", "reward", "episode_seconds", "action_std"], 0.5)
    curve = [CurvePoint(steps=n, terms=terms, **averages).model_dump() for n in range(100)]
    state = {name: [number(), number(), number()] for name in env.description.variables}
    fall = FailedEpisode(cause="tilted", moments=[Moment(seconds=1, reward=0, variables=state)] * 5)
    facts = EpisodeFacts(last_moments=[fall])
    analysis = Analysis(diagnosis="It falls.", episodes=facts).model_dump()
    evaluation = Evaluation(score=0.5, progress=0.5, episodes=120, facts=facts).model_dump()
    confirmed = {"mean": 0.5, "std": 0.1, "seeds": [{"seed": 1, "score": 0.5}] * 3}
    measured = {"shape": [12], "dtype": "float", "low": -number(), "high": number()}
    preflight = {"dt": 0.02, "horizon": 500, "observation_size": 48, "device": "cpu", "lanes": 8}
    preflight |= {"steps_per_second": 1e4, "training_seconds": 60, "training": {}, "failures": {}}
    preflight["action_names"] = env.description.control[0].joints
    preflight["variables"] = [
        measured | {"name": name, "about": "About it.", "labels": preflight["action_names"]}
        for name in state
    ]

    job = Job(id="job0", spec={"env": env.name}, task=env.description.task, preflight=preflight)
    job.env, job.model = env.model_dump(mode="json", exclude_unset=True), "manual"
    job.status, job.best_id, job.baseline_id = "succeeded", "job0-0", "job0-1"
    with store.write() as session:
        session.add(job)
        session.flush()
        for slot in range(candidates):
            own = {"id": f"job0-{slot}", "job_id": "job0", "status": "finished"}
            place, reply = own | {"iteration": 1, "slot": slot}, replies[slot % len(replies)]
            candidate = Candidate(**place, origin="model", code=reply, analysis=analysis, score=0.5)
            candidate.confirmed = confirmed if slot < 2 else None
            session.add(candidate)
            session.flush()
            prompt = {"system": "".join(replies), "messages": [{"role": "user", "content": reply}]}
            call = place | prompt | {"status": "answered", "reply": reply}
            session.add(Call(**call, role="designer", model="manual"))
            trial = own | {"curve": curve, "evaluation": evaluation}
            session.add(Trial(**trial, candidate_id=candidate.id, purpose="search", seed=0))


def copy_first_job(store: Store, jobs: int) -> None:
    """The database does the copying, which spares encoding the same JSON again and again."""

    def copied(column):
        if column.name in ("id", "job_id", "candidate_id", "best_id", "baseline_id"):
            return func.replace(column, "job0", bindparam("copy"))
        return column - bindparam("age") if column.name == "created_at" else column

    for table in (row.__table__ for row in (Job, Candidate, Call, Trial)):
        first = select(*map(copied, table.c)).where(table.c.get("job_id", table.c.id) == "job0")
        every = WHOLE_EVERY if table.name in ("calls", "trials") else 1
        copies = [{"copy": f"job{n}", "age": n} for n in range(every, jobs, every)]
        with store.write() as session:
            for copy in copies:
                session.execute(insert(table).from_select(table.c.keys(), first), copy)


def percentile_95(seconds: list[float]) -> float:
    return 1000 * statistics.quantiles(seconds, n=20)[-1]


async def time_reads(client: httpx2.AsyncClient, jobs: int, candidates: int) -> dict[str, float]:
    """Each route's 95th percentile in milliseconds, on random rows, one request at a time."""
    # The first page holds the jobs just submitted, which have no results and so cost less.
    cursors = [""]
    while cursor := (await client.get(f"/jobs?cursor={cursors[-1]}")).json()["next_cursor"]:
        cursors.append(cursor)
    rows = random.Random(0)
    seconds: dict[str, list[float]] = defaultdict(list)
    for _ in range(READS):
        job, whole = f"job{rows.randrange(jobs)}", f"job{rows.randrange(0, jobs, WHOLE_EVERY)}"
        paths = {
            "/jobs": f"/jobs?cursor={rows.choice(cursors)}",
            "/jobs/{id}": f"/jobs/{job}",
            "/jobs/{id}/candidates": f"/jobs/{job}/candidates",
            "/candidates/{id}": f"/candidates/{whole}-{rows.randrange(candidates)}",
        }
        for route, path in paths.items():
            start = time.perf_counter()
            (await client.get(path)).raise_for_status()
            seconds[route].append(time.perf_counter() - start)
    return {route: percentile_95(times) for route, times in seconds.items()}


async def submit_all(client: httpx2.AsyncClient) -> list[str]:
    """Every job is sent twice at the same moment, and must be stored once."""

    async def submit(number: int) -> str:
        body, key = {"env": "cartpole-swingup", "seed": number}, {"Idempotency-Key": str(number)}
        response = await client.post("/jobs", json=body, headers=key)
        return str(response.raise_for_status().json()["id"])

    ids = await asyncio.gather(*(submit(n) for n in range(CLIENTS) for _ in range(2)))
    queued = (await client.get("/jobs", params={"status": "queued", "limit": 1000})).json()["items"]
    assert ids[::2] == ids[1::2] and sorted(ids[::2]) == sorted(job["id"] for job in queued)
    return ids[::2]


async def listen(client: httpx2.AsyncClient, job_id: str, opened: asyncio.Barrier) -> float:
    """The time at which the stream told of the job's cancellation."""
    async with client.sse(f"/jobs/{job_id}/events") as source:
        await opened.wait()
        async for event in source:
            if "cancelled" in event.data:
                return time.perf_counter()
    raise AssertionError(f"the stream of job {job_id} closed without its last event")


async def measure(stack: Stack, jobs: int, candidates: int) -> bool:
    options = {"base_url": f"{stack.url}/api/v1", "headers": stack.client.headers, "timeout": 300}
    options |= {"limits": httpx2.Limits(max_connections=None), "trust_env": False}
    async with httpx2.AsyncClient(**options) as client, httpx2.AsyncClient(**options) as listeners:
        start = time.perf_counter()
        ids = await submit_all(client)
        print(f"  {CLIENTS} jobs sent twice, each stored once: {time.perf_counter() - start:.1f} s")

        opened = asyncio.Barrier(CLIENTS + 1)
        async with asyncio.TaskGroup() as group:
            streams = [group.create_task(listen(listeners, job_id, opened)) for job_id in ids]
            await opened.wait()
            reads = await time_reads(client, jobs, candidates)
            threads = psutil.Process(stack.process.pid).num_threads()
            sent = []
            for job_id in ids:
                sent.append(time.perf_counter())
                (await client.post(f"/jobs/{job_id}/cancel")).raise_for_status()
    delay = percentile_95([stream.result() - at for stream, at in zip(streams, sent, strict=True)])
    print(f"  {CLIENTS} open streams, {threads} threads: an event arrives in {delay:.0f} ms (p95)")
    for route, milliseconds in reads.items():
        print(f"  GET {route:26}{milliseconds:6.1f} ms (p95, with the streams open)")
    return max(reads.values()) < TARGET_MS


def run(name: str, jobs: int, candidates: int, **database: str) -> bool:
    print(f"{name}: {jobs:,} jobs, {jobs * candidates:,} candidates", flush=True)
    with tempfile.TemporaryDirectory() as home:
        store = Store(Settings(home=Path(home), database_url=database.get("database_url")))
        store.migrate()
        store_first_job(store, candidates)
        copy_first_job(store, jobs)
        store.engine.dispose()
        with Stack(home, workers=False, **database) as stack:
            return asyncio.run(measure(stack, jobs, candidates))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1000)
    parser.add_argument("--candidates", type=int, default=50, help="per job")
    size = vars(parser.parse_args())
    met = run("SQLite", **size)
    with Postgres() as postgres:
        met &= run("PostgreSQL", **size, database_url=postgres.url)
    sys.exit(None if met else f"a read took over {TARGET_MS} ms at the 95th percentile")
