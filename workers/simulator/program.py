"""What the simulator child does when its worker calls."""

from pathlib import Path
from typing import Any

import torch

from rewardsmith.core.schemas.environment import ResolvedEnv
from rewardsmith.core.schemas.heat import HeatRequest
from rewardsmith.core.schemas.job import Training
from rewardsmith.core.schemas.preflight import PreflightRequest
from rewardsmith.workers.simulator.policy_export import export_policy
from rewardsmith.workers.simulator.preflight import measure
from rewardsmith.workers.simulator.replay import replay
from rewardsmith.workers.simulator.scenes import SCENES
from rewardsmith.workers.training.heat import Heat

Payload = dict[str, Any]
Blobs = dict[str, bytes]


def open_env(payload: Payload, _: Blobs) -> tuple[Payload, Blobs]:
    folder = Path(payload["folder"]) if payload["folder"] else None
    SCENES.open(ResolvedEnv.model_validate(payload["env"]), folder, payload["device"])
    return {}, {}


def preflight(payload: Payload, _: Blobs) -> tuple[Payload, Blobs]:
    measured, recording = measure(SCENES, PreflightRequest.model_validate(payload))
    return measured.model_dump(), {"states": recording.to_bytes()}


def prepare(payload: Payload, _: Blobs) -> tuple[Payload, Blobs]:
    """Build the scene that the first heat is likely to need."""
    training = Training.model_validate(payload["training"])
    SCENES.environment(min(payload["lanes"], SCENES.most_lanes(training)) * training.envs)
    return {}, {}


@torch.inference_mode()
def train(payload: Payload, blobs: Blobs) -> tuple[Payload, Blobs]:
    request = HeatRequest.model_validate(payload)
    names = [f"checkpoint-{lane}" for lane in range(len(request.lanes))]
    env = SCENES.environment(len(names) * request.training.envs)
    heat = Heat(env, request, [blobs.get(name) for name in names])
    result = heat.run()
    sound = [lane for lane, outcome in enumerate(result.lanes) if not outcome.fault]
    return result.model_dump(), {names[lane]: heat.checkpoint(lane) for lane in sound}


HANDLERS = {
    "open": open_env,
    "preflight": preflight,
    "prepare": prepare,
    "train": train,
    "replay": replay,
    "policy": export_policy,
}
