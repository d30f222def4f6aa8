"""How long Chromium takes to open a job with 500 candidates, until its charts are drawn.

Run `python -m benchmarks.dashboard` from the checkout. The jobs are synthetic rows: only their
size matters. Each visit starts with an empty browser cache.
"""

import math
import random
import statistics
import tempfile
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

from rewardsmith.core.schemas.heat import CurvePoint
from rewardsmith.core.settings import Settings
from rewardsmith.core.store.database import Store
from rewardsmith.core.store.tables import Candidate, Job, Trial, new_id
from tests.stack import POOLS, Stack, require_program

CANDIDATES = 500
POINTS = 100
VISITS = 5
_DRAWN = """() => document.querySelectorAll("line-chart canvas").length == 2
    && new Promise(done => requestAnimationFrame(() => done(performance.now())))"""


def seed_job(store: Store, rounds: int) -> str:
    """A finished job whose candidates were all trained in full, which is the most to show."""
    draw = random.Random(0).random
    code = min((POOLS / "cartpole-swingup").iterdir()).read_text()
    job = Job(id=new_id(), spec={"iterations": rounds}, env={"name": "synthetic"}, task="Benchmark")
    job.status, job.ended_at = "succeeded", 0.0
    with store.write() as session:
        session.add(job)
        session.flush()
        for number in range(CANDIDATES):
            iteration, slot = divmod(number, CANDIDATES // rounds)
            score = draw()
            curve = [
                CurvePoint(
                    steps=10_000 * step,
                    score=score * math.tanh(step / 30) + 0.03 * draw(),
                    progress=draw(),
                    reward=draw(),
                    terms={f"term_{term}": draw() for term in range(6)},
                    episode_seconds=5,
                    action_std=draw(),
                ).model_dump()
                for step in range(1, POINTS + 1)
            ]
            trained = {"job_id": job.id, "status": "finished", "steps": curve[-1]["steps"]}
            place = {"origin": "model", "iteration": iteration + 1, "slot": slot}
            candidate = Candidate(code=code, rationale=code[:300], score=score, **place, **trained)
            session.add(candidate)
            session.flush()
            session.add(
                Trial(candidate_id=candidate.id, purpose="search", seed=0, curve=curve, **trained)
            )
            job.best_id = candidate.id
    return job.id


def seconds_to_open(browser: Browser, stack: Stack, job_id: str) -> float:
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(f"{stack.url}/jobs/{job_id}?token={stack.token}", wait_until="commit")
        return page.wait_for_function(_DRAWN).json_value() / 1000


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as home,
        Stack(home, workers=False) as stack,
        sync_playwright() as playwright,
    ):
        store = Store(Settings(home=Path(home), database_url=None))
        browser = playwright.chromium.launch(executable_path=require_program("chromium"))
        for rounds in (10, 1):
            job_id = seed_job(store, rounds)
            times = [seconds_to_open(browser, stack, job_id) for _ in range(VISITS)]
            print(
                f"{CANDIDATES} candidates in {rounds} round(s): "
                f"median {statistics.median(times):.2f} s, slowest {max(times):.2f} s"
            )


if __name__ == "__main__":
    main()
