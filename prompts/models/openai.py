"""OpenAI's Chat Completions API, and the servers that copy it."""

import hashlib
from typing import Any

import openai
from openai.types.chat import ChatCompletionChunk

from rewardsmith.core.errors import ProviderError
from rewardsmith.core.settings import Settings
from rewardsmith.prompts.models.base import Ending, Request
from rewardsmith.prompts.models.hosted import HostedModel, Stream

OFFICIAL_URL = "https://api.openai.com/v1"
ENDINGS: dict[str, Ending] = {"length": "truncated", "content_filter": "refused"}


class OpenAIModel(HostedModel):
    provider = "openai"

    def __init__(self, model_id: str, settings: Settings) -> None:
        url = (settings.openai_base_url or OFFICIAL_URL).rstrip("/")
        self._official = url == OFFICIAL_URL
        # Some servers cut a long prompt silently, so assume little of an unknown one.
        context_tokens = settings.context_tokens or (128_000 if self._official else 16_384)
        super().__init__(model_id, settings.openai_api_key, context_tokens)
        if self._official and not self.key:
            raise ProviderError(
                f"{self.name} needs {self.key_setting} on the design worker, "
                f"or {self.url_setting} for a compatible server"
            )
        self._limit_field = settings.openai_token_limit_field or (
            "max_completion_tokens" if self._official else "max_tokens"
        )
        # The SDK refuses an empty key, which is what a local server has.
        self._client = openai.OpenAI(api_key=self.key or "none", base_url=url, max_retries=0)

    def receive(self, request: Request, stream: Stream) -> None:
        prompt = request.prompt
        messages: list[Any] = (
            [{"role": "system", "content": prompt.system}] if prompt.system else []
        )
        messages += [{"role": m.role, "content": m.content} for m in prompt.messages]
        options: dict[str, Any] = {self._limit_field: request.max_tokens or self.max_tokens}
        if self._official:
            # It routes a round's samples to the machine that has cached their prefix.
            options["prompt_cache_key"] = hashlib.sha256(prompt.system.encode()).hexdigest()[:32]
        try:
            with self._client.chat.completions.create(
                model=self.model_id,
                messages=messages,
                stream=True,
                stream_options={"include_usage": True},
                **options,
            ) as chunks:
                for chunk in chunks:
                    stream.begun.set()
                    if stream.abandoned:
                        return
                    _absorb(chunk, stream)
        except openai.APIStatusError as error:
            raise self.failure(error.status_code, error.message, error.response.headers) from None
        except openai.APIConnectionError as error:
            raise self.failure(None, str(error.__cause__ or error), {}) from None
        except openai.APIError as error:
            raise self.failure(200, error.message, {}) from None


def _absorb(chunk: ChatCompletionChunk, stream: Stream) -> None:
    """The SDK does not validate chunks: with a compatible server, any field may be `None`."""
    for choice in chunk.choices or ():
        if choice.delta:
            stream.text += choice.delta.content or choice.delta.refusal or ""
            if choice.delta.refusal:
                stream.ending = "refused"
        if choice.finish_reason and not stream.ending:
            stream.ending = ENDINGS.get(choice.finish_reason, "complete")
    if usage := chunk.usage:
        stream.input_tokens, stream.output_tokens = usage.prompt_tokens, usage.completion_tokens
        if details := usage.prompt_tokens_details:
            stream.cached_tokens = details.cached_tokens or 0
            stream.cache_write_tokens = details.cache_write_tokens or 0
