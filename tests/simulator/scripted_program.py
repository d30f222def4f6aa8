"""A simulator program without physics. A lane's code is its score, or a way to misbehave."""

import json
import os
import signal
import time
from pathlib import Path

from rewardsmith.core.errors import PhysicsError
from rewardsmith.workers.child.notes import note

CACHE = Path(os.environ["GS_CACHE_FILE_PATH"]).parent


def record(*entry):
    with (CACHE / "heats").open("a") as log:
        print(json.dumps(entry), file=log)
    return {}, {}


def train(request, blobs):
    training, codes = request["training"], [lane["code"] for lane in request["lanes"]]
    record(request["updates"], codes)
    if "wide" in codes and len(codes) > 2:
        raise MemoryError
    if "explode" in codes:
        raise PhysicsError("the simulation diverged")
    if "poison" in codes:
        os.abort()

    lanes, checkpoints = [], {}
    for lane, code in enumerate(codes):
        before = int(blobs.get(f"checkpoint-{lane}", b"0"))
        steps = before + request["updates"] * training["envs"] * training["rollout"]
        note(lane=lane)
        if code == "killed" and before and not (CACHE / "killed").exists():
            (CACHE / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        while code == "endless":
            note(notice="training")
            time.sleep(0.05)
        note(lane=None)
        score = float(code) if code[0] in "0n" else 0.5
        point = {"steps": steps, "score": score, "progress": score, "reward": 0, "terms": {}}
        result = point | {"curve": [point | {"episode_seconds": 1, "action_std": 1}]}
        if steps >= training["steps"]:
            result["evaluation"] = {"score": score + 0.01, "progress": score, "episodes": 100}
        lanes.append(result)
        checkpoints[f"checkpoint-{lane}"] = str(steps).encode()
    return {"lanes": lanes, "steps_per_second": 1e6}, checkpoints


HANDLERS = {
    "open": lambda payload, blobs: ({}, {}),
    "prepare": lambda payload, blobs: record("prepare", payload["lanes"]),
    "train": train,
    "policy": lambda payload, blobs: ({"pid": os.getpid()}, {"out.bin": blobs["checkpoint"][::-1]}),
}
