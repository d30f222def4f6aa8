"""From a model's name to the model. Each SDK is imported only when it is used."""

from pathlib import Path

from rewardsmith.core.model_names import split_model_name
from rewardsmith.core.settings import Settings
from rewardsmith.prompts.models.base import Model
from rewardsmith.prompts.models.manual import ManualModel
from rewardsmith.prompts.models.replay import open_replay


def open_model(name: str, settings: Settings, per_round: int) -> Model:
    """`name` has passed `check_model_name`."""
    provider, target = split_model_name(name)
    if provider == "manual":
        return ManualModel()
    if provider == "replay":
        return open_replay(name, Path(target), per_round)
    if provider == "anthropic":
        from rewardsmith.prompts.models.anthropic import AnthropicModel

        return AnthropicModel(target, settings)
    if provider == "openai":
        from rewardsmith.prompts.models.openai import OpenAIModel

        return OpenAIModel(target, settings)
    from rewardsmith.prompts.models.local.model import LocalModel

    return LocalModel(target, settings)
