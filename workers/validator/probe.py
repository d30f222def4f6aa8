"""What the probe child does: run a reward on stored states, within limits of time and memory."""

import contextlib
import resource
import signal
import sys
from collections.abc import Callable, Iterator
from typing import Any

import psutil
import torch

from rewardsmith.core.schemas.check import CheckResult
from rewardsmith.core.schemas.preflight import Preflight
from rewardsmith.envs.language.outline import Refusal
from rewardsmith.envs.language.reward import Reward
from rewardsmith.envs.recording import Recording
from rewardsmith.workers.child.notes import note
from rewardsmith.workers.validator.defects import Defects
from rewardsmith.workers.validator.doubts import doubts
from rewardsmith.workers.validator.mending import apply_edits
from rewardsmith.workers.validator.states import States
from rewardsmith.workers.validator.summary import fingerprint_of, scale_of
from rewardsmith.workers.validator.trace import reward_frame

Message = tuple[dict[str, Any], dict[str, bytes]]

CPU_SECONDS = 1.0
NEW_BYTES = 2**30
_CACHED_ENVIRONMENTS = 8
_STATES: dict[str, States] = {}


class _DefinedOnce(Reward):
    """Runs its top level only once, as the export does, so that hidden state shows."""

    _function: Callable[..., Any] | None = None

    def define(self, device: torch.device) -> Callable[..., Any]:
        self._function = self._function or super().define(device)
        return self._function


def examine(code: str, states: States) -> CheckResult:
    """The verdict on code that has passed the static checks."""
    reward = _DefinedOnce(code)
    defects = Defects(reward, states)
    try:
        with _time_limit(CPU_SECONDS):
            defects.check_it_runs()
            defects.check_rows_are_independent()
            defects.check_it_is_finite()
            defects.check_it_depends_on_the_state()
        if reward.uses_memory:
            note(reward=True)
            with _time_limit(2 * CPU_SECONDS):
                defects.check_whole_episodes()
    except Refusal as refusal:
        edited = apply_edits(reward.outline.tree, defects.edits) if defects.edits else None
        return CheckResult(valid=False, findings=refusal.findings, suggestion=edited)
    return CheckResult(
        valid=True,
        findings=doubts(defects.run, states),
        scale=scale_of(defects.run, states),
        fingerprint=fingerprint_of(defects.run),
        terms=list(defects.run.terms),
    )


@contextlib.contextmanager
def _time_limit(cpu_seconds: float) -> Iterator[None]:
    """Interrupt reward code on its own line. What ignores this is left to the parent to kill."""

    def interrupt(_: int, frame: Any) -> None:
        if reward_frame(frame):
            raise TimeoutError

    previous = signal.signal(signal.SIGVTALRM, interrupt)
    signal.setitimer(signal.ITIMER_VIRTUAL, cpu_seconds, 0.02)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)


@contextlib.contextmanager
def _memory_limit() -> Iterator[None]:
    """Make a huge allocation fail at once, on its line. The parent watches the memory as well."""
    previous = resource.getrlimit(resource.RLIMIT_AS)
    if sys.platform == "linux" and previous[1] == resource.RLIM_INFINITY:
        in_use = psutil.Process().memory_info().vms
        resource.setrlimit(resource.RLIMIT_AS, (in_use + NEW_BYTES, previous[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, previous)


def load(payload: dict[str, Any], blobs: dict[str, bytes]) -> Message:
    torch.set_num_threads(1)
    if len(_STATES) >= _CACHED_ENVIRONMENTS:
        del _STATES[next(iter(_STATES))]
    preflight = Preflight.model_validate(payload["preflight"])
    _STATES[payload["key"]] = States(Recording.from_bytes(blobs["states"]), preflight)
    return {}, {}


def probe(payload: dict[str, Any], _: dict[str, bytes]) -> Message:
    """An empty answer asks for the states to be loaded first."""
    if payload["key"] not in _STATES:
        return {}, {}
    note(reward=True)
    with _memory_limit():
        return examine(payload["code"], _STATES[payload["key"]]).model_dump(), {}


HANDLERS = {"load": load, "probe": probe}
