"""Rewardsmith's search against Eureka's protocol, on the same replies and the same cores.

    make bench [POOLS=dir] [ENVS="a b"] [OUT=file.json]

docs/benchmarks.md gives the method.
"""

import argparse
import json
import random
from functools import cache
from pathlib import Path
from statistics import geometric_mean, mean
from typing import Any

from benchmarks import eureka
from benchmarks.orders import StockOrder
from benchmarks.processes import check_all, run_job, share_kernel_cache
from rewardsmith.core.files import read_text
from rewardsmith.envs.language.source import metric_as_reward
from rewardsmith.envs.resolve import built_in

ROUNDS = 2
UNSEEN_SEEDS = (9001, 9002, 9003, 9004, 9005)


def compare(name: str, pool: Path, controls: bool) -> dict[str, Any]:
    description = built_in(name).description
    texts = [read_text(file) for file in sorted(pool.iterdir()) if file.stem.lower() != "readme"]
    extras = [description.reference, metric_as_reward(description.metric)]
    *drafts, reference, metric = check_all(name, texts + extras)
    common = {"env": name, "training": description.training}

    settings = eureka.sweep(StockOrder(code=reference.code, scale=reference.scale, **common))
    best = settings[0]

    def order(checked: Any, **fields: Any) -> StockOrder:
        plain = StockOrder(code=checked.code, scale=checked.scale, **common, **fields)
        return eureka.with_setting(plain, best.envs, best.threads)

    runnable = [draft for draft in drafts if eureka.runs(draft)]
    results, baseline_seconds = [], 0.0
    per_round = -(-len(drafts) // ROUNDS)
    for first in range(0, len(drafts), per_round):
        field = filter(eureka.runs, drafts[first : first + per_round])
        trained, seconds = eureka.train_all([order(draft, evaluate=False) for draft in field])
        results += trained
        baseline_seconds += seconds

    spec = {"env": name, "model": f"replay:{pool.resolve()}"}
    job = run_job({**spec, "iterations": ROUNDS, "candidates": per_round})
    start_up = job["ended_at"] - job["started_at"] - job["usage"]["seconds"]
    seconds = start_up + job["usage"]["search_seconds"]
    ours = next(draft for draft in drafts if draft.code == job["best"]["code"])

    @cache
    def retrained(position: int) -> tuple[float, float]:
        """The mean score on unseen seeds under rsl_rl, and the seconds that one such run takes."""
        checked = [*drafts, metric][position]
        runs, _ = eureka.train_all([order(checked, seed=seed) for seed in UNSEEN_SEEDS])
        return mean(run.score for run in runs), mean(run.process_seconds for run in runs)

    baseline_score, run_seconds = retrained(drafts.index(runnable[eureka.winner(results)]))
    confirming_runs = 2 * len(job["best"]["confirmed"]["seeds"])
    confirmed_seconds = baseline_seconds + confirming_runs * run_seconds / eureka.AT_A_TIME
    row = {
        "speedup": baseline_seconds / seconds,
        "score": retrained(drafts.index(ours))[0],
        "baseline_score": baseline_score,
        "seconds": seconds,
        "baseline_seconds": baseline_seconds,
        "speedup_with_confirmation": confirmed_seconds / (start_up + job["usage"]["seconds"]),
        "baseline_setting": best._asdict(),
        "budget_over_steps_to_plateau": description.training.steps / best.steps_to_plateau,
    }
    if controls:
        cut_down = runnable[eureka.winner(eureka.within(results, seconds))]
        picked = random.Random(0).choice([draft for draft in drafts if draft.valid])
        row["controls"] = {
            "eureka_in_our_time": retrained(drafts.index(cut_down))[0],
            "random_candidate": retrained(drafts.index(picked))[0],
            "metric_as_reward": retrained(len(drafts))[0],
        }
    return row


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
