"""The names by which a job chooses its language model."""

import re
from pathlib import Path

from rewardsmith.core.errors import InputError, unknown_name
from rewardsmith.core.settings import Settings

PROVIDERS = ("anthropic", "openai", "local", "manual", "replay")
DEFAULT_LOCAL_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
DEFAULT_HOSTED_MODELS = {"anthropic": "claude-sonnet-5-6", "openai": "gpt-6.2-sol"}


def split_model_name(name: str) -> tuple[str, str]:
    """The provider, and the id or folder that follows it, which may be empty."""
    provider, _, target = (part.strip() for part in name.partition(":"))
    provider = provider.lower()
    if provider not in PROVIDERS:
        raise InputError(
            f"model: {unknown_name('provider', provider[:100], PROVIDERS)}. Write anthropic:<id>, "
            "openai:<id>, local, local:<hub id or folder>, manual or replay:<folder>"
        )
    return provider, target


def check_model_name(name: str, settings: Settings) -> str:
    """The name in its stored form. Keys and folders are the design worker's to look for."""
    provider, target = split_model_name(name)
    if provider == "manual":
        if target:
            raise InputError("model: manual takes nothing after it")
        return provider
    if provider == "local":
        target = target or DEFAULT_LOCAL_MODEL
        if target != DEFAULT_LOCAL_MODEL:
            settings.require_allowed(target)
    elif provider == "replay":
        if not Path(target).is_absolute():
            raise InputError("model: replay needs a folder's absolute path, as in replay:/replies")
        settings.require_allowed(target)
    else:
        target = target or DEFAULT_HOSTED_MODELS[provider]
        if not re.fullmatch(r"[!-~]{1,200}", target):
            raise InputError(f"model: {target[:100]!r} is not a model id")
    return f"{provider}:{target}"


def default_model_name(settings: Settings) -> str:
    """The provider whose key is set, else the local model."""
    if settings.anthropic_api_key:
        return check_model_name("anthropic", settings)
    return check_model_name("openai" if settings.openai_api_key else "local", settings)
