"""A request on its way to the thread that holds the weights."""

from concurrent.futures import Future
from dataclasses import dataclass, field

from rewardsmith.prompts.models.base import Reply, Request


@dataclass(eq=False)
class Order:
    request: Request
    context_tokens: int
    max_tokens: int
    ends_with_code: bool
    """Stop at the first closing code fence."""
    reply: Future[Reply] = field(default_factory=Future)
    abandoned: bool = False
