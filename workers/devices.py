"""Where this machine's simulators run, found without importing torch."""

import importlib.util
import math
import os
import runpy
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from rewardsmith.core.errors import InputError
from rewardsmith.core.settings import Settings
from rewardsmith.workers.child.watchdog import machine_memory

_BYTES_PER_SIMULATOR = 2 * 2**30
_COUNT_GPUS = """
import ctypes
driver, count = ctypes.CDLL("libcuda.so.1"), ctypes.c_int()
driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
print(count.value)
"""


def simulator_devices(settings: Settings) -> list[str]:
    """One entry for each simulation worker: `cuda:N` or `cpu`."""
    gpus = 0 if settings.device == "cpu" else _gpus()
    if gpus:
        return [f"cuda:{index % gpus}" for index in range(settings.simulators or gpus)]
    if settings.device == "cuda":
        raise InputError("REWARDSMITH_DEVICE is cuda, but there is no GPU that torch can use")
    return ["cpu"] * (settings.simulators or _cpu_simulators())


def _gpus() -> int:
    torch = importlib.util.find_spec("torch")
    if (
        not torch
        or not runpy.run_path(str(Path(str(torch.origin)).with_name("version.py")))["cuda"]
    ):
        return 0
    # In another process, because one that has initialised CUDA cannot fork usable workers.
    asked = subprocess.run([sys.executable, "-IS", "-c", _COUNT_GPUS], capture_output=True)
    return int(asked.stdout or 0)


def _cpu_simulators() -> int:
    """One a core, as far as the memory and a container's limits allow."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # no cgroup, or a limit of "max"
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        cores = min(cores, math.ceil(int(quota) / int(period)))
    return max(1, min(cores, machine_memory() // _BYTES_PER_SIMULATOR))
