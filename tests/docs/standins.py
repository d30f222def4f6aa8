"""The catalog's environments as its page lists them, with random values for recorded states."""

import re
from functools import cache

import torch

from rewardsmith.core.schemas.preflight import MeasuredVariable, Preflight
from rewardsmith.envs.recording import Recording
from rewardsmith.envs.resolve import built_in
from rewardsmith.workers.validator.states import States
from tests.stack import ROOT

STEPS, EPISODES = 20, 16


@cache
def listed_shapes():
    """One environment's shape of each variable, by the environment's name."""
    table = (ROOT / "docs/catalog.md").read_text().partition("## Variables")[2]
    return {
        env: {
            name: [int(size) for size in re.findall(r"\d+", shape)]
            for names, shape in re.findall(r"([^:;]+): `\(N,([\d,]*)\)`", row)
            for name in re.findall(r"\w+", names)
        }
        for env, row in re.findall(r"^\| `([\w-]+)` \| (.*`\(N,.*) \|$", table, re.MULTILINE)
    }


@cache
def states_of(env):
    description = built_in(env).description
    random = torch.Generator().manual_seed(0)
    alive = torch.ones(STEPS, EPISODES, dtype=torch.bool)
    values = {"time": description.dt * alive.cumsum(dim=0), "failed": ~alive}
    for name, shape in listed_shapes()[env].items():
        noise = torch.rand(STEPS, EPISODES, *shape, generator=random)
        values[name] = noise > 0.5 if name.endswith("_contact") else noise

    variables = [
        MeasuredVariable(
            name=name,
            shape=list(value.shape[2:]),
            dtype="float" if value.is_floating_point() else "bool",
            low=0,
            high=1,
        )
        for name, value in values.items()
    ]
    preflight = Preflight.model_construct(
        variables=variables,
        dt=description.dt,
        horizon=STEPS,
        failures=description.failures,
        goal=description.goal,
        metric=description.metric,
        training=description.training,
    )
    values |= {f"prev_{name}": value.roll(1, 0) for name, value in values.items()}
    zero = torch.zeros(STEPS, EPISODES)
    recording = Recording(values, alive, zero, zero, zero[0], zero[0], zero[0].long() - 1)
    return States(recording, preflight)
