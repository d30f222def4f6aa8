"""The one validator behind `check`, `POST /checks` and the search."""

import hashlib
import threading

from rewardsmith.core.schemas.check import CheckRequest, CheckResult
from rewardsmith.core.schemas.preflight import Preflight
from rewardsmith.core.store.database import Store
from rewardsmith.envs.language.allowlist import MAX_FINDINGS
from rewardsmith.envs.language.outline import PROVIDED, Outline, Refusal, error
from rewardsmith.envs.language.source import extract
from rewardsmith.workers.child.notes import Note
from rewardsmith.workers.child.process import Child, ChildLost, one_line
from rewardsmith.workers.child.watchdog import Limits
from rewardsmith.workers.validator.mending import mend_parameters

_MENDING_ROUNDS = 5
# The probe interrupts most runaway code by itself. These limits end what it cannot.
_REWARD_LIMITS = Limits(seconds=3, new_bytes=2 * 2**30)
_LOSSES = {"stall": "too-slow", "surge": "too-much-memory", "memory": "too-much-memory"}


class Validator:
    """Checks rewards one at a time. Code runs only in a confined child, which stays warm."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._child: Child | None = None
        self._lock = threading.RLock()

    def warm(self) -> Child:
        """Start the child in the background, unless it is running."""
        with self._lock:
            if self._child is None or not self._child.alive:
                self.close()
                settings = self._store.settings
                self._child = Child(
                    "rewardsmith.workers.validator.probe",
                    writable=[settings.cache / "probe"],  # for its bytecode
                    private=[settings.home],
                )
            return self._child

    def close(self) -> None:
        with self._lock:
            if self._child:
                self._child.close()
            self._child = None

    def check(self, request: CheckRequest) -> CheckResult:
        source = extract(request.text)
        result = self._check_code(source.code, request.preflight)
        result.suggestion = self._passing_version(result.suggestion, request.preflight)
        result.code, result.line_offset = source.code, source.line_offset
        del result.findings[MAX_FINDINGS:]
        for finding in result.findings:
            finding.message = one_line(finding.message, 1000)
        return result

    def _passing_version(self, code: str | None, preflight: Preflight | None) -> str | None:
        """Follow the exact replacements, since each can uncover the next mistake."""
        for _ in range(_MENDING_ROUNDS):
            if code is None:
                break
            result = self._check_code(code, preflight)
            if result.valid:
                return code
            code = result.suggestion if result.suggestion != code else None
        return None

    def _check_code(self, code: str, preflight: Preflight | None) -> CheckResult:
        names = [variable.name for variable in preflight.variables] if preflight else []
        names += [f"prev_{name}" for name in names]
        try:
            outline = Outline(code, names if preflight else None)
        except Refusal as refusal:
            about_names = preflight and {f.code for f in refusal.findings} == {"unknown-variable"}
            mended = mend_parameters(code, [*names, *PROVIDED]) if about_names else None
            return CheckResult(valid=False, findings=refusal.findings, suggestion=mended)
        if not outline.inputs:
            fix = "the reward takes no variable: name those that the task is about as parameters"
            return CheckResult(valid=False, findings=[error("constant", outline.line, fix)])
        if preflight is None:
            return CheckResult(valid=True)
        with self._lock:
            return self._probe(outline, preflight)

    def _probe(self, outline: Outline, preflight: Preflight, retry: bool = True) -> CheckResult:
        key = hashlib.sha256(preflight.model_dump_json().encode()).hexdigest()
        request = {"key": key, "code": outline.code}
        child = self.warm()
        try:
            if not (answer := child.call("probe", request, limits=_limits)[0]):
                states = {"states": self._store.artifacts.read(preflight.states)}
                child.call("load", {"key": key, "preflight": preflight.model_dump()}, states)
                answer = child.call("probe", request, limits=_limits)[0]
        except ChildLost as lost:
            self.warm()
            if lost.cause == "kill" or not lost.last_note.get("reward"):  # not the reward's doing
                if retry:
                    return self._probe(outline, preflight, retry=False)
                raise
            message = f"the reward {lost.what}: use a few small tensor operations and no long loop"
            finding = error(_LOSSES.get(lost.cause, "crashes"), outline.line, message)
            return CheckResult(valid=False, findings=[finding])
        return CheckResult.model_validate(answer)


def _limits(note: Note) -> Limits | None:
    return _REWARD_LIMITS if note.get("reward") else None
