"""Train a large model's recorded replies again, and compare each winner with its baseline.

    python -m benchmarks.recorded [--gains] [NAME...]

With `--gains`, the winner is also compared with the first round's best and with the metric used as
a reward, on the same fresh seeds. The replies stay as recorded, though the curves will differ.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.processes import rewardsmith, run_job
from rewardsmith.core.files import load_yaml, read_text
from rewardsmith.core.schemas.job import Metric
from rewardsmith.envs.language.source import metric_as_reward
from rewardsmith.workers.search.verdict import verdict

RECORDINGS = Path(__file__).with_name("recordings")


def scores(side: dict[str, Any]) -> list[float]:
    return [seed["score"] for seed in side["confirmed"]["seeds"]]


def compared(best: dict[str, Any], other: dict[str, Any]) -> str:
    return f"{other['confirmed']['mean']:.3f}, {verdict(scores(best), scores(other))}"


def report(name: str, home: Path, gains: bool) -> None:
    spec = load_yaml(read_text(RECORDINGS / name / "job.yaml"))
    job = run_job(spec | {"model": f"replay:{RECORDINGS / name / 'transcript'}"}, home)
    best = job["best"]
    cells = [f"{best['confirmed']['mean']:.3f}", compared(best, job["baseline"])]
    if gains:
        first = [c for c in job["candidates"] if c["iteration"] == 1 and c["status"] == "finished"]
        leader = max(first, key=lambda candidate: candidate["score"])["id"]
        for code in (
            rewardsmith("show", job["id"], "--candidate", leader, home=home)["code"],
            metric_as_reward(Metric.model_validate(job["metric"])),
        ):
            alone = spec | {"model": None, "iterations": 0, "baseline": code}
            cells.append(compared(best, run_job(alone, home)["baseline"]))
    print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*")
    parser.add_argument("--gains", action="store_true")
    arguments = parser.parse_args()
    recorded = sorted(file.parent.name for file in RECORDINGS.glob("*/job.yaml"))
    for recording in arguments.names or recorded:
        with tempfile.TemporaryDirectory() as folder:
            report(recording, Path(folder, "home"), arguments.gains)
