"""How long users wait for the commands that they call most, with warm caches.

python -m benchmarks.interfaces [--first-run]
"""

import argparse
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import mean

from benchmarks.processes import rewardsmith
from benchmarks.usage import Usage
from rewardsmith.envs.resolve import built_in
from tests.stack import COMMAND, POOLS, ROOT, Stack, wait_until

ENV = "cartpole-swingup"


def seconds(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def commands(folder: Path) -> None:
    def ask_for_help() -> None:
        subprocess.run([*COMMAND, "--help"], capture_output=True, check=True)

    print(f"--help, best of 5: {min(seconds(ask_for_help) for _ in range(5)):.2f} s")
    (reward := folder / "mine.py").write_text(built_in(ENV).description.reference + "# Mine.\n")
    evaluate = ("evaluate", str(reward), "--env", ENV)
    print(f"evaluate: {seconds(lambda: rewardsmith(*evaluate, home=folder / 'home')):.0f} s")


def service(folder: Path) -> None:
    stack = Stack(folder / "served")
    print(f"serve, until it answers: {seconds(stack.start):.1f} s")
    try:
        for env in (ENV, "go2-walk"):
            replies = [file.read_text() for file in sorted((POOLS / env).iterdir())]
            _, *warm = (seconds(partial(stack.post, "/checks", code=r, env=env)) for r in replies)
            print(f"POST /checks on {env}: mean {mean(warm):.2f} s, most {max(warm):.2f} s")

        def submit(steps: int) -> str:
            return stack.submit(iterations=0, training={"steps": steps}, confirm={"seeds": 1})

        stack.wait_for(submit(1))
        endless = submit(10**9)
        wait_until(lambda: stack.get(f"/jobs/{endless}")["phase"] == "confirm")
        time.sleep(2)

        def cancel_and_run_another() -> None:
            stack.post(f"/jobs/{endless}/cancel")
            stack.wait_for(submit(1))

        print(f"cancel, until a next tiny job has ended: {seconds(cancel_and_run_another):.1f} s")
    finally:
        stack.stop()


def first_run(folder: Path) -> None:
    started = time.perf_counter()
    with Usage() as usage:
        job = rewardsmith("run", str(ROOT / "examples/franka-reach.yaml"), home=folder / "home")
    print(
        f"make run's job, with {job['model']}: {time.perf_counter() - started:.0f} s, "
        f"{usage.all_processes / 1e9:.1f} GB, confirmed {job['best']['confirmed']['mean']:.3f} "
        f"against {job['baseline']['confirmed']['mean']:.3f}\n{job['best']['code']}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--first-run", action="store_true", help="only the job of `make run`")
    for measure in [first_run] if parser.parse_args().first_run else [commands, service]:
        with tempfile.TemporaryDirectory() as scratch:
            measure(Path(scratch))
