"""What goes to a language model, what comes back, and what every provider offers."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, Protocol, Self

CODE_ROLES = ("designer", "coder")
"""The roles whose reply is a candidate's first reward code."""
POLL_SECONDS = 0.25
"""How often a call that waits asks whether it should stop."""

Ending = Literal["complete", "truncated", "refused"]


@dataclass(frozen=True)
class Message:
    role: Literal["user", "assistant"]
    content: str


@dataclass(frozen=True)
class Prompt:
    system: str
    """What a round's samples share. Providers cache it."""
    messages: list[Message]
    reply_start: str = ""
    """Text with which a local model's reply begins."""
    grammar: str | None = None
    """A Lark grammar that the rest of a local model's reply must follow."""
    tidy: Callable[[str], str] = field(default=str, compare=False)
    """Applied to a local model's whole reply, for what a grammar cannot express."""

    @property
    def most_tokens(self) -> int:
        """An upper bound for any tokenizer: a token a byte, plus each message's framing."""
        texts = [self.system, *(message.content for message in self.messages)]
        return sum(len(text.encode(errors="replace")) + 8 for text in texts)


@dataclass(frozen=True)
class Usage:
    input_tokens: int = 0
    """Cached ones included."""
    cached_tokens: int = 0
    output_tokens: int = 0
    usd: float = 0.0

    def __add__(self, other: Self) -> "Usage":
        return Usage(
            *(a + b for a, b in zip(vars(self).values(), vars(other).values(), strict=True))
        )

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens


@dataclass(frozen=True)
class Reply:
    text: str
    ending: Ending = "complete"
    usage: Usage = Usage()


@dataclass(frozen=True)
class Request:
    """One attempt at one call of a job."""

    prompt: Prompt
    iteration: int = 1
    slot: int = 0
    role: str = "designer"
    seed: int = 0
    max_tokens: int | None = None
    """The longest reply that the budget can pay for."""
    should_stop: Callable[[], bool] = field(default=lambda: False)
    notice: Callable[[str], None] = field(default=lambda text: None)
    """Tells the user of something slow."""


class Model(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def context_tokens(self) -> int: ...

    @property
    def small(self) -> bool:
        """A weak model, which needs short prompts with a worked example."""

    def reply(self, request: Request) -> Reply | None:
        """Blocks, and may be called from many threads. `None` skips the call."""


class AwaitingReply(Exception):
    """A person or a coding agent has yet to answer the prompt."""


class OutOfReplies(Exception):
    """The recording holds no more rewards."""


class Unanswered(Exception):
    """An attempt that gave no reply, and what it may have cost all the same."""

    def __init__(self, cause: str = "", usage: Usage | None = None) -> None:
        super().__init__(cause)
        self.usage = usage or Usage()


class Interrupted(Unanswered):
    """The job was told to stop."""


class Transient(Unanswered):
    """A failure that another attempt may not meet."""

    retry_after: float | None = None
    """The seconds that the provider asked us to wait."""
