"""Drafting a metric for a task that came without one."""

from rewardsmith.core.errors import InputError
from rewardsmith.core.schemas.environment import ResolvedEnv
from rewardsmith.core.schemas.job import JobSpec
from rewardsmith.core.schemas.preflight import Preflight, PreflightRequest
from rewardsmith.core.store import errands
from rewardsmith.core.store.database import Store
from rewardsmith.prompts.desk import REPAIRS
from rewardsmith.prompts.metric import metric_prompt, read_metric
from rewardsmith.workers.search.calls import Calls
from rewardsmith.workers.search.design import WHOLE_ROUND, desk_for
from rewardsmith.workers.search.history import job_row, opening_brief


def draft_metric(store: Store, job_id: str, calls: Calls, preflight: Preflight) -> Preflight:
    """The preflight of a metric that the model wrote and the live environment accepted."""
    job = job_row(store, job_id)
    env, training = ResolvedEnv.model_validate(job.env), JobSpec.model_validate(job.spec).training
    desk = desk_for(store, job_id, calls, opening_brief(job, preflight), WHOLE_ROUND)
    prompt = first = metric_prompt(desk)
    cause = "this model gives only reward code"
    for attempt in range(REPAIRS + 1):
        reply = desk.ask(f"metric-repair-{attempt}" if attempt else "metric", prompt)
        if reply is None:
            break
        try:
            metric = read_metric(reply.text, [variable.name for variable in preflight.variables])
            request = PreflightRequest(env=env, metric=metric, training=training)
            errand = errands.preflight_errand(store, request, job_id)
            return Preflight.model_validate(errands.wait(store, errand, calls.should_stop))
        except InputError as error:
            cause = str(error)
            prompt = desk.follow_up(first, reply, f"That was refused: {cause}\n\nWrite it again.")
    raise InputError(f"no metric could be drafted for this task ({cause}); give the job a `metric`")
