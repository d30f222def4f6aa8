"""Starting Genesis, and building the environment that a job names."""

import os
from pathlib import Path

import genesis as gs
import torch
from quadrants.lang import impl as quadrants_runtime

from rewardsmith.core.graphics import require_libraries
from rewardsmith.core.schemas.environment import ResolvedEnv
from rewardsmith.envs.described.environment import DescribedEnvironment
from rewardsmith.envs.protocol import Environment


def start_genesis(device: str = "cpu") -> None:
    """Initialise Genesis on `cpu` or `cuda`. It can be done once per process."""
    if not gs._initialized:
        gs.init(backend=gs.cuda if device == "cuda" else gs.cpu, logging_level="error")
        # Simulators scale by processes, one per core.
        torch.set_num_threads(1)


def open_environment(env: ResolvedEnv, folder: Path | None, num_envs: int) -> Environment:
    """Build a scene of `num_envs` environments. `folder` holds the user's robot files."""
    if env.description:
        return DescribedEnvironment(env.description, folder, num_envs)
    from rewardsmith.envs.adapter.environment import AdaptedEnvironment

    assert env.python_class
    require_libraries(rendering=True)
    return AdaptedEnvironment(env.python_class, num_envs)


def save_kernels() -> None:
    """Write compiled kernels to the cache now. Genesis does so only on a clean exit."""
    # Dumping frees kernels that are still in use, so a copy of the process does it.
    if not (copy := os.fork()):
        try:
            quadrants_runtime.get_runtime().prog.dump_cache_data_to_disk()
        finally:
            os._exit(0)
    os.waitpid(copy, 0)
