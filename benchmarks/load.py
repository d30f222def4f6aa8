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
from pathlib import Path

import httpx2
import psutil
from sqlalchemy import insert

from rewardsmith.core.settings import Settings
from rewardsmith.core.store.database import Store
from rewardsmith.core.store.tables import Call, Candidate, Job, Trial
from rewardsmith.envs.resolve import built_in
from tests.stack import POOLS, Postgres, Stack

CLIENTS = 100
READS = 200
TARGET_MS = 50


def fill(store: Store, jobs: int, candidates: int) -> None:
    """Ended jobs whose rows have the sizes of real ones. Ids are `<job>` and `<job>-<slot>`."""
    env = built_in("go2-walk").model_dump(mode="json", exclude_unset=True)
    reply = (POOLS / "go2-walk" / "00-large.md").read_text()
    point = {"steps": 1, "score": 0.5, "progress": 0.5, "reward": 1.0, "episode_seconds": 10.0}
    curve = [point | {"action_std": 0.5, "terms": dict.fromkeys("abcdefgh", 0.123456)}] * 40
    for job in map(str, range(jobs)):
        ids = [f"{job}-{slot}" for slot in range(candidates)]
        of_job = {"job_id": job, "status": "finished"}
        in_round = [of_job | {"iteration": 1, "slot": slot} for slot in range(candidates)]
        candidate = {"origin": "model", "code": reply, "score": 0.5}
        call = {"role": "designer", "model": "manual", "status": "answered", "reply": reply}
        call |= {"system": reply, "messages": [{"role": "user", "content": reply}]}
        trial = of_job | {"purpose": "search", "seed": 0, "curve": curve}
        row = {"id": job, "spec": {"env": "go2-walk"}, "env": env, "task": "Walk."}
        with store.write() as session:
            session.add(Job(**row, status="succeeded", best_id=ids[0], baseline_id=ids[-1]))
            session.flush()
            rows = [place | candidate | {"id": id} for id, place in zip(ids, in_round, strict=True)]
            session.execute(insert(Candidate), rows)
            session.execute(insert(Call), [place | call for place in in_round])
            session.execute(insert(Trial), [trial | {"candidate_id": id} for id in ids])


def percentile_95(seconds: list[float]) -> float:
    return 1000 * statistics.quantiles(seconds, n=20)[-1]


async def time_reads(client: httpx2.AsyncClient, jobs: int, candidates: int) -> dict[str, float]:
    """Each route's 95th percentile in milliseconds, on random rows, one request at a time."""
    rows = random.Random(0)
    routes = ("/jobs", "/jobs/{job}", "/jobs/{job}/candidates", "/candidates/{job}-{slot}")
    seconds: dict[str, list[float]] = {route: [] for route in routes}
    for _ in range(READS):
        for route in routes:
            path = route.format(job=rows.randrange(jobs), slot=rows.randrange(candidates))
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
        fill(store, jobs, candidates)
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
