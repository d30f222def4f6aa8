"""A search's time and memory with one core or two, and with ten times the work.

python -m benchmarks.scaling
"""

import os
import tempfile
from pathlib import Path
from typing import Any

from benchmarks.processes import run_job, search_seconds
from benchmarks.usage import Usage

REWARD = """def reward(hand_pos, target_pos):
    distance = (hand_pos - target_pos).norm(dim=-1)
    return {{"approach": -distance, "near": torch.exp(-distance / {width})}}
"""


def report(label: str, candidates: int, cores: int, **training: Any) -> None:
    available = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(available)[:cores])
    with tempfile.TemporaryDirectory() as folder, Usage() as usage:
        for number in range(candidates):
            width = 0.02 * 25 ** (number / candidates)
            Path(folder, f"{number:03}.py").write_text(REWARD.format(width=width))
        spec = {"env": "franka-reach", "model": f"replay:{folder}", "confirm": {"seeds": 0}}
        spec |= {"iterations": 1, "candidates": candidates, "training": training}
        job = run_job(spec, simulators=str(cores))
    os.sched_setaffinity(0, available)
    print(
        f"| {label} | {search_seconds(job):.0f} | {job['usage']['env_steps'] / 1e6:.1f} "
        f"| {usage.largest_process / 1e9:.1f} | {usage.all_processes / 1e9:.1f} |",
        flush=True,
    )


if __name__ == "__main__":
    print("| Job | Seconds | Million steps | Largest process, GB | All processes, GB |")
    report("16 candidates", 16, cores=2)
    report("16 candidates, one core", 16, cores=1)
    report("160 candidates", 160, cores=2)
    report("160 candidates, one core", 160, cores=1)
    report("16 candidates, ten times the environments and steps", 16, 2, envs=1200, steps=3_000_000)
