"""Anthropic's Messages API."""

from typing import Any

import anthropic
from anthropic.types import TextBlockParam

from rewardsmith.core.errors import ProviderError
from rewardsmith.core.settings import Settings
from rewardsmith.prompts.models.base import Ending, Request
from rewardsmith.prompts.models.hosted import HostedModel, Stream

ENDINGS: dict[str, Ending] = {
    "max_tokens": "truncated",
    "model_context_window_exceeded": "truncated",
    "refusal": "refused",
}


class AnthropicModel(HostedModel):
    provider = "anthropic"

    def __init__(self, model_id: str, settings: Settings) -> None:
        super().__init__(model_id, settings.anthropic_api_key, settings.context_tokens or 200_000)
        if not self.key:
            raise ProviderError(f"{self.name} needs {self.key_setting} on the design worker")
        # Unlike OpenAI's, this SDK adds the /v1 itself.
        url = (settings.anthropic_base_url or "https://api.anthropic.com").rstrip("/")
        self._client = anthropic.Anthropic(
            api_key=self.key, base_url=url.removesuffix("/v1"), max_retries=0
        )

    def receive(self, request: Request, stream: Stream) -> None:
        prompt = request.prompt
        system = TextBlockParam(
            type="text", text=prompt.system, cache_control={"type": "ephemeral"}
        )
        messages: list[Any] = [{"role": m.role, "content": m.content} for m in prompt.messages]
        try:
            with self._client.messages.create(
                model=self.model_id,
                max_tokens=request.max_tokens or self.max_tokens,
                system=[system] if prompt.system else anthropic.omit,
                messages=messages,
                stream=True,
            ) as events:
                for event in events:
                    stream.begun.set()
                    if stream.abandoned:
                        return
                    _absorb(event, stream)
        except anthropic.APIStatusError as error:
            detail = error.api_message or error.message
            raise self.failure(error.status_code, detail, error.response.headers) from None
        except anthropic.APIConnectionError as error:
            raise self.failure(None, str(error.__cause__ or error), {}) from None


def _absorb(event: anthropic.types.RawMessageStreamEvent, stream: Stream) -> None:
    if event.type == "message_start":
        usage = event.message.usage
        stream.cached_tokens = usage.cache_read_input_tokens or 0
        stream.cache_write_tokens = usage.cache_creation_input_tokens or 0
        # The API counts the two kinds of cached token apart from the rest.
        stream.input_tokens = usage.input_tokens + stream.cached_tokens + stream.cache_write_tokens
    elif event.type == "content_block_delta" and event.delta.type == "text_delta":
        stream.text += event.delta.text
    elif event.type == "message_delta":
        stream.output_tokens = event.usage.output_tokens
        if event.delta.stop_reason:
            stream.ending = ENDINGS.get(event.delta.stop_reason, "complete")
