"""A job as the user writes it."""

import math
from typing import Annotated, Any, Literal

from pydantic import Field, model_validator

from rewardsmith.core.schemas.base import AnyCase, Code, Input, Words

StyleName = Literal["auto", "eureka", "text2reward", "l2r", "auto-mc-reward"]


class Metric(Input):
    """What counts as success. Higher is better. A bare expression is short for `{expr: ...}`."""

    expr: Words
    """An expression over the environment's variables, with one value per environment."""
    over: Annotated[Literal["mean", "final", "any"], AnyCase] = "mean"
    """An episode scores the mean over its full horizon, the last value, or whether it ever held."""
    worst: float = 0.0
    """The value of each step that is lost to a failure."""
    progress: Words | None = None
    """A dense signal that orders candidates whose scores tie."""

    @model_validator(mode="before")
    @classmethod
    def _expand_short_form(cls, data: Any) -> Any:
        return {"expr": data} if isinstance(data, str) else data


class Training(Input):
    """How one policy is trained. Fields left out take the environment's defaults."""

    steps: int = Field(1_000_000, ge=1, le=100_000_000_000)
    """Environment steps for a full training."""
    envs: int = Field(120, ge=2, le=65_536)
    """Environments per policy."""
    hidden: list[Annotated[int, Field(ge=1, le=2048)]] = Field([64, 64], min_length=1, max_length=6)
    """Hidden layer widths of the actor and of the critic."""
    gamma: float = Field(0.99, gt=0, lt=1)
    """Discount per step."""
    gae_lambda: float = Field(0.95, ge=0, le=1)
    rollout: int = Field(24, ge=2, le=1024)
    """Steps that each environment takes between updates."""
    epochs: int = Field(4, ge=1, le=32)
    minibatches: int = Field(4, ge=1, le=64)
    learning_rate: float = Field(1e-3, gt=0, le=1)
    """The starting rate. It then follows `target_kl`."""
    target_kl: float = Field(0.02, gt=0)
    entropy: float = Field(0.005, ge=0)
    """Weight of the entropy bonus."""
    action_std: float = Field(0.5, gt=0)
    """Exploration noise at the start."""

    @property
    def steps_per_update(self) -> int:
        return self.envs * self.rollout

    @property
    def updates(self) -> int:
        return math.ceil(self.steps / self.steps_per_update)

    def overridden_by(self, other: "Training") -> "Training":
        """These settings, with the fields that `other` names replaced."""
        return self.model_copy(update=other.model_dump(exclude_unset=True))


class Budget(Input):
    """Hard limits. A job that reaches one ends with its best result so far."""

    minutes: float = Field(120, gt=0, le=60 * 24 * 30)
    """Working time. Time spent queued or waiting for a reply is not charged."""
    usd: float = Field(10, ge=0, le=100_000)
    """Spending on the model, calls in flight included."""
    tokens: int = Field(2_000_000, ge=1, le=2_000_000_000)
    """Input plus output tokens. It applies to a model whose price is not known."""


class Confirmation(Input):
    seeds: int = Field(3, ge=0, le=32)
    """Fresh seeds for the winner and for the baseline. A verdict needs two; 0 skips the step."""


class JobSpec(Input):
    """The job file, and the body of `POST /api/v1/jobs`.

    Store it with `exclude_unset=True`: `training` overrides only the fields that it names.
    """

    task: Words | None = None
    """What the robot should do. Default: the environment's own task."""
    env: Words | dict[str, Any]
    """A built-in name, an uploaded id, or an inline description."""
    metric: Metric | None = None
    """Default: the environment's own for its own task, else one that the model drafts."""
    style: Annotated[StyleName, AnyCase] = "auto"
    model: Words | None = None
    """`anthropic:<id>`, `openai:<id>`, `local[:<id>]`, `manual` or `replay:<folder>`."""
    iterations: int = Field(3, ge=0, le=100)
    """Rounds of design. With 0, only `rewards` and the baseline are trained."""
    candidates: int = Field(8, ge=1, le=512)
    """Candidates per round."""
    rewards: list[Code] = Field([], max_length=512)
    """The user's own starting candidates, as source text."""
    baseline: Code | None = None
    """The reward to beat, as source text."""
    show_baseline: bool = False
    """Let the model see the baseline's code."""
    race: bool = True
    """Stop weak candidates early. With `false`, each is trained in full."""
    seed: int = Field(0, ge=0, lt=2**31)
    budget: Budget = Budget()
    training: Training = Training()
    confirm: Confirmation = Confirmation()
