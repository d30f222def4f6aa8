"""Rewardsmith's search against Eureka's protocol, on the same replies and the same cores.

    make bench [POOLS=dir] [ENVS="a b"] [OUT=file.json]

docs/benchmarks.md gives the method.
"""

import argparse
import json
import random
from pathlib import Path
from statistics import geometric_mean, mean
from typing import Any

from benchmarks import eureka
from benchmarks.orders import StockOrder
from benchmarks.processes import check_all, run_job, search_seconds, share_kernel_cache
from benchmarks.usage import Usage
from rewardsmith.core.files import read_text
from rewardsmith.core.schemas.check import CheckResult
from rewardsmith.core.schemas.job import Training
from rewardsmith.envs.language.source import metric_as_reward
from rewardsmith.envs.resolve import built_in
from rewardsmith.workers.search.verdict import verdict

ROUNDS = 2
UNSEEN_SEEDS = (9001, 9002, 9003, 9004, 9005)


def compare(name: str, pool: Path, controls: bool) -> dict[str, Any]:
    description = built_in(name).description
    texts = [read_text(file) for file in sorted(pool.iterdir()) if file.stem.lower() != "readme"]
    extras = [description.reference, metric_as_reward(description.metric)]
    *drafts, reference, metric = check_all(name, texts + extras)

    def order(checked: CheckResult, training: Training, **fields: Any) -> StockOrder:
        reward = {"code": checked.code, "scale": checked.scale}
        return StockOrder(env=name, training=training, **reward, **fields)

    best = eureka.sweep(order(reference, description.training))[0]
    budget = min(description.training.steps, 2 * best.steps_to_plateau)
    training = description.training.model_copy(update={"steps": budget, "envs": best.envs})

    results, baseline_seconds = [], 0.0
    per_round = -(-len(drafts) // ROUNDS)
    for first in range(0, len(drafts), per_round):
        field = filter(eureka.runs, drafts[first : first + per_round])
        orders = [order(draft, training, threads=best.threads, evaluate=False) for draft in field]
        trained, seconds = eureka.train_all(orders)
        results += trained
        baseline_seconds += seconds

    spec = {"env": name, "model": f"replay:{pool.resolve()}", "training": {"steps": budget}}
    with Usage() as usage:
        job = run_job({**spec, "iterations": ROUNDS, "candidates": per_round})
    seconds = search_seconds(job)

    runnable = [draft for draft in drafts if eureka.runs(draft)]
    picks = {
        "score": next(draft for draft in drafts if draft.code == job["best"]["code"]),
        "baseline_score": runnable[eureka.winner(results)],
    }
    if controls:
        picks |= {
            "eureka_in_our_time": runnable[eureka.winner(eureka.within(results, seconds))],
            "random_candidate": random.Random(0).choice([d for d in drafts if d.valid]),
            "metric_as_reward": metric,
        }
    distinct = {pick.code: pick for pick in picks.values()}
    retrained = iter(
        eureka.scores_of(
            [order(pick, training, seed=s) for pick in distinct.values() for s in UNSEEN_SEEDS]
        )
    )
    scores = {code: [next(retrained) for _ in UNSEEN_SEEDS] for code in distinct}
    seeds = {label: scores[pick.code] for label, pick in picks.items()}

    confirming_runs = 2 * len(job["best"]["confirmed"]["seeds"])
    confirming = confirming_runs * mean(run.process_seconds for run in results) / eureka.AT_A_TIME
    whole_job = job["ended_at"] - job["started_at"]
    return {
        "speedup": baseline_seconds / seconds,
        **{label: mean(values) for label, values in seeds.items()},
        "verdict": verdict(seeds["score"], seeds["baseline_score"]),
        "seconds": seconds,
        "baseline_seconds": baseline_seconds,
        "speedup_with_confirmation": (baseline_seconds + confirming) / whole_job,
        "cores_busy": usage.busy_until(job["started_at"] + seconds),
        "largest_process_bytes": usage.largest_process,
        "budget": budget,
        "baseline_trainings": len(results),
        "baseline_errors": [run.error for run in results if run.error],
        "baseline_setting": best._asdict(),
        "seeds": seeds,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("envs", nargs="+")
    parser.add_argument("--pools", type=Path, default=Path(__file__).with_name("pools"))
    parser.add_argument("--out", type=Path, default=Path("bench.json"))
    parser.add_argument("--controls", action=argparse.BooleanOptionalAction, default=True)
    arguments = parser.parse_args()
    share_kernel_cache()
    rows = {}
    for name in arguments.envs:
        rows[name] = compare(name, arguments.pools / name, arguments.controls)
        print(name, json.dumps(rows[name]), flush=True)
        arguments.out.write_text(json.dumps(rows, indent=2))
    print(f"Geometric mean: {geometric_mean(row['speedup'] for row in rows.values()):.1f}x")


if __name__ == "__main__":
    main()
