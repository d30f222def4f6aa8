"""Running the product and the yardstick as the separate processes that a user would start."""

import json
import os
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from typing import Any

from benchmarks.orders import StockOrder, StockResult
from rewardsmith.core.schemas.check import CheckRequest, CheckResult
from rewardsmith.core.settings import Settings
from rewardsmith.core.store.database import Store
from rewardsmith.workers.simulator import caches
from rewardsmith.workers.validator.validator import Validator


def share_kernel_cache() -> None:
    """Let this process and its children use the simulators' compiled kernels."""
    os.environ.update(caches.variables(caches.shared(Settings())))


def run_stock(order: StockOrder) -> StockResult:
    """One training, in a fresh process of its own."""
    started = time.perf_counter()
    [result] = run_stock_series([order])
    result.process_seconds = time.perf_counter() - started
    return result


def run_stock_series(orders: list[StockOrder]) -> list[StockResult]:
    """Several trainings in one process, for when start-up is not what is measured."""
    output = _output(
        [sys.executable, "-m", "benchmarks.stock"],
        must_succeed=True,
        input="\n".join(order.model_dump_json() for order in orders),
        env={**os.environ, "OMP_WAIT_POLICY": "PASSIVE"},  # spinning would slow its neighbour
    )
    return [StockResult.model_validate_json(line) for line in output.splitlines()[-len(orders) :]]


def rewardsmith(*arguments: str, home: Path, **settings: str) -> Any:
    """The JSON that a verb prints."""
    variables = {f"REWARDSMITH_{name.upper()}": value for name, value in settings.items()}
    command = [str(Path(sys.executable).with_name("rewardsmith")), *arguments, "--json"]
    environment = {**os.environ, **variables, "REWARDSMITH_HOME": str(home)}
    return json.loads(_output(command, env=environment, cwd=home.parent))


def run_job(spec: dict[str, Any], home: Path | None = None, **settings: str) -> dict[str, Any]:
    """`rewardsmith run`, by default with an empty home. Adds `started_at`."""
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "job.json")
        file.write_text(json.dumps(spec))
        started = time.time()
        job = rewardsmith("run", str(file), home=home or Path(folder, "home"), **settings)
        return {**job, "started_at": started}


def search_seconds(job: dict[str, Any]) -> float:
    """From the start of `run_job`'s process until the winner was fixed."""
    after = job["usage"]["seconds"] - job["usage"]["search_seconds"]
    return job["ended_at"] - after - job["started_at"]


def check_all(env: str, texts: list[str]) -> list[CheckResult]:
    """The validator's results, with each reward's code and scale."""
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder, "home")
        preflight = rewardsmith("env", "show", env, home=home, simulators="1")
        with closing(Validator(Store(Settings(home=home)))) as validator:
            return [validator.check(CheckRequest(text=t, preflight=preflight)) for t in texts]


def _output(command: list[str], must_succeed: bool = False, **options: Any) -> str:
    done = subprocess.run(command, capture_output=True, text=True, **options)
    if not done.stdout.strip() or (must_succeed and done.returncode):
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr[-3000:]}")
    return done.stdout
