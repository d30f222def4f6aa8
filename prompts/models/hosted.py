"""What the hosted providers share: streaming that can be interrupted, caching, and prices."""

import contextlib
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from concurrent.futures import Future, wait
from dataclasses import dataclass, field

from pydantic import SecretStr

from rewardsmith.core.errors import ProviderError
from rewardsmith.prompts.models.base import (
    POLL_SECONDS,
    Ending,
    Interrupted,
    Prompt,
    Reply,
    Request,
    Transient,
    Usage,
)

LONGEST_REPLY_TOKENS = 16_000  # thinking included
SHORTEST_CACHED_CHARACTERS = 2_000  # no provider caches a shorter prefix
CACHE_LIFE_SECONDS = 270
CACHE_WAIT_SECONDS = 8


@dataclass
class Stream:
    """A reply as it arrives. Token counts stay `None` until the provider reports them."""

    begun: threading.Event = field(default_factory=threading.Event)
    abandoned: bool = False
    text: str = ""
    ending: Ending | None = None
    input_tokens: int | None = None
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int | None = None


@dataclass
class _Prefix:
    cached: threading.Event
    used_at: float


class HostedModel(ABC):
    """One attempt a `reply`. It raises `Transient` where another attempt may succeed."""

    provider: str

    def __init__(self, model_id: str, key: SecretStr | None, context_tokens: int) -> None:
        self.model_id = model_id
        self.name = f"{self.provider}:{model_id}"
        self.context_tokens = context_tokens
        self.small = context_tokens < 8192
        self.max_tokens = min(LONGEST_REPLY_TOKENS, context_tokens // 4)
        self.key_setting = f"{self.provider.upper()}_API_KEY"
        self.url_setting = f"{self.provider.upper()}_BASE_URL"
        self.key = key.get_secret_value().strip() if key else ""
        # The HTTP library would quote a key that it cannot send.
        if not (self.key.isascii() and self.key.isprintable()):
            raise ProviderError(f"{self.key_setting} holds characters that no key has")
        self.priced = self._price(1, 0, 0, 1) is not None
        self._prefixes: dict[str, _Prefix] = {}
        self._lock = threading.Lock()

    @abstractmethod
    def receive(self, request: Request, stream: Stream) -> None:
        """Send the request and fill `stream`, until it ends or is abandoned."""

    def reply(self, request: Request) -> Reply:
        stream = Stream()
        first = self._await_cache(request, stream)
        done: Future[None] = Future()

        def receive() -> None:
            try:
                done.set_result(self.receive(request, stream))
            except Exception as error:
                done.set_exception(error)
            if first and not stream.begun.is_set():
                self._prefixes.pop(request.prompt.system, None)

        # A read that blocks cannot be cancelled, so it gets a thread that we can walk away from.
        threading.Thread(target=receive, daemon=True).start()
        while not wait([done], POLL_SECONDS).done:
            if request.should_stop():
                stream.abandoned = True
                raise Interrupted(usage=self._usage(request, stream))

        error = done.exception()
        if error is None and stream.ending:
            text = self._without_key(stream.text)
            return Reply(text, stream.ending, self._usage(request, stream))
        if error is None:
            error = Transient(f"{self.name}: the reply was cut off")
        elif not isinstance(error, Transient | ProviderError):
            error = Transient(self._describe("the reply could not be read", repr(error)))
        if isinstance(error, Transient) and stream.begun.is_set():
            error.usage = self._usage(request, stream)
        raise error from None

    def worst_case(self, prompt: Prompt, reply_tokens: int) -> Usage:
        """The most that one attempt can use. Writing the cache costs more than plain input."""
        tokens = prompt.most_tokens
        usd = self._price(tokens, 0, tokens, reply_tokens) or 0.0
        return Usage(tokens, 0, reply_tokens, usd)

    def failure(self, status: int | None, detail: str, headers: Mapping[str, str]) -> Exception:
        """The error for an HTTP status: 200 in mid-stream, `None` with no answer at all."""
        if status in (401, 403):
            # The provider's own words may quote part of the key.
            return ProviderError(
                f"{self.name} refused the key ({status}): check {self.key_setting}"
            )
        if status == 404:
            cause = f"not found (404); check the model's id and {self.url_setting}"
            return ProviderError(self._describe(cause, detail))
        if status is None:
            return Transient(self._describe(f"no connection; check {self.url_setting}", detail))
        message = self._describe(
            "error in mid-reply" if status == 200 else f"HTTP {status}", detail
        )
        if "insufficient_quota" in detail or (status < 500 and status not in (200, 408, 409, 429)):
            return ProviderError(message)
        transient = Transient(message)
        for header, unit in (("retry-after", 1), ("retry-after-ms", 1e-3)):
            with contextlib.suppress(KeyError, ValueError):
                transient.retry_after = max(0.0, float(headers[header]) * unit)
        return transient

    def _await_cache(self, request: Request, stream: Stream) -> bool:
        """Hold a request until the first with its prefix has begun. True for that first one.

        A prefix is cached only once a reply begins, so requests sent together would all miss.
        """
        system = request.prompt.system
        if len(system) < SHORTEST_CACHED_CHARACTERS:
            return False
        deadline = time.monotonic() + CACHE_WAIT_SECONDS
        while (now := time.monotonic()) < deadline:
            with self._lock:
                prefix = self._prefixes.get(system)
                if prefix is None or now - prefix.used_at > CACHE_LIFE_SECONDS:
                    self._prefixes[system] = _Prefix(stream.begun, now)
                    return True
                prefix.used_at = now
            if prefix.cached.wait(POLL_SECONDS):
                break
            if request.should_stop():
                raise Interrupted
        return False

    def _usage(self, request: Request, stream: Stream) -> Usage:
        """What the provider reported, and upper bounds for what it did not."""
        inputs, outputs = stream.input_tokens, stream.output_tokens
        if inputs is None:
            inputs = request.prompt.most_tokens
        if outputs is None:
            received = len(stream.text.encode(errors="replace"))
            outputs = min(received, request.max_tokens or self.max_tokens)
        usd = self._price(inputs, stream.cached_tokens, stream.cache_write_tokens, outputs)
        return Usage(inputs, stream.cached_tokens, outputs, usd or 0.0)

    def _price(self, inputs: int, cached: int, cache_writes: int, outputs: int) -> float | None:
        import genai_prices

        usage = genai_prices.Usage(
            input_tokens=max(inputs, cached + cache_writes),
            cache_read_tokens=cached,
            cache_write_tokens=cache_writes,
            output_tokens=outputs,
        )
        try:
            price = genai_prices.calc_price(usage, self.model_id, provider_id=self.provider)
        except LookupError:
            return None
        return float(price.total_price)

    def _describe(self, cause: str, detail: str) -> str:
        one_line = "".join(c if c.isprintable() else " " for c in self._without_key(detail)[:300])
        return f"{self.name}: {cause}: {one_line}"

    def _without_key(self, text: str) -> str:
        # A local server's stand-in key, such as "none", is no secret and may be an ordinary word.
        return text.replace(self.key, "[key]") if len(self.key) >= 12 else text
