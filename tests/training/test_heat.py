import sys

import pytest
import torch
from torch.overrides import TorchFunctionMode

from rewardsmith.core.schemas.heat import HeatRequest, LaneOrder
from rewardsmith.envs.resolve import built_in
from rewardsmith.workers.training.heat import Heat

REACH = built_in("franka-reach").description
ENVS = 60
NEAR = "torch.exp(-5 * (hand_pos - target_pos).norm(dim=-1))"


def reward(expression):
    return f"def reward(hand_pos, target_pos, time):\n    return {{'near': {expression}}}"


def run(env, codes, updates, total=None, checkpoints=None):
    steps = (total or updates) * ENVS * REACH.training.rollout
    request = HeatRequest(
        metric=REACH.metric,
        training=REACH.training.model_copy(update={"envs": ENVS, "steps": steps}),
        updates=updates,
        lanes=[LaneOrder(code=code, seed=1, start_seed=2) for code in codes],
    )
    heat = Heat(env, request, checkpoints or [None] * len(codes))
    return heat, heat.run().lanes


def test_a_lane_learns_as_well_beside_nan_and_huge_rewards_as_alone(scene_of):
    _, [alone] = run(scene_of("franka-reach", ENVS), [reward(NEAR)], 70)
    codes = [reward(f"{NEAR} + (1 - time).log()"), reward(NEAR), reward(f"1e6 * {NEAR}")]
    _, [broken, beside, huge] = run(scene_of("franka-reach", 3 * ENVS), codes, 70)

    assert alone.evaluation.progress > 0.55  # standing still gives 0.33
    assert beside.evaluation.progress == pytest.approx(alone.evaluation.progress, abs=0.06)
    assert huge.evaluation.progress == pytest.approx(alone.evaluation.progress, abs=0.06)
    assert alone.evaluation.episodes >= 100
    assert broken.fault == "reward" and "'near' became NaN" in broken.error


def test_training_leaves_the_processors_arithmetic_as_it_was(scene_of):
    run(scene_of("franka-reach", ENVS), [reward(NEAR)], 1)
    assert torch.tensor(1e-38) / 100 > 0


def test_a_lane_resumes_from_its_checkpoint_among_other_neighbours(scene_of):
    first, [paused] = run(scene_of("franka-reach", ENVS), [reward(NEAR)], 2, total=3)
    assert paused.evaluation is None

    codes = [reward("hand_pos[:, 5]"), reward(NEAR), reward(NEAR)]
    checkpoints = [None, first.checkpoint(0), None]
    _, [raised, resumed, fresh] = run(scene_of("franka-reach", 3 * ENVS), codes, 1, 3, checkpoints)
    assert resumed.steps == 3 * fresh.steps == resumed.curve[-1].steps
    assert resumed.evaluation and not fresh.evaluation
    assert raised.fault == "reward"


def test_memory_lasts_an_episode_across_rollouts(scene_of):
    code = """def reward(time, dt, memory):
    memory["clock"] = memory.get("clock", 0.0) + dt
    return {"lag": (memory["clock"] - time).abs(), "clock": memory["clock"]}"""
    _, [lane] = run(scene_of("franka-reach", ENVS), [code], 6, total=7)
    assert max(point.terms["lag"] for point in lane.curve) < 1e-4
    assert lane.curve[-1].terms["clock"] > 0.5


class PlacesEverything(TorchFunctionMode):
    """On a GPU, a tensor made without a device would land on the CPU."""

    FACTORIES = (torch.zeros, torch.ones, torch.full, torch.tensor, torch.arange, torch.rand,
                 torch.randn, torch.eye, torch.empty)  # fmt: skip

    def __init__(self):
        self.placed, self.unplaced = 0, []

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function in self.FACTORIES:
            caller = sys._getframe(1).f_code.co_filename
            if "device" in (kwargs or {}):
                self.placed += 1
            elif "/training/" in caller or "/described/" in caller:
                self.unplaced.append(f"{caller}: {function.__name__}")
        return function(*args, **(kwargs or {}))


def test_training_names_the_device_of_every_tensor_it_makes(scene_of):
    env = scene_of("franka-reach", ENVS)
    with PlacesEverything() as mode:
        run(env, [reward(NEAR)], 1)
    assert mode.placed and not mode.unplaced
