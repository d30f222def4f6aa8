"""A round of design: every slot is drafted, checked, repaired and entered, side by side."""

from concurrent.futures import ThreadPoolExecutor

from sqlalchemy import select

from rewardsmith.core.schemas.check import CheckRequest, CheckResult
from rewardsmith.core.schemas.job import JobSpec
from rewardsmith.core.store import errands
from rewardsmith.core.store.candidates import enter
from rewardsmith.core.store.database import Store
from rewardsmith.core.store.tables import Candidate
from rewardsmith.prompts.brief import Brief
from rewardsmith.prompts.desk import Desk, with_feedback
from rewardsmith.prompts.models.base import Prompt, Reply
from rewardsmith.prompts.styles.registry import PREPARATIONS, STYLES
from rewardsmith.workers.search.calls import AwaitingReply, Calls, OutOfReplies
from rewardsmith.workers.search.history import feedback_of, job_row, round_brief

WHOLE_ROUND = -1
"""The slot of a call that serves every candidate of a round."""
_MOST_THREADS = 64


def design_round(store: Store, job_id: str, iteration: int, calls: Calls) -> None:
    """Fill the round's empty slots. Run again, it goes on from the stored calls."""
    job = job_row(store, job_id)
    spec = JobSpec.model_validate(job.spec)
    with store.read() as session:
        place = {"job_id": job_id, "origin": "model", "iteration": iteration}
        entered = set(session.scalars(select(Candidate.slot).filter_by(**place)))
    slots = [slot for slot in range(spec.candidates) if slot not in entered]
    if not slots:
        return

    brief = round_brief(store, job, iteration)
    if prepare := PREPARATIONS.get(spec.style):
        brief = prepare(desk_for(store, job_id, calls, brief, WHOLE_ROUND))

    def fill(slot: int) -> None:
        draft = STYLES[spec.style](desk_for(store, job_id, calls, brief, slot))
        parents = [parent.id for parent in draft.parents]
        enter(store, job_id, "model", iteration, slot, draft.checked, draft.rationale, parents)

    with ThreadPoolExecutor(min(len(slots), _MOST_THREADS), "design") as pool:
        futures = [pool.submit(fill, slot) for slot in slots]
    errors = [error for future in futures if (error := future.exception())]
    if errors:
        # A slot that only waits, or has no recording, must not hide another's real failure.
        raise min(errors, key=lambda error: isinstance(error, AwaitingReply | OutOfReplies))


def desk_for(store: Store, job_id: str, calls: Calls, brief: Brief, slot: int) -> Desk:
    def ask(role: str, prompt: Prompt) -> Reply | None:
        # Read at each call, so that feedback given in mid-round is in the very next prompt.
        prompt = with_feedback(prompt, feedback_of(store, job_id))
        return calls.ask(brief.iteration, slot, role, prompt)

    def check(text: str) -> CheckResult:
        request = CheckRequest(text=text, preflight=brief.preflight).model_dump(mode="json")
        result = errands.run(store, "check", request, job_id, calls.should_stop)
        return CheckResult.model_validate(result)

    model = calls.model
    feedback_tokens = sum(map(len, feedback_of(store, job_id))) // 3
    context_tokens = max(model.context_tokens - feedback_tokens, 1024)
    return Desk(brief, slot, ask, check, context_tokens, model.small, calls.code_only)
