"""The styles by name."""

from collections.abc import Callable

from rewardsmith.core.schemas.job import StyleName
from rewardsmith.prompts.brief import Brief
from rewardsmith.prompts.desk import Desk, Draft
from rewardsmith.prompts.styles import auto, auto_mc_reward, eureka, l2r, text2reward

STYLES: dict[StyleName, Callable[[Desk], Draft]] = {
    "auto": auto.design,
    "eureka": eureka.design,
    "text2reward": text2reward.design,
    "l2r": l2r.design,
    "auto-mc-reward": auto_mc_reward.design,
}

PREPARATIONS: dict[StyleName, Callable[[Desk], Brief]] = {
    "auto-mc-reward": auto_mc_reward.analyze_trajectories,
}
"""Calls that are made once a round, before its slots. Each returns the brief with its result."""
