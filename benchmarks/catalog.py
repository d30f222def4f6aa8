"""Train each built-in reference reward on fresh seeds, through `rewardsmith run`.

    python -m benchmarks.catalog [ENV...]

Two seeds run at once, one on each of two simulators, so the job's time is that of one training.
"""

import argparse
from pathlib import Path

from benchmarks.processes import run_job
from rewardsmith.envs.resolve import catalog

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("envs", nargs="*", default=catalog())
    parser.add_argument("--home", type=Path, help="keep the jobs here, to watch their replays")
    arguments = parser.parse_args()
    print("| Environment | Confirmed score | Seeds | Seconds, start-up included |")
    for name in arguments.envs:
        spec = {"env": name, "iterations": 0, "confirm": {"seeds": 2}}
        job = run_job(spec, arguments.home, simulators="2")
        confirmed = job["baseline"]["confirmed"]
        seeds = ", ".join(f"{seed['score']:.2f}" for seed in confirmed["seeds"])
        seconds = job["usage"]["seconds"]
        print(f"| `{name}` | {confirmed['mean']:.2f} | {seeds} | {seconds:.0f} |", flush=True)
