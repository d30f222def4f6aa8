"""Uses an export as a stranger would, in a process that cannot import Rewardsmith.

`python outsider.py policy|rewards FOLDER` reads `inputs.npz` there and writes `outputs.npz`.
"""

import json
import runpy
import sys
from pathlib import Path

import numpy as np


def policy(folder, inputs):
    import onnxruntime
    from safetensors.numpy import load_file

    session = onnxruntime.InferenceSession(folder / "policy.onnx")
    (from_onnx,) = session.run(["action"], {"observation": inputs["observation"]})

    network = json.loads((folder / "policy.json").read_text())["network"]
    assert network["activation"] == "relu"
    weights = load_file(folder / "policy.safetensors")
    x = (inputs["observation"] - weights["observation.mean"]) / weights["observation.std"]
    x = x.clip(-network["observation_clip"], network["observation_clip"])
    for i in range(network["layers"]):
        x = x.clip(min=0) if i else x
        x = x @ weights[f"layers.{i}.weight"].T + weights[f"layers.{i}.bias"]
    return {"onnx": from_onnx, "safetensors": x}


def rewards(folder, inputs):
    """Each exported reward in the folder, stepped through (T, N, ...) variables."""
    import torch

    tensors = {name: torch.from_numpy(values) for name, values in inputs.items()}
    ended, dt = tensors.pop("ended"), float(tensors.pop("dt"))
    paid = {}
    for path in folder.glob("*.py"):
        module = runpy.run_path(str(path))
        memory = module["Memory"](ended.shape[1]) if "Memory" in module else None
        steps = []
        for step, mask in enumerate(ended):
            variables = {name: values[step] for name, values in tensors.items()} | {"dt": dt}
            steps.append(module["total_reward"](variables, memory) * module["SCALE"])
            if memory is not None:
                memory.reset(mask)
        paid[path.stem] = torch.stack(steps).numpy()
    return paid


if __name__ == "__main__":
    sys.modules["rewardsmith"] = None
    use, folder = {"policy": policy, "rewards": rewards}[sys.argv[1]], Path(sys.argv[2])
    np.savez(folder / "outputs.npz", **use(folder, dict(np.load(folder / "inputs.npz"))))
