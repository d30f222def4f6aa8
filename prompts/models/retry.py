"""The one retry loop. The SDKs' own cannot be interrupted and miss failures in mid-stream."""

import random
import time
from collections.abc import Callable

from rewardsmith.core.errors import ProviderError
from rewardsmith.prompts.models.base import POLL_SECONDS, Interrupted, Reply, Request, Transient

BACKOFF_SECONDS = (1, 2, 4, 8, 15, 30, 60)
LONGEST_WAIT_SECONDS = 300


def with_retries(attempt: Callable[[Request], Reply | None], request: Request) -> Reply | None:
    waits = iter(BACKOFF_SECONDS)
    while True:
        try:
            return attempt(request)
        except Transient as failure:
            backoff = next(waits, None)
            if backoff is None:
                attempts = len(BACKOFF_SECONDS) + 1
                raise ProviderError(f"{failure} (after {attempts} attempts)") from None
            # Jitter keeps a round's samples from all returning at the same moment.
            seconds = failure.retry_after or backoff * random.uniform(0.75, 1.25)
            if seconds > LONGEST_WAIT_SECONDS:
                raise ProviderError(f"{failure} (it asks to wait {seconds:.0f} s)") from None
            if seconds > 3:
                request.notice(f"{failure}. Trying again in {seconds:.0f} s.")
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0:
            if request.should_stop():
                raise Interrupted
            time.sleep(min(left, POLL_SECONDS))
