"""The local provider. Importing torch and loading weights are left to the engine's thread."""

import json
from collections.abc import Callable
from concurrent.futures import wait
from pathlib import Path
from typing import Any

from huggingface_hub import hf_hub_download, try_to_load_from_cache

from rewardsmith.core.errors import ProviderError
from rewardsmith.core.settings import Settings
from rewardsmith.prompts.models.base import POLL_SECONDS, Interrupted, Reply, Request
from rewardsmith.prompts.models.local import engine
from rewardsmith.prompts.models.local.order import Order

SMALL_PARAMETERS = 4e9
LONGEST_CONTEXT = 16_384
# A small model's prose goes in circles, so it gets little room. A grammar ends a reply by itself.
SMALL_PROSE_TOKENS = 160
REPLY_TOKENS = 2000


class LocalModel:
    def __init__(self, target: str, settings: Settings) -> None:
        self.name = f"local:{target}"
        self._target = target
        self._device = settings.device
        config = _config(target)
        self.context_tokens: int = settings.context_tokens or min(
            config.get("max_position_embeddings", LONGEST_CONTEXT), LONGEST_CONTEXT
        )
        parameters = 12 * config.get("num_hidden_layers", 0) * config.get("hidden_size", 0) ** 2
        self.small: bool = parameters < SMALL_PARAMETERS

    def warm(self, notice: Callable[[str], None]) -> None:
        """Start loading the weights, and return at once."""
        engine.submit(self._target, self._device, notice)

    def reply(self, request: Request) -> Reply:
        prose = self.small and not request.prompt.grammar
        max_tokens = request.max_tokens or (SMALL_PROSE_TOKENS if prose else REPLY_TOKENS)
        order = Order(request, self.context_tokens, max_tokens, ends_with_code=self.small)
        engine.submit(self._target, self._device, request.notice, order)
        while not wait([order.reply], POLL_SECONDS).done:
            if request.should_stop():
                order.abandoned = True
                raise Interrupted
        return order.reply.result()


def _config(target: str) -> dict[str, Any]:
    try:
        if Path(target).is_absolute():
            path = Path(target, "config.json")
        else:
            cached = try_to_load_from_cache(target, "config.json")
            path = Path(
                cached if isinstance(cached, str) else hf_hub_download(target, "config.json")
            )
        return dict(json.loads(path.read_text("utf-8-sig")))
    except Exception as error:  # the hub's errors have no common class
        cause = " ".join(str(error).split())[:300]
        raise ProviderError(f"cannot find the model {target}: {cause}") from None
