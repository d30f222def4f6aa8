"""Loading a model from the Hugging Face cache or a folder, in the form that suits its device."""

from collections.abc import Callable
from typing import Any

import torch
import transformers
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedModel

from rewardsmith.core.errors import ProviderError
from rewardsmith.prompts.models.local.int8 import int8_available, quantize


def load(target: str, device: str, notice: Callable[[str], None]) -> tuple[PreTrainedModel, Any]:
    """The model and its tokenizer. The network is used only for what is not cached."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        model, tokenizer = _from_pretrained(target, local_files_only=True)
    except (OSError, ValueError):
        notice(f"Downloading {target}. This happens once, and takes minutes for a few GB.")
        model, tokenizer = _from_pretrained(target, local_files_only=False)

    # A layer with a running state would mix the branches of the token tree.
    layers = set(getattr(model.config, "layer_types", None) or ())
    if not layers <= {"full_attention", "sliding_attention"} or not tokenizer.chat_template:
        raise ProviderError(
            f"local:{target} is not a chat model with plain attention; serve it with vLLM, "
            "Ollama or llama.cpp and use openai:<id> with OPENAI_BASE_URL"
        )
    if device == "cuda" or (device == "auto" and torch.cuda.is_available()):
        model.cuda()
    elif int8_available():
        quantize(model)
    else:
        model.float()
    return model, tokenizer


def _from_pretrained(target: str, local_files_only: bool) -> tuple[Any, Any]:
    # Neither pickles nor a repository's own code: both would run beside the keys.
    options: dict[str, Any] = {"local_files_only": local_files_only, "trust_remote_code": False}
    model = AutoModelForCausalLM.from_pretrained(
        target, use_safetensors=True, dtype="auto", attn_implementation="sdpa", **options
    )
    return model, AutoTokenizer.from_pretrained(target, **options)
