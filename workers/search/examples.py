"""Rewards that solved other tasks: the catalog's references and the user's confirmed winners."""

import ast
from collections.abc import Iterator

from sqlalchemy import select
from sqlalchemy.orm import Session

from rewardsmith.core.schemas.job import Metric
from rewardsmith.core.schemas.preflight import Preflight
from rewardsmith.core.store.tables import Candidate, Job
from rewardsmith.envs.resolve import built_in, catalog
from rewardsmith.prompts.brief import Brief, Example
from rewardsmith.prompts.retrieval import by_similarity

_RECENT_JOBS = 200


def similar_examples(
    session: Session, job: Job, brief: Brief, baseline: Candidate | None
) -> list[Example]:
    """The most similar example of another task. Never this task's reward, nor the baseline."""

    def is_this_task(task: str | None, metric: Metric | None) -> bool:
        ours = brief.preflight.metric
        same_metric = bool(metric and ours and _essence(metric.expr) == _essence(ours.expr))
        return same_metric or (task or "").casefold().split() == brief.task.casefold().split()

    solved = [*_confirmed_winners(session, job), *_references()]
    barred = {
        _essence(example.code) for example, metric in solved if is_this_task(example.task, metric)
    }
    if baseline:
        barred.add(_essence(baseline.code))
    others = [example for example, _ in solved if _essence(example.code) not in barred]
    variables = [variable.name for variable in brief.preflight.variables]
    return by_similarity(others, brief.task, variables)[:1]


def _references() -> Iterator[tuple[Example, Metric | None]]:
    for name in catalog():
        env = built_in(name).description
        if env and env.task and env.reference:
            variables = [name for name, variable in env.variables.items() if not variable.hidden]
            yield Example(task=env.task, variables=variables, code=env.reference), env.metric


def _confirmed_winners(session: Session, job: Job) -> Iterator[tuple[Example, Metric | None]]:
    winners = session.execute(
        select(Job.task, Job.preflight, Candidate.code, Candidate.confirmed)
        .join(Candidate, Candidate.id == Job.best_id)
        .where(Job.id != job.id, Candidate.confirmed.is_not(None))
        .order_by(Job.created_at.desc())
        .limit(_RECENT_JOBS)
    )
    for task, measured, code, confirmed in winners:
        preflight = Preflight.model_validate(measured)
        idle_score = max(preflight.zero_score or 0, preflight.random_score or 0)
        if confirmed and confirmed["mean"] > idle_score:
            variables = [variable.name for variable in preflight.variables]
            yield Example(task=task, variables=variables, code=code), preflight.metric


def _essence(code: str) -> str:
    """Equal for copies that differ only in layout and comments."""
    try:
        return ast.dump(ast.parse(code))
    except (SyntaxError, ValueError, RecursionError):
        return code
