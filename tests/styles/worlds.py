"""Briefs for catalog environments and a scripted desk, without a simulation."""

import torch

from rewardsmith.core.schemas.analysis import (
    Analysis,
    EpisodeFacts,
    FailedEpisode,
    Moment,
    Symptom,
    TermFacts,
)
from rewardsmith.core.schemas.check import CheckResult
from rewardsmith.core.schemas.heat import CurvePoint
from rewardsmith.core.schemas.preflight import MeasuredVariable, Preflight
from rewardsmith.envs.language.outline import Outline, Refusal
from rewardsmith.envs.language.source import extract
from rewardsmith.envs.resolve import built_in
from rewardsmith.prompts.brief import Attempt, Brief
from rewardsmith.prompts.desk import Desk
from rewardsmith.prompts.models.base import Reply

FEET = ["FL_foot", "FR_foot", "RL_foot", "RR_foot"]
SHAPES = {
    "cartpole-swingup": {
        "cart_pos": [], "cart_vel": [], "pole_angle": [], "pole_vel": [], "action": [1],
    },
    "franka-reach": {
        "hand_pos": [3], "hand_vel": [3], "target_pos": [3], "dof_pos": [7], "action": [7],
    },
    "go2-walk": {
        "base_pos": [3], "base_quat": [4], "base_lin_vel": [3], "base_ang_vel": [3],
        "projected_gravity": [3], "command": [3], "dof_pos": [12], "foot_pos": [4, 3],
        "foot_contact": [4], "action": [12],
    },
}  # fmt: skip

EVERY_CALL = {
    "cartpole-swingup": """hold("pole_angle", 0, within=0.2)
track("cart_vel", "pole_vel", secondary=True)
maximize("cart_pos")
minimize("cart_vel")""",
    "franka-reach": """bring_together("hand_pos", "target_pos")
set_height("hand_pos", 0.3, secondary=True)
hold("hand_vel", [0, 0, 0], secondary=True)""",
    "go2-walk": """set_torso("command.vx", 0, "command.yaw rate", 0.3, 0, 0, heading=1)
set_stepping(2, 0.5, {"FL": 0, "RR": 0, "FR": 0.5}, lift=0.08)
set_foot("RL_foot", 0.1)
hold("foot_pos", 0)""",
}


def brief_for(name, **fields):
    description = built_in(name).description
    variables = []
    for variable, shape in (SHAPES[name] | {"time": [], "failed": []}).items():
        source = description.variables.get(variable)
        notes = source.model_dump(include={"about", "unit", "frame", "labels"}) if source else {}
        notes |= {"labels": FEET} if variable.startswith("foot") else {}
        dtype = "bool" if variable in ("failed", "foot_contact") else "float"
        variables.append(
            MeasuredVariable(name=variable, shape=shape, dtype=dtype, low=-2, high=2, **notes)
        )
    preflight = Preflight(
        variables=variables,
        dt=description.dt,
        horizon=round(description.episode_seconds / description.dt),
        action_names=description.control[0].joints,
        observation_size=5,
        failures=description.failures,
        metric=description.metric,
        zero_score=0.0,
        random_score=0.0123,
        device="cpu",
        training=description.training,
        lanes=8,
        steps_per_second=1e5,
        training_seconds=10,
    )
    fields = {"slots": 8, "description": description} | fields
    return Brief(task=description.task, about=description.about, preflight=preflight, **fields)


def random_variables(brief, *rows):
    generator = torch.Generator().manual_seed(0)
    variables = {}
    for variable in brief.preflight.variables:
        for name in (variable.name, f"prev_{variable.name}"):
            values = torch.randn(*rows, *variable.shape, generator=generator)
            variables[name] = values > 0.5 if variable.dtype == "bool" else values
    return variables


def cartpole_reward(weight):
    return f'def reward(pole_angle):\n    return {{"up": {weight} * pole_angle.cos()}}\n'


CURVE = [
    CurvePoint(
        steps=1000 * i, score=0.02 * i, progress=0.5, reward=1.0, episode_seconds=4.0,
        action_std=0.5, terms={"up": 1.0, "tiny": 1.23e-5},
    )
    for i in range(1, 30)
]  # fmt: skip
ANALYSIS = Analysis(
    diagnosis="The cart runs off the rail.",
    symptoms=[Symptom(code="fails-often", message="The cart runs off the rail.")],
    episodes=EpisodeFacts(
        episodes=120,
        failures={"off_the_rail": 37},
        terms={"up": TermFacts(mean=1, low=0, high=2, share=1, active=1)},
        last_moments=[
            FailedEpisode(
                cause="off_the_rail",
                moments=[Moment(seconds=1.5, reward=0.1, variables={"cart_pos": [3.07]})],
            )
        ],
    ),
)


def attempt(iteration, slot, score, status="finished", **fields):
    defaults = {"code": cartpole_reward(score), "steps": 29_000 if status == "finished" else 4000}
    defaults |= {"curve": CURVE, "analysis": ANALYSIS, "rationale": f"Idea {iteration}/{slot}."}
    label = f"{iteration}.{slot}"
    return Attempt(
        id=label, label=label, iteration=iteration, status=status, score=score, **defaults | fields
    )


def static_check(brief, text):
    """The validator's first stage, which needs no process."""
    code = extract(text).code
    names = [prefix + v.name for v in brief.preflight.variables for prefix in ("", "prev_")]
    try:
        Outline(code, names)
    except Refusal as refusal:
        return CheckResult(valid=False, findings=refusal.findings, code=code)
    return CheckResult(valid=True, code=code)


def scripted(brief, replies, slot=0, context_tokens=200_000, **options):
    """A desk that answers by role, and the dict in which it keeps each role's prompt."""
    prompts = {}

    def ask(role, prompt):
        prompts[role] = prompt
        return Reply(replies[role]) if role in replies else None

    def check(text):
        return static_check(brief, text)

    return Desk(brief, slot, ask, check, context_tokens, **options), prompts


def text_of(prompt):
    return "\n\n".join([prompt.system, *(message.content for message in prompt.messages)])
