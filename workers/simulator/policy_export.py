"""A trained policy in formats that need no Rewardsmith. This runs in the simulator child."""

import json
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from rewardsmith.core.schemas.environment import Description
from rewardsmith.envs.language.expression import Expression
from rewardsmith.envs.protocol import Environment
from rewardsmith.workers.simulator.replay import EPISODES
from rewardsmith.workers.simulator.scenes import SCENES
from rewardsmith.workers.training.policy import Policy

# Old enough for the runtimes that ship on robots.
ONNX_OPSET, ONNX_IR_VERSION = 13, 7


def export_policy(
    payload: dict[str, Any], blobs: dict[str, bytes]
) -> tuple[dict[str, Any], dict[str, bytes]]:
    """The blob `checkpoint` as `policy.onnx`, `policy.safetensors` and `policy.json`."""
    env = SCENES.environment(EPISODES)  # the replay's size, so that one scene serves both
    policy = Policy.from_checkpoint(blobs["checkpoint"], torch.device("cpu"))
    about = {
        "dt": env.dt,
        "actions": env.action_names,
        "observation_size": len(policy.mean),
        "network": {
            "layers": len(policy.layers),
            "activation": policy.activation,
            "observation_clip": policy.clip,
        },
    }
    if description := SCENES.env.description:
        about |= _described_interface(description, env)
    else:
        about |= {"action_clip": None, "observation": "what the class's own step() returns"}
    return {}, {
        "policy.onnx": onnx_model(policy),
        "policy.safetensors": safetensors.torch.save(_weights(policy)),
        "policy.json": json.dumps(about, indent=2).encode(),
    }


def _weights(policy: Policy) -> dict[str, Tensor]:
    """The normaliser, and each layer as `torch.nn.Linear` holds it: weight (out, in)."""
    weights = {"observation.mean": policy.mean, "observation.std": policy.std}
    for number, (weight, bias) in enumerate(policy.layers):
        weights |= {f"layers.{number}.weight": weight.T, f"layers.{number}.bias": bias}
    return {name: value.detach().float().contiguous().clone() for name, value in weights.items()}


def onnx_model(policy: Policy) -> bytes:
    """`observation` (N, O), as the environment gives it, to the mean `action` (N, A)."""
    from onnx import TensorProto, checker, helper, numpy_helper

    limit = torch.tensor(float(policy.clip))
    constants = _weights(policy) | {"low": -limit, "high": limit}
    nodes = [
        helper.make_node("Sub", ["observation", "observation.mean"], ["centred"]),
        helper.make_node("Div", ["centred", "observation.std"], ["normalised"]),
        helper.make_node("Clip", ["normalised", "low", "high"], ["layers.0.input"]),
    ]
    for number in range(len(policy.layers)):
        last = number == len(policy.layers) - 1
        inputs = [f"layers.{number}.{name}" for name in ("input", "weight", "bias")]
        output = "action" if last else f"layers.{number}.output"
        nodes.append(helper.make_node("Gemm", inputs, [output], transB=1))
        if not last:
            operator = policy.activation.capitalize()
            nodes.append(helper.make_node(operator, [output], [f"layers.{number + 1}.input"]))

    sizes = {"observation": len(policy.mean), "action": len(policy.layers[-1][1])}
    observation, action = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, ["N", size])
        for name, size in sizes.items()
    )
    initializers = [numpy_helper.from_array(v.numpy(), name) for name, v in constants.items()]
    model = helper.make_model(
        helper.make_graph(nodes, "policy", [observation], [action], initializers),
        opset_imports=[helper.make_opsetid("", ONNX_OPSET)],
        ir_version=ONNX_IR_VERSION,
        producer_name="rewardsmith",
    )
    checker.check_model(model, full_check=True)
    return bytes(model.SerializeToString())


def _described_interface(description: Description, env: Environment) -> dict[str, Any]:
    """Where each expression sits in the observation, and what the actions drive."""
    expressions = [Expression(source) for source in description.observation]
    names = sorted(frozenset[str]().union(*(part.names for part in expressions)) - {"dt"})
    env.reset([0], names)
    action = torch.zeros(env.num_envs, len(env.action_names), device=env.device)
    variables = {**env.step(action).variables, "dt": env.dt}

    observation, start = [], 0
    for source, expression in zip(description.observation, expressions, strict=True):
        size = expression(variables).numel() // env.num_envs
        observation.append({"expr": source, "start": start, "size": size})
        start += size
    driven = {control.entity for control in description.control}
    return {
        "action_clip": 1.0,
        "control": [control.model_dump(exclude_none=True) for control in description.control],
        "default_pose": {name: description.entities[name].pose for name in sorted(driven)},
        "observation": observation,
        "variables": {
            name: env.annotations[name].model_dump(exclude_defaults=True)
            for name in names
            if name in env.annotations
        },
    }
