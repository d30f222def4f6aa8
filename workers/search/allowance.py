"""A job's budget for a hosted model. Calls in flight count at the most they can cost."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rewardsmith.core.schemas.job import Budget
from rewardsmith.prompts.models.base import POLL_SECONDS, Interrupted, Prompt, Usage
from rewardsmith.prompts.models.hosted import HostedModel

MOST_IN_FLIGHT = 32
SHORTEST_USEFUL_REPLY = 1000


class OutOfBudget(Exception):
    """The next call could take the job past its budget."""


class Allowance:
    def __init__(self, model: HostedModel, standing: Callable[[], tuple[Budget, Usage]]) -> None:
        """`standing` gives the budget, and what finished calls have used of it."""
        self._model = model
        self._standing = standing
        self._in_flight: list[Usage] = []
        self._changed = threading.Condition()

    @contextmanager
    def reserve(self, prompt: Prompt, should_stop: Callable[[], bool]) -> Iterator[Usage]:
        """Hold the worst case of one attempt. Record its real cost before leaving."""
        with self._changed:
            # Calls in flight mostly cost far less than they hold, so wait for them.
            while not (held := self._largest_that_fits(prompt)):
                self._changed.wait(POLL_SECONDS)
                if should_stop():
                    raise Interrupted
            self._in_flight.append(held)
        try:
            yield held
        finally:
            with self._changed:
                self._in_flight.remove(held)
                self._changed.notify_all()

    def _largest_that_fits(self, prompt: Prompt) -> Usage | None:
        if len(self._in_flight) >= MOST_IN_FLIGHT:
            return None
        budget, spent = self._standing()
        reply_tokens = self._model.max_tokens
        while True:
            worst = self._model.worst_case(prompt, reply_tokens)
            total = sum(self._in_flight, spent + worst)
            if total.usd <= budget.usd if self._model.priced else total.tokens <= budget.tokens:
                return worst
            if self._in_flight:
                return None
            if reply_tokens <= SHORTEST_USEFUL_REPLY:
                limit = f"${budget.usd:g}" if self._model.priced else f"{budget.tokens:,} tokens"
                raise OutOfBudget(f"another call to the model could exceed the budget of {limit}")
            reply_tokens = max(SHORTEST_USEFUL_REPLY, reply_tokens * 3 // 4)
