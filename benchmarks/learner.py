"""The stacked learner against stock rsl_rl, on one core, with each environment's reference reward.

python -m benchmarks.learner cartpole-swingup franka-reach
"""

import argparse
import time
from statistics import mean

from benchmarks.orders import StockOrder
from benchmarks.processes import check_all, run_stock_series, share_kernel_cache
from rewardsmith.envs.resolve import built_in


def compare(name: str, stock_seeds: int, lanes: int | None) -> None:
    # Genesis finds its cache when it is imported.
    from rewardsmith.workers.simulator.program import HANDLERS
    from rewardsmith.workers.simulator.scenes import SCENES

    env = built_in(name)
    description, training = env.description, env.description.training
    [checked] = check_all(name, [description.reference])
    reward = {"code": checked.code, "scale": checked.scale}
    HANDLERS["open"]({"env": env, "folder": None, "device": "cpu"}, {})
    lanes = lanes or SCENES.most_lanes(training)
    environment = SCENES.environment(lanes * training.envs)
    orders = [{**reward, "seed": seed, "start_seed": seed} for seed in range(lanes)]
    heat = {"metric": description.metric, "training": training, "updates": training.updates}

    # The physics is timed in the states that training visits, because contacts set its cost.
    scene, physics_seconds = environment.scene, []
    bare_step = scene.step

    def timed_step(**options: bool) -> None:
        started = time.perf_counter()
        bare_step(**options)
        physics_seconds.append(time.perf_counter() - started)

    scene.step = timed_step
    ours, _ = HANDLERS["train"]({**heat, "lanes": orders}, {})
    bare = environment.num_envs / mean(physics_seconds)

    stock = run_stock_series(
        [StockOrder(env=name, training=training, seed=s, **reward) for s in range(stock_seeds)]
    )
    speed = ours["steps_per_second"]
    stock_speed = mean(training.steps / run.training_seconds for run in stock)
    scores = [lane["evaluation"]["score"] for lane in ours["lanes"]]
    print(
        f"| `{name}` | {speed:,.0f} | {stock_speed:,.0f} | {speed / stock_speed:.1f}x "
        f"| {speed / bare:.0%} | {mean(scores):.2f} | {mean(run.score for run in stock):.2f} |",
        flush=True,
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("envs", nargs="+")
    parser.add_argument("--stock-seeds", type=int, default=3)
    parser.add_argument("--lanes", type=int, help="default: as many as a job would use")
    arguments = parser.parse_args()
    share_kernel_cache()
    print("| Environment | Steps/s | rsl_rl | Ratio | Of bare physics | Score | rsl_rl's |")
    for env_name in arguments.envs:
        compare(env_name, arguments.stock_seeds, arguments.lanes)
