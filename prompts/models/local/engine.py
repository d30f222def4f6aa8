"""One thread for each loaded model. Every job in the process shares it, and it ends when idle."""

import gc
import os
import threading
from collections.abc import Callable

from rewardsmith.core.errors import ProviderError
from rewardsmith.prompts.models.local.order import Order

IDLE_SECONDS = 300
GATHER_SECONDS = 0.2

_changed = threading.Condition()
_engines: dict[str, list[Order]] = {}  # the orders that wait for each running engine


def submit(target: str, device: str, notice: Callable[[str], None], *orders: Order) -> None:
    """Hand orders to the model's engine, starting it if need be. With none, this only loads it."""
    with _changed:
        if target not in _engines:
            _engines[target] = []
            threading.Thread(
                None, _run, f"local:{target}", (target, device, notice), daemon=True
            ).start()
        _engines[target].extend(orders)
        _changed.notify_all()


def _run(target: str, device: str, notice: Callable[[str], None]) -> None:
    taken: list[Order] = []
    try:
        _serve(target, device, notice, taken)
    except Exception as error:
        with _changed:
            taken += _engines.pop(target)
        for order in taken:
            if not order.reply.done():
                order.reply.set_exception(_as_provider_error(target, error))
    gc.collect()  # the weights sit in reference cycles


def _serve(target: str, device: str, notice: Callable[[str], None], taken: list[Order]) -> None:
    notice(f"Loading {target}.")
    # Simulators share these cores. Threads that spin for each other then run ten times slower.
    # OpenMP reads this when torch is imported.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    from rewardsmith.prompts.models.local.weights import load
    from rewardsmith.prompts.models.local.writer import MOST_DRAFTS, Writer

    writer = Writer(*load(target, device, notice))
    waiting = _engines[target]
    while True:
        with _changed:
            if writer.idle and not _changed.wait_for(lambda: waiting, IDLE_SECONDS):
                del _engines[target]
                return
            # Rounding depends on a batch's make-up, so a seed repeats only if the batch does.
            while writer.idle and len(waiting) < MOST_DRAFTS and _changed.wait(GATHER_SECONDS):
                pass
            waiting.sort(key=lambda order: (order.request.iteration, order.request.slot))
        taken[:] = [order for order in taken if not (order.reply.done() or order.abandoned)]
        while waiting and writer.has_room:
            taken.append(order := waiting.pop(0))
            try:
                writer.add(order)
            except Exception as error:  # one bad prompt must not fail the other jobs' replies
                order.reply.set_exception(_as_provider_error(target, error))
        writer.step()


def _as_provider_error(target: str, error: Exception) -> ProviderError:
    if isinstance(error, ProviderError):
        return error
    cause = " ".join(str(error).split())[:300]
    return ProviderError(f"local:{target} failed: {type(error).__name__}: {cause}")
